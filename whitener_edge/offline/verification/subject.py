"""The model under test, as the trials see it: pictures in levels of 255 go in and come out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError
from whitener_edge.frames.pixel_layouts import PixelLayout
from whitener_edge.frames.value_range import white_at
from whitener_edge.media.conversion import from_bgr, to_bgr

Denoise = Callable[[Array], Array]
SCREEN_GAMMA, _SENSOR_BITS = 2.2, 12


def in_levels(frame: Array) -> Array:
    return frame * np.float32(255 / np.iinfo(frame.dtype).max)


def as_frame(levels: Array, dtype: np.dtype[np.integer]) -> Array:
    return np.asarray(np.rint(levels.clip(0, 255) * (np.iinfo(dtype).max / 255)), dtype)


def through_layout(denoise: Denoise, layout: PixelLayout, bit_depth: int | None) -> Denoise:
    """Return a function of BGR or grey frames, for a model that takes a device's pixel format."""

    def denoise_picture(picture: Array) -> Array:
        height, width = picture.shape[:2]
        even = np.pad(np.atleast_3d(picture), [(0, height % 2), (0, width % 2), (0, 0)], "reflect")
        white = np.iinfo(picture.dtype).max
        if layout.bayer_order:  # a sensor's values are linear, and start at a black level
            full = white_at(bit_depth or _SENSOR_BITS)
            black = (full + 1) // 16 if layout.black_level is None else layout.black_level
            span = full - black
            mosaic = np.rint(black + span * (from_bgr(even, layout) / white) ** SCREEN_GAMMA)
            linear = (denoise(mosaic.astype(np.uint16)) - np.float32(black)).clip(0) / span
            result = to_bgr(
                np.rint(white * linear ** (1 / SCREEN_GAMMA)).astype(picture.dtype), layout
            )
        else:
            result = to_bgr(denoise(from_bgr(even, layout, white)), layout, white)
        result = result[:height, :width]
        return result if picture.ndim == 3 else result[..., 1]

    return denoise_picture


def unchanged(frame: Array) -> Array:
    return frame


class Subject(NamedTuple):
    start: Callable[[], Denoise]  # gives a function with no memory of earlier frames
    is_stream: bool

    @classmethod
    def of(cls, denoise: Denoise) -> "Subject":
        return cls(lambda: denoise, is_stream=False)

    def last_of(self, frames: Sequence[Array]) -> Array:
        """The result for the last of these frames, (H, W, C), in levels of 255."""
        denoise = self.start()
        for frame in frames if self.is_stream else frames[-1:]:
            # A copy, since a user's function may work in place.
            given = (frame[..., 0] if frame.shape[2] == 1 else frame).copy()
            result = denoise(given)
            wanted = (given.shape, given.dtype)
            if not isinstance(result, np.ndarray) or (result.shape, result.dtype) != wanted:
                raise ArgumentError(
                    f"a model must return an array like its frame, {given.dtype} {given.shape}"
                )
        return in_levels(np.atleast_3d(result))
