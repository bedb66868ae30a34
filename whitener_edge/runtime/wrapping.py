"""Wrapping a core graph for the frames at hand: type, channels, padding, strength and rounding.

The wrapped graph takes `frame` and gives `result`, both (height, width, channels). They are uint8,
or for deep frames FP32 holding whole numbers up to the scalar input `white`. With `blend`, there is
a scalar input `strength` too.
"""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper

from whitener_edge.runtime.graph_builder import (
    CORE_INPUT,
    CORE_OUTPUT,
    LARGEST_WEIGHT,
    ONE_LEVEL,
    GraphBuilder,
    constants_of,
)
from whitener_edge.runtime.manifest import SizeRule, Target


@dataclass(frozen=True)
class FrameFormat:
    height: int
    width: int
    channels: int  # 1, or 3 for BGR
    deep: bool = False
    blend: bool = False


def wrap(
    core: onnx.ModelProto, rule: SizeRule, frames: FrameFormat, target: Target
) -> onnx.ModelProto:
    graph = GraphBuilder("wrap", core.graph.initializer)
    white = "white" if frames.deep else np.float32(255)
    # A CPU moves bytes four times as fast as floats. TensorRT can do nothing to uint8 but cast it.
    as_bytes = target == "cpu" and not frames.deep

    pixels = (
        "frame" if frames.deep or as_bytes else graph.add("Cast", "frame", to=TensorProto.FLOAT)
    )
    blocks = _to_blocks(graph, pixels, rule, frames)
    if as_bytes:
        noisy = graph.add("DequantizeLinear", blocks, ONE_LEVEL, np.uint8(0))
    else:
        noisy = graph.add("Div", blocks, white)

    if frames.channels == 1:
        to_colour = np.repeat(np.eye(rule.block**2, dtype=np.float32), 3, axis=1)
        _splice(graph, core, graph.add("MatMul", noisy, to_colour), as_bytes=None)
        result = graph.add("MatMul", CORE_OUTPUT, to_colour.T / 3)
    else:
        _splice(graph, core, noisy, as_bytes=blocks if as_bytes else None)
        result = CORE_OUTPUT
    if frames.blend:
        change = graph.add("Mul", graph.add("Sub", result, noisy), "strength")
        result = graph.add("Add", noisy, change)

    if as_bytes:
        result = graph.add("QuantizeLinear", result, ONE_LEVEL, np.uint8(0))
    else:
        clipped = graph.add("Clip", result, np.float32(0), np.float32(1))
        result = graph.add("Round", graph.add("Mul", clipped, white))
    result = _from_blocks(graph, result, rule, frames)
    element = TensorProto.FLOAT if frames.deep else TensorProto.UINT8
    graph.add("Cast", result, to=element, output="result")

    shape = (frames.height, frames.width, frames.channels)
    scalars = ["white"] * frames.deep + ["strength"] * frames.blend
    inputs = [helper.make_tensor_value_info("frame", element, shape)]
    inputs += [helper.make_tensor_value_info(name, TensorProto.FLOAT, ()) for name in scalars]
    return graph.model(inputs, [helper.make_tensor_value_info("result", element, shape)])


def _splice(graph: GraphBuilder, core: onnx.ModelProto, noisy: str, as_bytes: str | None) -> None:
    """Feed `noisy` to the core. Nodes that can do so exactly read the frame's bytes instead."""
    constants = constants_of(core)
    graph.add("Identity", noisy, output=CORE_INPUT)
    for node in core.graph.node:
        reads_frame = len(node.input) > 1 and node.input[0] == CORE_INPUT
        operand = constants.get(node.input[1]) if reads_frame else None
        if as_bytes is None or operand is None:
            graph.nodes.append(node)
        elif node.op_type == "QuantizeLinear" and operand == ONE_LEVEL:
            graph.add("Identity", as_bytes, output=node.output[0])
        elif node.op_type == "MatMul" and np.isin(np.abs(operand), range(LARGEST_WEIGHT + 1)).all():
            weights = operand.astype(np.int8)
            product = graph.integer_product(
                as_bytes, ONE_LEVEL, np.uint8(0), weights, np.float32(1)
            )
            graph.add("Identity", product, output=node.output[0])
        else:
            graph.nodes.append(node)


def _padded_size(rule: SizeRule, frames: FrameFormat) -> tuple[int, int]:
    return (
        frames.height + -frames.height % rule.multiple,
        frames.width + -frames.width % rule.multiple,
    )


def _to_blocks(graph: GraphBuilder, pixels: str, rule: SizeRule, frames: FrameFormat) -> str:
    height, width = _padded_size(rule, frames)
    below, beside = height - frames.height, width - frames.width
    if below or beside:
        # A mirror keeps the noise looking like noise; a repeated edge turns it into streaks.
        mode = "reflect" if below < frames.height and beside < frames.width else "edge"
        pixels = graph.add("Pad", pixels, [0, 0, 0, below, beside, 0], mode=mode)
    rows, columns = height // rule.block, width // rule.block
    pixels = graph.add("Reshape", pixels, [rows, rule.block, columns, -1])
    blocks = graph.add("Transpose", pixels, perm=[0, 2, 1, 3])
    return graph.add("Reshape", blocks, [1, rows, columns, -1])


def _from_blocks(graph: GraphBuilder, blocks: str, rule: SizeRule, frames: FrameFormat) -> str:
    height, width = _padded_size(rule, frames)
    rows, columns = height // rule.block, width // rule.block
    blocks = graph.add("Reshape", blocks, [rows, columns, rule.block, -1])
    pixels = graph.add("Transpose", blocks, perm=[0, 2, 1, 3])
    if (height, width) != (frames.height, frames.width):
        pixels = graph.add("Reshape", pixels, [height, -1])
        pixels = graph.add("Slice", pixels, [0, 0], [frames.height, frames.width * frames.channels])
    return graph.add("Reshape", pixels, [frames.height, frames.width, frames.channels])
