"""A tensor of a graph that is being built. Its operators add nodes to the graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from whitener_edge.runtime.graphs.builder import GraphBuilder


@dataclass(frozen=True)
class GraphTensor:
    """Operands may be tensors, numpy constants, or Python floats, which become FP32."""

    graph: GraphBuilder
    name: str

    __array_ufunc__ = None  # makes numpy call our operator in `array * tensor`

    def apply(self, operation: str, *others: Any, **attributes: Any) -> Self:
        """Add an ONNX operation that has this tensor as its first input."""
        return self._node(operation, self, *others, **attributes)

    def named(self, name: str) -> Self:
        return self.apply("Identity", output=name)

    def sibling(self, name: str) -> Self:
        """Return another tensor of the same graph, such as one of its inputs."""
        return type(self)(self.graph, name)

    def reshape(self, *shape: int) -> Self:
        return self.apply("Reshape", shape)

    def transpose(self, *axes: int) -> Self:
        return self.apply("Transpose", perm=axes)

    def take(self, indices: Any, axis: int) -> Self:
        return self.apply("Gather", indices, axis=axis)

    def clip(self, low: Any, high: Any) -> Self:
        return self.apply("Clip", low, high)

    def maximum(self, other: Any) -> Self:
        return self.apply("Max", other)

    def minimum(self, other: Any) -> Self:
        return self.apply("Min", other)

    def regrouped(self, shape: tuple[int, int, int], run_bytes: int = 0) -> Self:
        return self.sibling(self.graph.regrouped(self.name, shape, run_bytes))

    def __abs__(self) -> Self:
        return self.apply("Abs")

    def __add__(self, other: Any) -> Self:
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> Self:
        return self.apply("Sub", other)

    def __rsub__(self, other: Any) -> Self:
        return self._node("Sub", other, self)

    def __mul__(self, other: Any) -> Self:
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> Self:
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> Self:
        return self.apply("MatMul", other)

    def __rmatmul__(self, other: Any) -> Self:
        return self._node("MatMul", other, self)

    def _node(self, operation: str, *inputs: Any, **attributes: Any) -> Self:
        return self.sibling(self.graph.add(operation, *map(_operand, inputs), **attributes))


def concat(parts: Sequence[Any], axis: int, output: str = "") -> GraphTensor:
    """Join tensors along `axis`. All but the first may be constants."""
    first: GraphTensor = parts[0]
    return first.apply("Concat", *parts[1:], axis=axis, output=output)


def _operand(value: Any) -> Any:
    if isinstance(value, GraphTensor):
        return value.name
    return np.float32(value) if isinstance(value, float) else value
