"""Arithmetic on blocks in a graph: in float, or in uint8 with ONNX Runtime's integer kernels.

Tensors have the shape (count, rows, columns, values). In uint8, one step is 1/255 of white, and a
signed tensor has its zero at `NO_CHANGE`.
"""

from abc import ABC, abstractmethod

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.runtime.graphs.builder import LARGEST_WEIGHT, ONE_LEVEL
from whitener_edge.runtime.graphs.tensor import GraphTensor

NO_CHANGE = 128
_MIDDLE = NO_CHANGE / 255
Factor = GraphTensor | float


class Arithmetic(ABC):
    """Tensors are in this arithmetic's own storage type, unless a method says otherwise."""

    @abstractmethod
    def from_float(self, floats: GraphTensor, signed: bool = True) -> GraphTensor: ...

    @abstractmethod
    def to_float(self, tensor: GraphTensor, signed: bool = True) -> GraphTensor: ...

    @abstractmethod
    def difference(
        self, one: GraphTensor, other: GraphTensor, signed: bool = False
    ) -> GraphTensor: ...

    @abstractmethod
    def projected(self, blocks: GraphTensor, weights: Array, signed: bool = True) -> GraphTensor:
        """Multiply by a matrix. The result is signed."""

    @abstractmethod
    def projected_to_float(
        self, blocks: GraphTensor, weights: Array, signed: bool = True
    ) -> GraphTensor: ...

    @abstractmethod
    def centred(self, signed: GraphTensor) -> GraphTensor:
        """Convert to an unsigned tensor that has its zero at `NO_CHANGE`."""

    @abstractmethod
    def scaled(self, signed: GraphTensor, factor: Factor) -> GraphTensor:
        """Multiply by a scalar. The result is in float."""

    def total(self, one: GraphTensor, other: GraphTensor) -> GraphTensor:
        """Add two signed tensors."""
        return self.from_float(self.to_float(one) + self.to_float(other))

    def weighted(self, signed: GraphTensor, weights: GraphTensor) -> GraphTensor:
        """Multiply by unsigned weights."""
        return self.from_float(self.to_float(signed) * self.to_float(weights, False))


class FloatArithmetic(Arithmetic):
    def from_float(self, floats: GraphTensor, signed: bool = True) -> GraphTensor:
        return floats if signed else floats.clip(0.0, 1.0)

    def to_float(self, tensor: GraphTensor, signed: bool = True) -> GraphTensor:
        return tensor

    def difference(self, one: GraphTensor, other: GraphTensor, signed: bool = False) -> GraphTensor:
        return one - other

    def projected(self, blocks: GraphTensor, weights: Array, signed: bool = True) -> GraphTensor:
        # Clipped to the range of uint8, so that one network works with both kinds of arithmetic.
        return self.projected_to_float(blocks, weights).clip(-_MIDDLE, _MIDDLE)

    def projected_to_float(
        self, blocks: GraphTensor, weights: Array, signed: bool = True
    ) -> GraphTensor:
        return blocks @ weights.astype(np.float32)

    def centred(self, signed: GraphTensor) -> GraphTensor:
        return self.from_float(signed + _MIDDLE, signed=False)

    def scaled(self, signed: GraphTensor, factor: Factor) -> GraphTensor:
        return signed * factor


class Uint8Arithmetic(Arithmetic):
    """ONNX Runtime runs an operation between `to_float` and `from_float` on the integers."""

    def from_float(self, floats: GraphTensor, signed: bool = True) -> GraphTensor:
        return floats.sibling(floats.graph.quantised(floats.name, *_grid(signed)))

    def to_float(self, tensor: GraphTensor, signed: bool = True) -> GraphTensor:
        return tensor.apply("DequantizeLinear", *_grid(signed))

    def difference(self, one: GraphTensor, other: GraphTensor, signed: bool = False) -> GraphTensor:
        negative = other.apply("DequantizeLinear", -ONE_LEVEL, _grid(signed)[1])
        return self.from_float(self.to_float(one, signed) + negative)

    def projected(self, blocks: GraphTensor, weights: Array, signed: bool = True) -> GraphTensor:
        return _integer_projection(blocks, signed, *_rounded(weights), _grid(True))

    def converted(
        self, blocks: GraphTensor, weights: Array, zero: Array | None = None
    ) -> GraphTensor:
        """Subtract `zero`, and multiply by a matrix. The blocks and the result are unsigned."""
        # One step for all columns, so that equal weights stay equal and grey stays grey.
        step = np.abs(weights).max() / LARGEST_WEIGHT
        integers = np.rint(weights / step).astype(np.int8)
        bias = [] if zero is None else [(-zero @ integers).astype(np.int32)]
        steps = np.full(weights.shape[1], step, np.float32)
        return _integer_projection(blocks, False, integers, steps, (*_grid(False), *bias))

    def projected_to_float(
        self, blocks: GraphTensor, weights: Array, signed: bool = True
    ) -> GraphTensor:
        return blocks.sibling(
            blocks.graph.integer_product(blocks.name, *_grid(signed), *_rounded(weights))
        )

    def centred(self, signed: GraphTensor) -> GraphTensor:
        return signed

    def scaled(self, signed: GraphTensor, factor: Factor) -> GraphTensor:
        return signed.apply("DequantizeLinear", factor * ONE_LEVEL, np.uint8(NO_CHANGE))


IN_FLOAT, IN_UINT8 = FloatArithmetic(), Uint8Arithmetic()


def _grid(signed: bool) -> tuple[np.float32, np.uint8]:
    return ONE_LEVEL, np.uint8(NO_CHANGE * signed)


def _rounded(weights: Array) -> tuple[Array, Array]:
    steps = (np.abs(weights).max(0) / LARGEST_WEIGHT).astype(np.float32).clip(1e-6)
    return np.rint(weights / steps).astype(np.int8), steps


def _integer_projection(
    blocks: GraphTensor, signed: bool, integers: Array, steps: Array, output: tuple[object, ...]
) -> GraphTensor:
    """`output` is the result's scale and zero, and may end with a bias."""
    # A 1x1 convolution is twice as fast as a matrix product, and ONNX Runtime removes the
    # transposes.
    kernel = (integers.T[..., None, None], steps, np.zeros(len(steps), np.int8))
    planes = blocks.transpose(0, 3, 1, 2)
    return planes.apply("QLinearConv", *_grid(signed), *kernel, *output).transpose(0, 2, 3, 1)
