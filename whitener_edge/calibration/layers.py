"""Finding the part of an FP32 core graph that is quantised: its convolutions, and what joins them.

Whatever works on the pixels themselves stays in float.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper

from whitener_edge.arrays import Array
from whitener_edge.runtime.graph_builder import CORE_INPUT, constants_of

_REARRANGEMENTS = ("Transpose", "DepthToSpace")


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


@dataclass(frozen=True)
class Layer:
    """A Conv with its activation, or a MatMul with its bias."""

    node: onnx.NodeProto
    follower: onnx.NodeProto | None
    weight: Array  # outputs first, for a MatMul too
    bias: Array

    @property
    def input(self) -> str:
        return str(self.node.input[0])

    @property
    def output(self) -> str:
        return str((self.follower or self.node).output[0])


class Plan:
    """Which tensors are held in 8 bits, and which nodes make them."""

    def __init__(self, core: onnx.ModelProto) -> None:
        self.core = core
        self.layers: dict[str, Layer] = {}  # by the output of the layer's first node
        self.sums: set[str] = set()
        # Each 8-bit tensor, and the tensor whose range it takes: rearranging changes no value.
        self.range_source: dict[str, str] = {CORE_INPUT: CORE_INPUT}
        # Outputs of a Clip, whose bounds must be the ends of their range exactly.
        self.bounds: dict[str, tuple[float, float]] = {CORE_INPUT: (0.0, 1.0)}
        self._constants = constants_of(core)
        for node in core.graph.node:
            self._place(node)

    def is_picture(self, tensor: str) -> bool:
        return self.range_source.get(tensor) == CORE_INPUT

    def _place(self, node: onnx.NodeProto) -> None:
        first, output = node.input[0], node.output[0]
        if first not in self.range_source:
            return
        features = [name in self.range_source and not self.is_picture(name) for name in node.input]
        if node.op_type in _REARRANGEMENTS:
            self.range_source[output] = self.range_source[first]
        elif node.op_type == "Add" and all(features):
            self.sums.add(output)
            self.range_source[output] = output
        elif node.op_type == "Conv":
            self._place_conv(node)
        elif node.op_type == "MatMul" and features[0]:
            weight, add = self._constants[node.input[1]].T, self._follower(node, "Add")
            bias = self._constants[add.input[1]] if add else np.zeros(len(weight), np.float32)
            self.layers[output] = Layer(node, add, weight, bias)

    def _place_conv(self, node: onnx.NodeProto) -> None:
        weight, *biases = (self._constants[name] for name in node.input[1:])
        activation = self._follower(node, "Relu", "Clip")
        bias = biases[0] if biases else np.zeros(len(weight), np.float32)
        layer = self.layers[node.output[0]] = Layer(node, activation, weight, bias)
        self.range_source[layer.output] = layer.output
        if activation and activation.op_type == "Clip":
            low, high = (float(self._constants[name]) for name in activation.input[1:])
            self.bounds[layer.output] = (low, high)

    def _follower(self, node: onnx.NodeProto, *operations: str) -> onnx.NodeProto | None:
        """The only reader of the node's output, if it is one of `operations` with constants."""
        first, *others = (other for other in self.core.graph.node if node.output[0] in other.input)
        fits = first.op_type in operations and all(
            name in self._constants for name in first.input[1:]
        )
        return first if fits and not others else None
