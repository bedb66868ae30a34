"""Measures of small spots, which `verify` and the gates share.

Pictures are grey or BGR, in levels of 255. Contrast is local: a narrow Gaussian blur less a wide
one, so a spot of about 5 pixels counts and the shading around it does not.
"""

from typing import NamedTuple

import cv2
import numpy as np

from whitener_edge.arrays import Array

NARROW_SIGMA, WIDE_SIGMA = 1.0, 5.0
FALSE_SPOT_LEVELS = 8.0
STRENGTHENED_LEVELS, STRENGTHENED_RATIO = 5.0, 1.5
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


def local_contrast(picture: Array, size: float = 1) -> Array:
    """Return (height, width, 3). `size` multiplies the size of spot that counts most."""
    values = np.asarray(picture, np.float32)
    narrow, wide = (
        cv2.GaussianBlur(values, (0, 0), size * sigma) for sigma in (NARROW_SIGMA, WIDE_SIGMA)
    )
    return np.broadcast_to(np.atleast_3d(narrow - wide), (*values.shape[:2], 3))


def of_kind(contrast: Array, kind: str) -> Array:
    return np.asarray(contrast @ np.array(KINDS[kind], np.float32))


def false_spots(result: Array, clean: Array) -> list[Spot]:
    """Spots in `result` that are over 8 levels high, and 8 levels higher than in `clean`."""
    return [
        spot
        for spot in _spots(result, clean, FALSE_SPOT_LEVELS)
        if spot.height > spot.reference + FALSE_SPOT_LEVELS
    ]


def strengthened_specks(result: Array, given: Array) -> list[Spot]:
    """Spots in `result` that are over 5 levels high, and 1.5 times as high as in the input."""
    return [
        spot
        for spot in _spots(result, given, STRENGTHENED_LEVELS)
        if spot.height > STRENGTHENED_RATIO * spot.reference
    ]


def _spots(picture: Array, reference: Array, lowest: float) -> list[Spot]:
    """The peaks of each kind. A peak is the largest value in 9x9 pixels."""
    contrasts, found = (local_contrast(picture), local_contrast(reference)), []
    for kind in KINDS:
        ours, theirs = (of_kind(each, kind) for each in contrasts)
        rows, columns = np.nonzero((ours > lowest) & (ours == cv2.dilate(ours, _PEAK_WINDOW)))
        values = (rows, columns, ours[rows, columns], theirs[rows, columns])
        found += [Spot(kind, *each) for each in zip(*(v.tolist() for v in values), strict=True)]
    return found
