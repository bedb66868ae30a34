"""Filtering and resizing small planes in a graph.

A filter is one matrix product for each side. On planes of a few channels, that is several times as
quick as convolution and pooling.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.runtime.graphs.builder import GraphBuilder


class Size(NamedTuple):
    rows: int
    columns: int

    def shrunk(self, factor: int) -> "Size":
        return Size(-(-self.rows // factor), -(-self.columns // factor))


def filtering(
    length: int, taps: Sequence[float], stride: int = 1, repeat_ends: bool = True
) -> Array:
    """Beyond the ends are their own values, or zeros. A stride divides the length, rounding up."""
    starts = np.arange(0, length, stride) - (len(taps) - stride) // 2
    matrix = np.zeros((len(starts), length), np.float32)
    for place, tap in enumerate(taps):
        nearest = (starts + place).clip(0, length - 1)
        matrix[np.arange(len(starts)), nearest] += tap * (repeat_ends | (nearest == starts + place))
    return matrix


def resized(graph: GraphBuilder, planes: str, shape: tuple[int, ...]) -> str:
    return graph.add("Resize", planes, "", "", shape, mode="linear")


def mapped(graph: GraphBuilder, planes: str, down: Array, across: Array) -> str:
    """Each matrix is (new length, old length)."""
    return graph.add("MatMul", down, graph.add("MatMul", planes, np.ascontiguousarray(across.T)))
