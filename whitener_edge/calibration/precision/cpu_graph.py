"""The INT8 graph for ONNX Runtime on a CPU: uint8 activations, integer convolutions."""

from collections.abc import Mapping

import numpy as np
import onnx

from whitener_edge.calibration.precision.layers import Layer, LayerPlan
from whitener_edge.calibration.precision.ranges import Range
from whitener_edge.calibration.precision.rounding import RoundedWeights
from whitener_edge.runtime.graphs.builder import (
    CORE_INPUT,
    GraphBuilder,
    attributes_of,
    takes_any_channels,
)


def cpu_graph(
    plan: LayerPlan, ranges: Mapping[str, Range], weights: Mapping[str, RoundedWeights]
) -> onnx.ModelProto:
    """The layers that have `weights` are quantised."""
    graph = GraphBuilder("int8", plan.core.graph.initializer)
    grids = {name: _grid(*span) for name, span in ranges.items()}
    integers = {CORE_INPUT: graph.add("QuantizeLinear", CORE_INPUT, *grids[CORE_INPUT])}
    shuffled: dict[str, int] = {}  # layer outputs that are in DCR order, and their channels
    followers = (plan.layers[name].follower for name in weights)
    absorbed = {follower.output[0] for follower in followers if follower}

    def publish(name: str, tensor: str) -> None:
        """Record an 8-bit result, and add a float copy. Unused copies are removed later."""
        integers[name] = tensor
        graph.add("DequantizeLinear", tensor, *grids[name], output=name)

    def add_layer(layer: Layer, rounded: RoundedWeights) -> None:
        grid = grids[layer.input]
        source = integers.get(layer.input) or graph.add("QuantizeLinear", layer.input, *grid)
        if layer.node.op_type == "MatMul":
            product = graph.integer_product(
                source, *grid, rounded.integers.T, rounded.scales, rounded.bias
            )
            graph.add("Identity", product, output=layer.output)
            return
        if factor := _shuffle_after(plan, layer):
            rounded = _in_dcr_order(rounded, factor)
            shuffled[layer.output] = len(rounded.bias)
        bias = np.rint(rounded.bias / (rounded.scales * grid[0])).clip(-2e9, 2e9).astype(np.int32)
        kernel = (rounded.integers, rounded.scales, np.zeros(len(bias), np.int8))
        # Saturation at the ends of the output's range replaces the activation.
        inputs = (source, *grid, *kernel, *grids[layer.output], bias)
        publish(layer.output, graph.add("QLinearConv", *inputs, **attributes_of(layer.node)))

    def add_move(node: onnx.NodeProto) -> None:
        first, output, attributes = node.input[0], node.output[0], attributes_of(node)
        if first in shuffled:
            moved = _depth_to_space(
                graph, integers[first], shuffled[first], attributes["blocksize"]
            )
        else:
            data = [integers[name] for name in plan.moved_inputs(node)]
            moved = graph.add(node.op_type, *data, *node.input[len(data) :], **attributes)
        if output in plan.features:
            publish(output, moved)
        else:  # the picture itself: float nodes read it at full precision
            integers[output] = moved
            graph.nodes.append(node)

    for node in plan.core.graph.node:
        output = node.output[0]
        if output in weights:
            add_layer(plan.layers[output], weights[output])
        elif output in plan.sums and all(name in integers for name in node.input):
            total = graph.add("Add", *node.input)
            publish(output, graph.add("QuantizeLinear", total, *grids[output]))
        elif output in plan.moves and all(name in integers for name in plan.moved_inputs(node)):
            add_move(node)
        elif output not in absorbed:
            graph.nodes.append(node)
    return graph.model(plan.core.graph.input, plan.core.graph.output)


def _shuffle_after(plan: LayerPlan, layer: Layer) -> int | None:
    """The factor of the pixel shuffle that alone reads the layer's output, if there is one."""
    readers = plan.readers[layer.output]
    if len(readers) != 1 or readers[0].op_type != "DepthToSpace" or layer.groups > 1:
        return None
    attributes = attributes_of(readers[0])
    # A core that takes any channels runs them as a batch, which `_depth_to_space` cannot hold.
    fits = attributes.get("mode") == b"CRD" and not takes_any_channels(plan.core)
    return int(attributes["blocksize"]) if fits else None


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
