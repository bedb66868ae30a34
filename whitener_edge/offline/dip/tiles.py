"""Cutting a picture into equal, overlapping tiles, and joining them without a seam.

Each tile has a network of its own. So memory and the pace of a fit do not depend on the picture's
size, and flat and detailed parts each stop at their own time.
"""

import itertools
import math

import numpy as np

from whitener_edge.arrays import Array

_OVERLAP = 24
Window = tuple[slice, slice]


def windows_of(shape: tuple[int, ...], longest: int, multiple: int) -> list[Window]:
    def cuts(length: int) -> list[slice]:
        count = max(1, math.ceil((length - _OVERLAP) / (longest - _OVERLAP)))
        side = multiple * math.ceil((length + (count - 1) * _OVERLAP) / count / multiple)
        starts = np.linspace(0, max(0, length - side), count).round().astype(int).tolist()
        return [slice(start, min(length, start + side)) for start in starts]

    return list(itertools.product(cuts(shape[0]), cuts(shape[1])))


def padded(tile: Array, multiple: int) -> Array:
    missing = [(0, -length % multiple) for length in tile.shape[:2]]
    return np.pad(tile, [*missing, (0, 0)], "symmetric")


class Mosaic:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self._total = np.zeros(shape, np.float32)
        self._weights = np.zeros((*shape[:2], 1), np.float32)

    def add(self, window: Window, tile: Array) -> None:
        rows, columns = (_fade(length) for length in tile.shape[:2])
        weights = np.outer(rows, columns)[..., None]
        self._total[window] += weights * tile
        self._weights[window] += weights

    def whole(self) -> Array:
        self._total /= self._weights
        return self._total


def _fade(length: int) -> Array:
    from_edge = np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5
    return np.sin(np.pi / 2 * np.minimum(from_edge / _OVERLAP, 1), dtype=np.float32) ** 2
