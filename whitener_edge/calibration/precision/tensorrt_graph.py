"""The INT8 graph for TensorRT: symmetric Q/DQ pairs before each convolution, with float biases."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import onnx

from whitener_edge.calibration.precision.layers import Layer, LayerPlan
from whitener_edge.calibration.precision.ranges import Range
from whitener_edge.calibration.precision.rounding import RoundedWeights, half_scale
from whitener_edge.runtime.graphs.builder import GraphBuilder, attributes_of


def suits_tensorrt(plan: LayerPlan, layer: Layer) -> bool:
    """The layer that reads the picture stays in float, since signed INT8 would leave it 7 bits."""
    return layer.node.op_type == "Conv" and layer.input in plan.features


def tensorrt_graph(
    plan: LayerPlan, ranges: Mapping[str, Range], weights: Mapping[str, RoundedWeights]
) -> onnx.ModelProto:
    """The layers that have `weights` are quantised."""
    graph = GraphBuilder("int8", plan.core.graph.initializer)

    @cache
    def quantised(name: str) -> str:
        grid = (half_scale(np.abs(ranges[name]).max() / 127), np.int8(0))
        return graph.add("DequantizeLinear", graph.add("QuantizeLinear", name, *grid), *grid)

    conv_inputs = {plan.layers[name].input for name in weights}
    for node in plan.core.graph.node:
        output = node.output[0]
        if output in weights:
            rounded = weights[output]
            zeros = np.zeros(len(rounded.scales), np.int8)
            kernel = graph.add("DequantizeLinear", rounded.integers, rounded.scales, zeros, axis=0)
            inputs = (quantised(node.input[0]), kernel, rounded.bias)
            graph.add("Conv", *inputs, output=output, **attributes_of(node))
        elif output in plan.sums:
            # A skip connection is in 8 bits already; the other branch stays with its producer.
            terms = (quantised(name) if name in conv_inputs else name for name in node.input)
            graph.add("Add", *terms, output=output)
        else:
            graph.nodes.append(node)
    return graph.model(plan.core.graph.input, plan.core.graph.output)
