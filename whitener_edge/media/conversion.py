"""Converting frames between pixel layouts on the CPU, to show or store them.

A model never needs this: its graph converts the pixels itself.
"""

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.frames.pixel_layouts import PixelLayout, YuvCoding
from whitener_edge.frames.value_range import even_white_holding

# OpenCV names a Bayer order by the second and third pixels of the second row.
_DEMOSAICING = {
    "RGGB": cv2.COLOR_BayerBG2BGR, "BGGR": cv2.COLOR_BayerRG2BGR,
    "GRBG": cv2.COLOR_BayerGB2BGR, "GBRG": cv2.COLOR_BayerGR2BGR,
}  # fmt: skip


def swapped(frame: Array) -> Array:
    """Convert RGB to BGR, or BGR to RGB. A grey frame is returned unchanged."""
    if frame.shape[2:] != (3,):
        return frame
    if frame.dtype not in (np.uint8, np.uint16):  # OpenCV is faster, but takes few other types
        return frame[..., ::-1].copy()
    return cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)


def to_bgr(frame: Array, layout: PixelLayout, white: int | None = None) -> Array:
    """Return BGR or grey, in the same type. Deep YUV needs its `white`, or it is inferred."""
    if layout.bayer_order:
        return cv2.cvtColor(frame, _DEMOSAICING[layout.bayer_order])
    if layout.is_yuv:
        channels = layout.channels_of(frame)
        return yuv_to_bgr(
            [channels[letter] for letter in "YUV"], layout.coding, _white(frame, white)
        )
    return swapped(frame) if layout.name == "rgb" else frame


def from_bgr(picture: Array, layout: PixelLayout, white: int | None = None) -> Array:
    """The reverse of `to_bgr`. The picture must have a size that the layout can hold."""
    if not (layout.is_yuv or layout.bayer_order):
        return to_bgr(picture, layout)
    frame = np.empty(layout.shape_for(*picture.shape[:2]), picture.dtype)
    colours = picture if picture.shape[2:] == (3,) else cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
    for place, colour in enumerate(layout.bayer_order):
        sites = np.s_[place // 2 :: 2, place % 2 :: 2]
        frame[sites] = colours[sites][..., "BGR".index(colour)]
    if layout.is_yuv:
        white = _white(picture, white)
        matrix = np.linalg.inv(_scaled_matrix(layout.coding, white))
        zero = layout.coding.zero * ((white + 1) // 256)
        yuv = cv2.transform(colours.astype(np.float32), np.column_stack([matrix, zero]))
        for letter, target in layout.channels_of(frame).items():
            plane = yuv[..., "YUV".index(letter)]
            means = cv2.resize(plane, target.shape[::-1], interpolation=cv2.INTER_AREA)
            target[...] = np.rint(means).clip(0, white)
    return frame


def yuv_to_bgr(channels: list[Array], coding: YuvCoding, white: int = 255) -> Array:
    """Chroma samples are repeated, so averaging them on the way back restores them exactly."""
    size = channels[0].shape[::-1]
    whole = [
        each
        if each.shape[::-1] == size
        else cv2.resize(each, size, interpolation=cv2.INTER_NEAREST)
        for each in channels
    ]
    # OpenCV rounds the coefficients to ten bits. The offsets must use the rounded values, or grey
    # would be tinted.
    matrix = np.round(1024 * _scaled_matrix(coding, white)) / 1024
    offsets = -matrix @ (coding.zero * ((white + 1) // 256))
    picture = cv2.transform(cv2.merge(whole), np.column_stack([matrix, offsets]))
    return picture if picture.itemsize == 1 else np.minimum(picture, white)


def _scaled_matrix(coding: YuvCoding, white: int) -> Array:
    """With more bits, limited-range values are multiplied by a power of two, and white by more."""
    return coding.to_bgr * (1 if coding.is_full_range else white / 255 / ((white + 1) // 256))


def _white(frame: Array, stated: int | None) -> int:
    return 255 if frame.itemsize == 1 else stated or even_white_holding(frame.max())
