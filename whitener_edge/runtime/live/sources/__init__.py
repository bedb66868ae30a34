"""Where live frames come from."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from whitener_edge.arguments import AnyPath
from whitener_edge.errors import ArgumentError
from whitener_edge.frames.pixel_layouts import BGR, PixelLayout
from whitener_edge.runtime.live.addresses import scheme_of
from whitener_edge.runtime.live.sources import gstreamer
from whitener_edge.runtime.live.sources.base import Camera, Source
from whitener_edge.runtime.live.sources.opencv_camera import OpenCvCamera
from whitener_edge.runtime.live.sources.own import Feed, Own, OwnFrames
from whitener_edge.runtime.live.sources.recorded import Demo, Looped, Playback
from whitener_edge.runtime.live.sources.rtsp import Rtsp
from whitener_edge.runtime.live.sources.v4l2_camera import V4l2Camera
from whitener_edge.runtime.live.v4l2.device import is_device

DEMO = "demo://"

Input = int | AnyPath | Camera | Feed | OwnFrames | Callable[[], OwnFrames]


def source_for(
    given: Input, layout: PixelLayout = BGR, bit_depth: int | None = None, loop: bool = False
) -> Source:
    """Return an unconnected source. `layout` and `bit_depth` describe the user's own frames."""
    source = _source_for(given, layout, bit_depth)
    if loop and not isinstance(source, Playback):
        raise ArgumentError("only a video file can loop")
    return Looped(source) if loop and isinstance(source, Playback) else source


def _source_for(given: Input, layout: PixelLayout, bit_depth: int | None) -> Source:
    if isinstance(given, Camera | int):
        return _camera(given if isinstance(given, Camera) else Camera(given))
    if isinstance(given, str | os.PathLike):
        return _named(os.fspath(given))
    is_one_frame = isinstance(given, np.ndarray) and (
        given.ndim < 3 or given.shape[2:] in ((2,), (3,))
    )
    if not is_one_frame and (isinstance(given, Feed | Iterable) or callable(given)):
        return Own(given, layout, bit_depth)
    raise ArgumentError(
        f"the source is one {type(given).__name__}; give a camera, a file, a URL, or many frames"
    )


def _named(name: str) -> Source:
    scheme = scheme_of(name)
    if scheme == "rtsp":
        return Rtsp(name)
    if scheme == "gst":
        return gstreamer.pipeline(name.partition("://")[2])
    if scheme in ("csi", "demo") or is_device(name):
        return _camera(Camera(name))
    if scheme and not os.path.exists(name):
        # Only the scheme is repeated, since the rest may hold a password.
        raise ArgumentError(f"{scheme}:// sources are not supported; use rtsp://, csi:// or gst://")
    if " ! " in name and not os.path.exists(name):
        raise ArgumentError("there is no such file; a GStreamer pipeline starts with gst://")
    return Playback(Path(name))


def _camera(wanted: Camera) -> Source:
    name = str(wanted.device)
    scheme = scheme_of(name)
    if scheme == "csi":
        return gstreamer.csi_camera(name.partition("://")[2], wanted)
    if scheme == "demo" and not wanted.pixel_format:
        return Demo(wanted)
    if scheme or os.path.isfile(name):
        raise ArgumentError("only a camera can be asked for a size, a rate or a pixel format")
    return V4l2Camera(wanted) if sys.platform == "linux" else OpenCvCamera(wanted)
