"""Converting a graph's features to FP16. Operations on the pixels themselves stay in FP32."""

import copy
import itertools
from collections.abc import Collection, Sequence
from functools import cache

import numpy as np
import onnx
from onnx import TensorProto

from whitener_edge.arrays import Array
from whitener_edge.calibration.precision.statistics import tensors_on
from whitener_edge.runtime.graphs.builder import GraphBuilder, constants_of

_LARGEST_SAFE = 30000  # FP16 ends at 65504, and frames in use can pass the examples' extremes
_IN_HALF = "/fp16"  # ends the name of a tensor that is made in FP16
_STARTS_HALF = ("Conv", "ConvTranspose", "QuantizeLinear", "DequantizeLinear")
# These operations run in FP16 if their inputs are FP16. All their float inputs share one type.
_KEEPS_HALF = (
    "Add", "AveragePool", "Clip", "Concat", "DepthToSpace", "HardSigmoid", "HardSwish", "Identity",
    "LeakyRelu", "MatMul", "MaxPool", "Mul", "Pad", "PRelu", "Relu", "Reshape", "Resize", "Sigmoid",
    "Slice", "SpaceToDepth", "Sub", "Tanh", "Transpose",
)  # fmt: skip
# Of these only the first input is data; the others are shapes and scales.
_ONE_DATA_INPUT = ("Reshape", "Resize", "Slice")


def too_large_for_half(core: onnx.ModelProto, examples: Sequence[Array]) -> set[str]:
    names = [name for node in core.graph.node for name in node.output if name]
    seen = itertools.chain([constants_of(core)], tensors_on(core, names, examples))
    return {name for tensors in seen for name, tensor in tensors.items() if _too_large(tensor)}


def _too_large(tensor: Array) -> bool:
    return tensor.dtype.kind == "f" and np.abs(tensor).max(initial=0) > _LARGEST_SAFE


def in_half(model: onnx.ModelProto, too_large: Collection[str]) -> onnx.ModelProto:
    """Nodes that read or write a tensor of `too_large` stay in FP32."""
    graph, constants = GraphBuilder("fp16", model.graph.initializer), constants_of(model)
    halves: dict[str, str] = {}  # tensors that are made in FP16, and their names there
    integers = {
        name
        for node in model.graph.node
        if node.op_type == "QuantizeLinear"
        for name in node.output
    }

    @cache
    def half(name: str) -> str:
        if name in constants and constants[name].dtype == np.float32:
            return graph.constant(constants[name].astype(np.float16))
        if not name or name in constants or name in integers:
            return name
        return halves.get(name) or graph.add(
            "Cast", name, output=name + _IN_HALF, to=TensorProto.FLOAT16
        )

    for node in model.graph.node:
        data = node.input[:1] if node.op_type in _ONE_DATA_INPUT else node.input
        computed = [name for name in data if name and name not in constants]
        follows = (
            node.op_type in _KEEPS_HALF and computed and all(name in halves for name in computed)
        )
        fits = len(node.output) == 1 and not any(
            name in too_large for name in (*data, *node.output)
        )
        if not (fits and (follows or node.op_type in _STARTS_HALF)):
            graph.nodes.append(node)
            continue
        output, halved = node.output[0], copy.deepcopy(node)
        halved.input[: len(data)] = [half(name) for name in data]
        graph.nodes.append(halved)
        if output not in integers:
            halved.output[0] = halves[output] = output + _IN_HALF
            graph.add(
                "Cast", halves[output], output=output, to=TensorProto.FLOAT
            )  # dropped if unused
    return graph.model(model.graph.input, model.graph.output)


def with_rounding_spelt_out(model: onnx.ModelProto) -> onnx.ModelProto:
    """Simulate FP16 for the gate, by rounding each FP16 tensor to 11 bits (Veltkamp's splitting).

    On a CPU, ONNX Runtime would run FP16 layers in FP32 and remove the casts.
    """
    graph = GraphBuilder("rounding", model.graph.initializer)
    for node in model.graph.node:
        graph.nodes.append(copy.deepcopy(node))
        if (output := node.output[0]).endswith(_IN_HALF):
            graph.nodes[-1].output[0] = f"{output}/unrounded"
            wide = graph.add("Cast", f"{output}/unrounded", to=TensorProto.FLOAT)
            spread = graph.add("Mul", wide, np.float32(2**13 + 1))
            rounded = graph.add("Sub", spread, graph.add("Sub", spread, wide))
            graph.add("Cast", rounded, output=output, to=TensorProto.FLOAT16)
    return graph.model(model.graph.input, model.graph.output)
