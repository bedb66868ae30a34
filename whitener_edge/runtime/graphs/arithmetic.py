"""Sums and products of blocks in a graph: in float, or on bytes with ONNX Runtime's own operations.

Tensors are (count, rows, columns, values). In bytes, one step is a level of 255, and a signed
tensor has its zero at `NO_CHANGE`.
"""

from abc import ABC, abstractmethod

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.runtime.graphs.builder import LARGEST_WEIGHT, ONE_LEVEL, GraphBuilder

NO_CHANGE = 128
_ZERO, _MIDDLE, _ONE = np.float32(0), np.float32(NO_CHANGE / 255), np.float32(1)


class Arithmetic(ABC):
    def __init__(self, graph: GraphBuilder) -> None:
        self._graph, self._add = graph, graph.add

    @abstractmethod
    def held(self, floats: str, signed: bool = True) -> str: ...

    @abstractmethod
    def in_float(self, tensor: str, signed: bool = True) -> str: ...

    @abstractmethod
    def difference(self, one: str, other: str, signed: bool = False) -> str: ...

    @abstractmethod
    def projected(self, blocks: str, weights: Array, signed: bool = True) -> str:
        """Times a matrix, with a signed result."""

    @abstractmethod
    def projected_to_float(self, blocks: str, weights: Array, signed: bool = True) -> str: ...

    @abstractmethod
    def centred(self, signed: str) -> str:
        """Unsigned, with the zero at `NO_CHANGE`."""

    @abstractmethod
    def scaled(self, signed: str, factor: str) -> str:
        """In float, times a scalar."""


class InFloat(Arithmetic):
    def held(self, floats: str, signed: bool = True) -> str:
        return floats if signed else self._add("Clip", floats, _ZERO, _ONE)

    def in_float(self, tensor: str, signed: bool = True) -> str:
        return tensor

    def difference(self, one: str, other: str, signed: bool = False) -> str:
        return self._add("Sub", one, other)

    def projected(self, blocks: str, weights: Array, signed: bool = True) -> str:
        # Limited as in bytes, so that one network serves both.
        return self._add("Clip", self.projected_to_float(blocks, weights), -_MIDDLE, _MIDDLE)

    def projected_to_float(self, blocks: str, weights: Array, signed: bool = True) -> str:
        return self._add("MatMul", blocks, weights.astype(np.float32))

    def centred(self, signed: str) -> str:
        return self.held(self._add("Add", signed, _MIDDLE), signed=False)

    def scaled(self, signed: str, factor: str) -> str:
        return self._add("Mul", signed, factor)


class InBytes(Arithmetic):
    """ONNX Runtime runs an operation between `in_float` and `held` on the bytes themselves."""

    def held(self, floats: str, signed: bool = True) -> str:
        return self._graph.quantised(floats, *_grid(signed))

    def in_float(self, tensor: str, signed: bool = True) -> str:
        return self._add("DequantizeLinear", tensor, *_grid(signed))

    def difference(self, one: str, other: str, signed: bool = False) -> str:
        negative = self._add("DequantizeLinear", other, -ONE_LEVEL, _grid(signed)[1])
        return self.held(self._add("Add", self.in_float(one, signed), negative))

    def projected(self, blocks: str, weights: Array, signed: bool = True) -> str:
        # Twice as quick as its matrix product. The transposes cancel against its own.
        integers, steps = _rounded(weights)
        kernel = (integers.T[..., None, None], steps, np.zeros(len(steps), np.int8))
        planes = self._add("Transpose", blocks, perm=[0, 3, 1, 2])
        planes = self._add("QLinearConv", planes, *_grid(signed), *kernel, *_grid(True))
        return self._add("Transpose", planes, perm=[0, 2, 3, 1])

    def projected_to_float(self, blocks: str, weights: Array, signed: bool = True) -> str:
        return self._graph.integer_product(blocks, *_grid(signed), *_rounded(weights))

    def centred(self, signed: str) -> str:
        return signed

    def scaled(self, signed: str, factor: str) -> str:
        step = self._add("Mul", factor, ONE_LEVEL)
        return self._add("DequantizeLinear", signed, step, np.uint8(NO_CHANGE))


def _grid(signed: bool) -> tuple[np.float32, np.uint8]:
    return ONE_LEVEL, np.uint8(NO_CHANGE * signed)


def _rounded(weights: Array) -> tuple[Array, Array]:
    steps = (np.abs(weights).max(0) / LARGEST_WEIGHT).astype(np.float32).clip(1e-6)
    return np.rint(weights / steps).astype(np.int8), steps
