"""The frames of the device that engines and standalone graphs are made for."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from whitener_edge.arguments import checked_count
from whitener_edge.arrays import Array, to_float
from whitener_edge.errors import ArgumentError
from whitener_edge.frames.pixel_layouts import PixelLayout
from whitener_edge.frames.value_range import ValueRange, white_at
from whitener_edge.media.conversion import from_bgr
from whitener_edge.phantom import Phantom
from whitener_edge.sdk.options import checked_bit_depth

_SCREEN_GAMMA = 2.2
_SMALLEST_PHANTOM = 64


@dataclass(frozen=True)
class DeviceFrames:
    width: int
    height: int
    layout: PixelLayout
    bit_depth: int

    @classmethod
    def checked(cls, size: tuple[int, int], layout: PixelLayout, bit_depth: int | None) -> Self:
        if np.shape(size) != (2,):
            raise ArgumentError(f"size is {size!r:.80}; it must be a width and a height")
        width, height = (checked_count("a side", side, 0) or 0 for side in size)
        layout.shape_for(height, width)
        frames = cls(width, height, layout, checked_bit_depth(bit_depth) or 8)
        if frames.values.black > frames.values.white // 2:
            raise ArgumentError(
                f"the black level is too high for {frames.bit_depth} bits; give the bit depth"
            )
        return frames

    @property
    def dtype(self) -> str:
        return "uint8" if self.bit_depth == 8 else "uint16"

    @property
    def values(self) -> ValueRange:
        return ValueRange(self.layout.black_level or 0, white_at(self.bit_depth))

    def example(self, number: int) -> Array:
        """Return a frame of a generated, noisy video."""
        phantom = Phantom(max(self.height, _SMALLEST_PHANTOM), max(self.width, _SMALLEST_PHANTOM))
        picture = to_float(phantom.noisy(number)[: self.height, : self.width])
        if self.layout.bayer_order:
            picture **= _SCREEN_GAMMA
        picture = np.rint(self.values.black + self.values.span * picture).astype(self.dtype)
        if self.layout.name == "grey":
            return picture[..., 1].copy()
        if self.layout.has_alpha:
            colours = from_bgr(picture, PixelLayout(self.layout.name[:3]))
            return np.dstack([colours, np.full_like(picture[..., 0], self.values.white)])
        return from_bgr(picture, self.layout, self.values.white)
