"""Measures of small spots, which `verify` and the gates share.

Pictures are grey or BGR, in levels of 255. Contrast is local: a narrow Gaussian blur less a wide
one, so a spot of about 5 pixels counts and the shading around it does not.
"""

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from whitener_edge.arrays import Array

_NARROW_SIGMA, _WIDE_SIGMA = 1.0, 5.0
FALSE_SPOT_LEVELS = 8.0
# A gate counts fainter false spots too, since its few pictures hold too few strong ones.
GATED_SPOT_LEVELS = 5.0
_STRENGTHENED_LEVELS, _STRENGTHENED_RATIO = 5.0, 1.5
_PEAK_WINDOW = np.ones((9, 9), np.uint8)
# Each kind of spot is a weighted sum of blue, green and red.
KINDS = {
    "red": (0, -1, 1),
    "green": (0, 1, -1),
    "blue": (1, -0.5, -0.5),
    "yellow": (-1, 0.5, 0.5),
    "dark": (-0.114, -0.587, -0.299),
    "bright": (0.114, 0.587, 0.299),
}
COLOURED = ("red", "green", "blue", "yellow")


class Spot(NamedTuple):
    kind: str
    row: int
    column: int
    height: float  # its local contrast
    reference: float  # the local contrast of the picture that it was compared with

    @property
    def gain(self) -> float:
        return self.height - self.reference


def local_contrast(picture: Array) -> Array:
    """Return (height, width, 3)."""
    values = np.asarray(picture, np.float32)
    narrow, wide = (
        cv2.GaussianBlur(values, (0, 0), sigma) for sigma in (_NARROW_SIGMA, _WIDE_SIGMA)
    )
    return np.broadcast_to(np.atleast_3d(narrow - wide), (*values.shape[:2], 3))


def of_kind(contrast: Array, kind: str) -> Array:
    return np.asarray(contrast @ np.array(KINDS[kind], np.float32))


def deviation_by_kind(contrast: Array) -> dict[str, float]:
    """The standard deviation of the local contrast of noise, in levels."""
    return {kind: float(of_kind(contrast, kind).std()) for kind in KINDS}


def false_spots(result: Array, clean: Array, levels: float = FALSE_SPOT_LEVELS) -> list[Spot]:
    """Spots in `result` that are over `levels` high, and that much higher than in `clean`."""
    return [spot for spot in _spots(result, clean, levels) if spot.gain > levels]


def strengthened_specks(
    result: Array, given: Array, noise: Mapping[str, float] | None = None
) -> list[Spot]:
    """Spots in `result` that are over 5 levels high, and 1.5 times as high as in the input.

    Noise can hide part of a real speck, which a model may rightly restore. So if `noise` is given,
    from `deviation_by_kind`, a speck must also have gained two deviations of it.
    """
    return [
        spot
        for spot in _spots(result, given, _STRENGTHENED_LEVELS)
        if spot.height > _STRENGTHENED_RATIO * spot.reference
        and (noise is None or spot.gain > 2 * noise[spot.kind])
    ]


class Inventions(NamedTuple):
    """Counts by which a gate compares a model with the one that it came from."""

    false_spots: int
    strengthened_specks: int

    def most_allowed(self) -> "Inventions":
        """For a model that is made from this one. Small counts vary much by chance."""
        return Inventions(*(round(1.2 * count) + 5 for count in self))

    def exceed(self, earlier: "Inventions") -> bool:
        return any(ours > most for ours, most in zip(self, earlier.most_allowed(), strict=True))


def _spots(picture: Array, reference: Array, lowest: float) -> list[Spot]:
    """The peaks of each kind. A peak is the largest value in 9x9 pixels."""
    contrasts, found = (local_contrast(picture), local_contrast(reference)), []
    for kind in KINDS:
        ours, theirs = (of_kind(each, kind) for each in contrasts)
        rows, columns = np.nonzero((ours > lowest) & (ours == cv2.dilate(ours, _PEAK_WINDOW)))
        values = (rows, columns, ours[rows, columns], theirs[rows, columns])
        found += [Spot(kind, *each) for each in zip(*(v.tolist() for v in values), strict=True)]
    return found
