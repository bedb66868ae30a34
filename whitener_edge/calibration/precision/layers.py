"""Finding the part of an FP32 core graph that can be quantised: convolutions, and what joins them.

Everything else stays in float, and so does whatever works on the pixels themselves.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import onnx

from whitener_edge.arrays import Array
from whitener_edge.runtime.graphs.builder import CORE_INPUT, attributes_of, constants_of

_UNLIMITED = (-math.inf, math.inf)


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

    @property
    def label(self) -> str:
        """The layer's name in the torch module."""
        return str(self.node.input[1]).removesuffix(".weight")

    @property
    def groups(self) -> int:
        return int(attributes_of(self.node).get("group", 1))


class LayerPlan:
    """Which tensors can be held in 8 bits, and which nodes make them."""

    def __init__(self, core: onnx.ModelProto) -> None:
        self.core = core
        self.layers: dict[str, Layer] = {}  # by the output of the layer's first node
        self.sums: set[str] = set()
        self.moves: set[str] = set()  # outputs of nodes that only pick and rearrange values
        self.features: set[str] = set()  # tensors that depend on a convolution
        # Each 8-bit tensor, and the tensor whose range it shares.
        self.range_source: dict[str, str] = {CORE_INPUT: CORE_INPUT}
        # The output limits of each activation. Quantising to that range replaces the activation.
        self.limits: dict[str, tuple[float, float]] = {CORE_INPUT: (0.0, 1.0)}
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        self._constants = constants_of(core)
        self._outputs = {output.name for output in core.graph.output}
        for node in core.graph.node:
            for name in node.input:
                self.readers[name].append(node)
        for node in core.graph.node:
            self._place(node)

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """The ranges that need no calibration."""
        return {name: span for name, span in self.limits.items() if math.isfinite(span[1])}

    def moved_inputs(self, node: onnx.NodeProto) -> list[str]:
        return list(node.input if node.op_type == "Concat" else node.input[:1])

    def _place(self, node: onnx.NodeProto) -> None:
        output = node.output[0]
        held = [name in self.range_source and name in self.features for name in node.input]
        weighted = all(name in self._constants for name in node.input[1:])
        if node.op_type in ("Conv", "ConvTranspose") or self.features.intersection(node.input):
            self.features.update(node.output)

        if node.op_type == "Conv" and weighted and self._constants[node.input[1]].ndim == 4:
            self._place_conv(node)
        elif node.op_type == "MatMul" and weighted and held[0]:
            self._place_product(node)
        elif node.op_type == "Add" and all(held):
            self.sums.add(output)
            self._hold(output)
        elif _only_moves(node):
            self._place_move(node)

    def _hold(self, name: str) -> None:
        self.range_source.setdefault(name, name)

    def _place_conv(self, node: onnx.NodeProto) -> None:
        weight, *biases = (self._constants[name] for name in node.input[1:])
        bias = biases[0] if biases else np.zeros(len(weight), np.float32)
        activation, limits = self._follower(node, "Relu", "Clip"), (0.0, math.inf)
        if activation and activation.op_type == "Clip":
            ends = [float(self._constants[name]) for name in activation.input[1:]]
            if len(ends) == 2 and ends[0] <= 0 < ends[1]:
                limits = (ends[0], ends[1])
            else:
                activation = None
        layer = self.layers[node.output[0]] = Layer(node, activation, weight, bias)
        self._hold(layer.input)
        self._hold(layer.output)
        if activation:
            self.limits[layer.output] = limits

    def _place_product(self, node: onnx.NodeProto) -> None:
        weight, add = self._constants[node.input[1]].T, self._follower(node, "Add")
        if weight.ndim == 2:
            add = add if add and self._constants[add.input[1]].shape == weight.shape[:1] else None
            bias = self._constants[add.input[1]] if add else np.zeros(len(weight), np.float32)
            self.layers[node.output[0]] = Layer(node, add, weight, bias)

    def _place_move(self, node: onnx.NodeProto) -> None:
        """A Concat's inputs share one range, or an engine would have to requantise them."""
        if not all(name in self.range_source for name in self.moved_inputs(node)):
            return
        first, *others = sources = [self.range_source[name] for name in self.moved_inputs(node)]
        kinds = {(self.limits.get(name, _UNLIMITED), name in self.features) for name in sources}
        if len(kinds) == 1:
            self.moves.add(node.output[0])
            self.range_source[node.output[0]] = first
            self.range_source |= {n: first for n, s in self.range_source.items() if s in others}

    def _follower(self, node: onnx.NodeProto, *operations: str) -> onnx.NodeProto | None:
        """The only reader of the node's output, if it is one of `operations` with constants."""
        readers = self.readers[node.output[0]]
        if len(readers) != 1 or node.output[0] in self._outputs:
            return None
        (reader,) = readers
        constant = all(name in self._constants for name in reader.input[1:])
        return reader if reader.op_type in operations and constant else None


def _only_moves(node: onnx.NodeProto) -> bool:
    if node.op_type == "Resize":
        return bool(attributes_of(node).get("mode", b"nearest") == b"nearest")
    rearranges = node.op_type in ("Transpose", "DepthToSpace", "Concat", "MaxPool")
    return rearranges and len(node.output) == 1
