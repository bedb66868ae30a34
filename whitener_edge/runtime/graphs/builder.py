"""Writing ONNX graphs one operation at a time."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from whitener_edge.arrays import Array

OPSET = 19  # the first with Q/DQ on FP16, and one that TensorRT 10 reads
CORE_INPUT, CORE_OUTPUT = "noisy", "denoised"
SCORER_OUTPUT = "shares"
NEXT = "next/"  # prefix of the output that gives an input's value for the next call
ONE_LEVEL = np.float32(1 / 255)  # one step of an 8-bit picture, in a core graph's units
# Without VNNI, x86 adds two uint8 by int8 products in 16 bits, and silently saturates. 2 * 255 * 63
# fits, so weights up to 63 give the same picture on every CPU.
LARGEST_WEIGHT = 63
_QUICKLY_TRANSPOSED = (2, 4, 8)  # ONNX Runtime moves runs of this many bytes as single numbers
_IR_VERSION = 9
_ONNX_RUNTIME_DOMAIN = "com.microsoft"


def constants_of(model: onnx.ModelProto) -> dict[str, Array]:
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def takes_any_channels(core: onnx.ModelProto) -> bool:
    return any(side.dim_param for side in core.graph.input[0].type.tensor_type.shape.dim[3:])


def values_per_block(core: onnx.ModelProto) -> int:
    return int(core.graph.input[0].type.tensor_type.shape.dim[3].dim_value)


class GraphBuilder:
    def __init__(
        self, prefix: str, constants: Iterable[onnx.TensorProto] = (), gathers: bool = False
    ) -> None:
        """Set `gathers` for ONNX Runtime on a CPU, where Gather uses all cores and Transpose only
        one.
        """
        self._gathers = gathers
        self.nodes: list[onnx.NodeProto] = []
        self._constants = list(constants)
        self._names = (f"{prefix}/{number}" for number in itertools.count())

    def add(self, operation: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """Append a node and return its output's name. Inputs that are not names are constants."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        output = output or next(self._names)
        self.nodes.append(helper.make_node(operation, names, [output], **attributes))
        return output

    def integer_product(
        self, integers: str, scale: Any, zero: Any, weights: Array, weight_scales: Any, *bias: Array
    ) -> str:
        """A uint8 by int8 matrix product with a float result. Only ONNX Runtime has it."""
        return self.add(
            "MatMulIntegerToFloat",
            *(integers, weights, scale, weight_scales, zero, "", *bias)[: 7 if bias else 5],
            domain=_ONNX_RUNTIME_DOMAIN,
        )

    def scaled_uint16(self, operation: str, tensor: str, scale: str, zero: str) -> str:
        """QuantizeLinear or DequantizeLinear for uint16. In our opset, only ONNX Runtime has it."""
        return self.add(operation, tensor, scale, zero, domain=_ONNX_RUNTIME_DOMAIN)

    def take_constants(self, model: onnx.ModelProto) -> None:
        self._constants += model.graph.initializer

    def quantised(self, tensor: str, *grid: Any) -> str:
        """Quantise `tensor`, or reuse the integers if the last node has just dequantised it."""
        last = self.nodes[-1]
        if (last.op_type, last.output[0]) == ("DequantizeLinear", tensor):
            constants = {each.name: each for each in self._constants}
            stated = [numpy_helper.to_array(constants[name]) for name in last.input[1:]]
            if all(map(np.array_equal, stated, grid)):
                return str(last.input[0])
        return self.add("QuantizeLinear", tensor, *grid)

    def regrouped(self, tensor: str, shape: tuple[int, int, int], run_bytes: int = 0) -> str:
        """Reshape `tensor` to (*shape, -1), and swap the second and third axes.

        `run_bytes` is the size of the last axis, if it is known.
        """
        if self._gathers and run_bytes not in _QUICKLY_TRANSPOSED:
            places = np.arange(math.prod(shape), dtype=np.int32).reshape(shape).swapaxes(1, 2)
            return self.add(
                "Gather", self.add("Reshape", tensor, [places.size, -1]), places, axis=0
            )
        return self.add("Transpose", self.add("Reshape", tensor, [*shape, -1]), perm=[0, 2, 1, 3])

    def model(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto]
    ) -> onnx.ModelProto:
        """Finish the graph, leaving out whatever no output depends on."""
        needed = {output.name for output in outputs}
        nodes = []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [tensor for tensor in self._constants if tensor.name in needed]
        graph = helper.make_graph(nodes[::-1], "whitener-edge", inputs, outputs, constants)
        opsets = [helper.make_opsetid("", OPSET)]
        if any(node.domain == _ONNX_RUNTIME_DOMAIN for node in nodes):
            opsets.append(helper.make_opsetid(_ONNX_RUNTIME_DOMAIN, 1))
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def constant(self, value: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), next(self._names)))
        return self._constants[-1].name
