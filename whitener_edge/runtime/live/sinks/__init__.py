"""Where live frames go."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

from whitener_edge.arguments import AnyPath
from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError
from whitener_edge.frames.pixel_layouts import BGR, PixelLayout
from whitener_edge.runtime.live.addresses import scheme_of
from whitener_edge.runtime.live.sinks.base import Sink
from whitener_edge.runtime.live.sinks.gstreamer import GStreamerOutput
from whitener_edge.runtime.live.sinks.own import Callback, InLayout, Null
from whitener_edge.runtime.live.sinks.recording import Origin, RecordingSink
from whitener_edge.runtime.live.sinks.rtsp import RtspOutput
from whitener_edge.runtime.live.sinks.v4l2_output import V4l2Output
from whitener_edge.runtime.live.sinks.window import Window
from whitener_edge.runtime.live.v4l2.device import is_device

Output = AnyPath | Callable[[Array], object] | Sink


def open_sink(
    output: Output, overwrite: bool, layout: PixelLayout, origin: Callable[[], Origin]
) -> Sink:
    """`layout` is the one in which the integrator's own outputs want their frames."""
    if isinstance(output, Sink):
        return output if output._draws or layout == BGR else InLayout(output, layout)
    if callable(output):
        return InLayout(Callback(output), layout)
    if not isinstance(output, str | os.PathLike):
        raise ArgumentError(
            f"an output is a {type(output).__name__}; give a name, a function or a Sink"
        )
    name = os.fspath(output)
    if name == "null":
        return Null()
    if name == "window":
        return Window()
    if name == "page":
        from whitener_edge.runtime.live.sinks.page.server import (
            Page,
        )  # its web library is slow to load

        page = Page()
        logging.getLogger(__name__).warning("watch at %s", page.url)
        return page
    if scheme := scheme_of(name):
        if scheme == "rtsp":
            return RtspOutput(name)
        if scheme == "gst":
            return GStreamerOutput(name.partition("://")[2], overwrite)
        raise ArgumentError(f"{scheme}:// outputs are not supported; use rtsp://, gst:// or a file")
    return V4l2Output(name) if is_device(name) else RecordingSink(Path(name), overwrite, origin())
