"""Decoded 8-bit frames as arrays: in their own layout, or converted from YUV to BGR.

That conversion is as accurate as swscale's exact mode, and three times as fast.
"""

import av
import cv2

from whitener_edge.arrays import Array
from whitener_edge.frames.pixel_layouts import DEVICE_FORMATS, YUV_CODINGS, PixelLayout, YuvCoding
from whitener_edge.media.conversion import yuv_to_bgr
from whitener_edge.media.video.planes import bytes_of

_PLANAR = {f"yuv{kind}{chroma}p" for kind in ("", "j") for chroma in (420, 422, 444)}
_FORMATS = {*_PLANAR, "nv12", "nv16", "yuyv422", "uyvy422"}
# By FFmpeg's colour space tag. Any other tag means BT.601.
_CODINGS = {
    1: YUV_CODINGS["bt709"], 4: YuvCoding(0.30, 0.11), 7: YuvCoding(0.212, 0.087),
    9: YUV_CODINGS["bt2020"], 10: YUV_CODINGS["bt2020"],
}  # fmt: skip
# From FFmpeg's names to those of the layouts that a model takes.
_LAYOUTS = {
    "yuv420p": "i420", "yuvj420p": "i420", "nv12": "nv12", "yuyv422": "yuyv", "uyvy422": "uyvy",
    **{f"{name}8": name for name in DEVICE_FORMATS if name.startswith("bayer")},
}  # fmt: skip


def coding_of(colorspace: int, is_full_range: bool) -> YuvCoding:
    return _CODINGS.get(colorspace, YUV_CODINGS["bt601"])._replace(is_full_range=is_full_range)


def can_convert(frame: av.VideoFrame) -> bool:
    return frame.format.name in _FORMATS and _has_even_sides(frame)


def to_bgr(frame: av.VideoFrame, coding: YuvCoding) -> Array:
    name = frame.format.name
    if name in _PLANAR:
        return yuv_to_bgr([_rows(plane, 1)[..., 0] for plane in frame.planes], coding)
    if name.startswith("nv"):
        luma, chroma = _rows(frame.planes[0], 1)[..., 0], _rows(frame.planes[1], 2)
    else:
        luma, pairs = cv2.split(_rows(frame.planes[0], 2))[:: 1 if name == "yuyv422" else -1]
        chroma = pairs.reshape(frame.height, -1, 2)
    return yuv_to_bgr([luma, *cv2.split(chroma)], coding)


def in_own_layout(frame: av.VideoFrame, coding: YuvCoding) -> tuple[Array, PixelLayout] | None:
    """Return a copy of the frame as it is stored, or None if a model does not take that layout."""
    if frame.format.name not in _LAYOUTS or frame.interlaced_frame or not _has_even_sides(frame):
        return None
    layout = PixelLayout(_LAYOUTS[frame.format.name])
    layout = PixelLayout(layout.name, coding) if layout.is_yuv else layout
    shapes = layout.plane_shapes(frame.height, frame.width)
    planes = [
        bytes_of(plane)[:, : shape[1] * shape[2]].reshape(shape)
        for plane, shape in zip(frame.planes, shapes, strict=True)
    ]
    return layout.joined(planes), layout


def _has_even_sides(frame: av.VideoFrame) -> bool:
    return frame.width % 2 == frame.height % 2 == 0


def _rows(plane: av.video.plane.VideoPlane, channels: int) -> Array:
    return bytes_of(plane)[:, : channels * plane.width].reshape(plane.height, plane.width, channels)
