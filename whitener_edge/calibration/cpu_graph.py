"""The INT8 graph for ONNX Runtime on a CPU: uint8 activations, integer convolutions."""

from collections.abc import Mapping

import numpy as np
import onnx

from whitener_edge.calibration.layers import Layer, Plan, attributes_of
from whitener_edge.calibration.rounding import RoundedWeights
from whitener_edge.runtime.graph_builder import CORE_INPUT, GraphBuilder


def cpu_graph(
    plan: Plan, ranges: Mapping[str, tuple[float, float]], weights: Mapping[str, RoundedWeights]
) -> onnx.ModelProto:
    graph = GraphBuilder("int8", plan.core.graph.initializer)
    grids = {name: _grid(*span) for name, span in ranges.items()}
    integers = {CORE_INPUT: graph.add("QuantizeLinear", CORE_INPUT, *grids[CORE_INPUT])}
    channels: dict[str, int] = {}
    absorbed = [layer.follower for layer in plan.layers.values()]

    shuffles = {
        node.input[0]: attributes_of(node)["blocksize"]
        for node in plan.core.graph.node
        if node.op_type == "DepthToSpace" and attributes_of(node).get("mode") == b"CRD"
    }

    def publish(name: str, tensor: str) -> None:
        """Keep an 8-bit result, and offer it in float too. Unused offers are dropped."""
        integers[name] = tensor
        graph.add("DequantizeLinear", tensor, *grids[name], output=name)

    def add_layer(layer: Layer, rounded: RoundedWeights) -> None:
        source = (integers[layer.input], *grids[layer.input])
        if layer.node.op_type == "MatMul":
            product = graph.integer_product(
                *source, rounded.integers.T, rounded.scales, rounded.bias
            )
            graph.add("Identity", product, output=layer.output)
            return
        if layer.output in shuffles:
            rounded = _in_dcr_order(rounded, shuffles[layer.output])
        bias = np.rint(rounded.bias / (rounded.scales * source[1])).astype(np.int32)
        kernel = (rounded.integers, rounded.scales, np.zeros(len(bias), np.int8))
        # The ends of the output's range do the activation's work.
        inputs = (*source, *kernel, *grids[layer.output], bias)
        publish(layer.output, graph.add("QLinearConv", *inputs, **attributes_of(layer.node)))
        channels[layer.output] = len(bias)

    for node in plan.core.graph.node:
        first, output = node.input[0], node.output[0]
        if output in plan.layers:
            add_layer(plan.layers[output], weights[output])
        elif node in absorbed:
            continue
        elif output in plan.sums:
            total = graph.add("Add", *node.input)
            publish(output, graph.add("QuantizeLinear", total, *grids[output]))
        elif output not in plan.range_source:
            graph.nodes.append(node)
        elif node.op_type == "DepthToSpace":
            factor = attributes_of(node)["blocksize"]
            publish(output, _depth_to_space(graph, integers[first], channels[first], factor))
        else:
            publish(output, graph.add(node.op_type, integers[first], **attributes_of(node)))
    return graph.model(plan.core.graph.input, plan.core.graph.output)


def _grid(low: float, high: float) -> tuple[np.float32, np.uint8]:
    scale = (high - low) / 255
    return np.float32(scale), np.uint8(round(-low / scale))


def _in_dcr_order(rounded: RoundedWeights, factor: int) -> RoundedWeights:
    """Reorder the outputs of a layer that feeds torch's pixel shuffle, position first."""
    order = np.arange(len(rounded.bias)).reshape(-1, factor**2).T.ravel()
    return RoundedWeights(rounded.integers[order], rounded.scales[order], rounded.bias[order])


def _depth_to_space(graph: GraphBuilder, tensor: str, channels: int, factor: int) -> str:
    """DepthToSpace in DCR order, done channels-last.

    ONNX Runtime runs integer convolutions channels-last and has no such DepthToSpace. Written this
    way, the outer transposes cancel against its own, and one quick copy is left.
    """
    tensor = graph.add("Squeeze", graph.add("Transpose", tensor, perm=[0, 2, 3, 1]), [0])
    tensor = graph.add("Reshape", tensor, [0, 0, factor, channels // factor])
    tensor = graph.add("Flatten", graph.add("Transpose", tensor, perm=[0, 2, 1, 3]), axis=2)
    tensor = graph.add("Reshape", tensor, [0, -1, channels // factor**2])
    return graph.add("Transpose", graph.add("Unsqueeze", tensor, [0]), perm=[0, 3, 1, 2])
