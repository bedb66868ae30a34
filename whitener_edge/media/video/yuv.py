"""Converting 8-bit YUV to BGR as accurately as swscale's exact mode, and three times as fast."""

from functools import cache

import av
import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.media.video.planes import bytes_of

_PLANAR = {f"yuv{kind}{chroma}p" for kind in ("", "j") for chroma in (420, 422, 444)}
_FORMATS = {*_PLANAR, "nv12", "nv16", "yuyv422", "uyvy422"}
# The shares of red and blue in luma, by FFmpeg's colour space tag. Any other tag means BT.601.
_SHARES = {
    1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087),
    9: (0.2627, 0.0593), 10: (0.2627, 0.0593),
}  # fmt: skip


def can_convert(frame: av.VideoFrame) -> bool:
    return frame.format.name in _FORMATS and frame.width % 2 == frame.height % 2 == 0


def to_bgr(frame: av.VideoFrame, colorspace: int, is_full_range: bool) -> Array:
    """Chroma samples are repeated, so averaging them on the way back restores them exactly."""
    name, size = frame.format.name, (frame.width, frame.height)
    if name in _PLANAR:
        luma, *both = (_rows(plane, 1) for plane in frame.planes)
        chroma = cv2.merge(both)
    elif name.startswith("nv"):
        luma, chroma = _rows(frame.planes[0], 1), _rows(frame.planes[1], 2)
    else:
        luma, pairs = cv2.split(_rows(frame.planes[0], 2))[:: 1 if name == "yuyv422" else -1]
        chroma = pairs.reshape(frame.height, -1, 2)
    if chroma.shape[1::-1] != size:
        chroma = cv2.resize(chroma, size, interpolation=cv2.INTER_NEAREST)
    pixels = cv2.merge([luma, *cv2.split(chroma)])
    return cv2.transform(pixels, _matrix(colorspace, is_full_range))


def _rows(plane: av.video.plane.VideoPlane, channels: int) -> Array:
    return bytes_of(plane)[:, : channels * plane.width].reshape(plane.height, plane.width, channels)


@cache
def _matrix(colorspace: int, is_full_range: bool) -> Array:
    red, blue = _SHARES.get(colorspace, (0.299, 0.114))
    green = 1 - red - blue
    from_u, from_v = 2 * (1 - blue), 2 * (1 - red)
    matrix = np.array(
        [[1, from_u, 0], [1, -from_u * blue / green, -from_v * red / green], [1, 0, from_v]]
    )
    if not is_full_range:
        matrix *= (255 / 219, 255 / 224, 255 / 224)
    # OpenCV rounds the coefficients to ten bits. The offsets must use the rounded values, or grey
    # would be tinted.
    matrix = np.round(1024 * matrix) / 1024
    return np.column_stack([matrix, -matrix @ (0 if is_full_range else 16, 128, 128)])
