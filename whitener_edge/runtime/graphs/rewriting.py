"""Changes to a finished graph that keep what it computes."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from whitener_edge.arrays import Array
from whitener_edge.runtime.graphs.builder import GraphBuilder, constants_of

QUANTISING = ("QuantizeLinear", "DequantizeLinear")


def with_tensors_fixed(model: onnx.ModelProto, values: Mapping[str, Array]) -> onnx.ModelProto:
    """Turn these inputs and computed tensors into constants."""
    graph = GraphBuilder(
        "",
        (
            numpy_helper.from_array(each, name)
            for name, each in (constants_of(model) | dict(values)).items()
        ),
    )
    graph.nodes += [node for node in model.graph.node if node.output[0] not in values]
    inputs = [each for each in model.graph.input if each.name not in values]
    return graph.model(inputs, model.graph.output)


def with_fp32_scales(model: onnx.ModelProto) -> onnx.ModelProto | None:
    """Return an INT8 graph with FP32 in place of all its FP16, or None if it is no such graph."""
    values = constants_of(model)
    scales = [values.get(node.input[1]) for node in model.graph.node if node.op_type in QUANTISING]
    if not any(each is not None and each.dtype == np.float16 for each in scales):
        return None
    wider = {
        name: each.astype(np.float32) for name, each in values.items() if each.dtype == np.float16
    }
    rebuilt = with_tensors_fixed(model, wider)
    for node in rebuilt.graph.node:
        for attribute in node.attribute if node.op_type == "Cast" else ():
            if (attribute.name, attribute.i) == ("to", TensorProto.FLOAT16):
                attribute.i = TensorProto.FLOAT
    return rebuilt


def rounded_keeping_sums(weights: Array) -> Array:
    """Round so that each output's weights keep their sum: its response to a flat colour."""
    exact = weights.reshape(len(weights), -1)
    floors = np.floor(exact)
    places = (floors - exact).argsort(1).argsort(1)  # the largest fractions come first
    rounded: Array = floors + (places < np.rint((exact - floors).sum(1, keepdims=True)))
    return rounded.reshape(weights.shape)
