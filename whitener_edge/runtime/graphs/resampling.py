"""Filtering and resizing small planes in a graph.

A filter is one matrix product for each side. On planes of a few channels, that is several times as
quick as convolution and pooling.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.runtime.graphs.tensor import GraphTensor


class PlaneSize(NamedTuple):
    rows: int
    columns: int

    def shrunk(self, factor: int) -> "PlaneSize":
        return PlaneSize(-(-self.rows // factor), -(-self.columns // factor))


def filter_matrix(
    length: int, taps: Sequence[float], stride: int = 1, repeat_ends: bool = True
) -> Array:
    """Return a 1-D filter as a matrix with `length / stride` rows, rounded up.

    Values beyond the ends repeat the end values if `repeat_ends`, and are otherwise zero.
    """
    starts = np.arange(0, length, stride) - (len(taps) - stride) // 2
    matrix = np.zeros((len(starts), length), np.float32)
    for place, tap in enumerate(taps):
        nearest = (starts + place).clip(0, length - 1)
        matrix[np.arange(len(starts)), nearest] += tap * (repeat_ends | (nearest == starts + place))
    return matrix


def resized(planes: GraphTensor, shape: tuple[int, ...]) -> GraphTensor:
    return planes.apply("Resize", "", "", shape, mode="linear")


def filtered(planes: GraphTensor, down: Array, across: Array) -> GraphTensor:
    """Apply one matrix to the columns and one to the rows. Each is (new length, old length)."""
    return down @ (planes @ np.ascontiguousarray(across.T))


def row_means(values: GraphTensor, rows: int, row_length: int) -> GraphTensor:
    """Average each group of this many rows. The result is (groups, 1, row_length)."""
    return np.full((1, rows), 1 / rows, np.float32) @ values.reshape(-1, rows, row_length)
