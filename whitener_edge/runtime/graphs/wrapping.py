"""Wrapping a core graph for the frames at hand: type, channels, padding, strength and rounding.

The wrapped graph takes `frame` and gives `result`, both (height, width, channels). They are uint8
or uint16. With `byte_pairs`, they are the bytes of uint16. A deep frame comes with its range, as
the scalar inputs `black` and `span`, and may hold values outside it only with `byte_pairs`. With
`blend`, there is a scalar input `strength` too. With a temporal core, the state of `merging.Merge`
goes in and comes out as well.
"""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper

from whitener_edge.arrays import Array
from whitener_edge.frames.blocks import BLOCK
from whitener_edge.runtime.graphs import deep_frames as range_graphs
from whitener_edge.runtime.graphs import temporal as merging
from whitener_edge.runtime.graphs.arithmetic import InBytes
from whitener_edge.runtime.graphs.builder import (
    CORE_INPUT,
    CORE_OUTPUT,
    LARGEST_WEIGHT,
    NEXT,
    ONE_LEVEL,
    GraphBuilder,
    constants_of,
    takes_any_channels,
)
from whitener_edge.runtime.manifest import SizeRule

_MERGE_RULE = SizeRule(block=BLOCK, multiple=merging.MULTIPLE, reach=0)


@dataclass(frozen=True)
class FrameFormat:
    height: int
    width: int
    channels: int  # 1 or 3
    deep: bool = False
    blend: bool = False
    rgb: bool = False  # and not BGR
    # TensorRT has no 16-bit integers, and floats would double the transfer.
    byte_pairs: bool = False
    temporal: bool = False
    # For ONNX Runtime on a CPU, which has operations and weaknesses of its own.
    for_cpu: bool = False


def merge_of(frames: FrameFormat) -> merging.Merge:
    size = _padded_size(_MERGE_RULE, frames)
    as_bytes = frames.for_cpu and not frames.deep
    return merging.Merge(1, *size, frames.channels, as_bytes, rescales=frames.deep)


def wrap(
    core: onnx.ModelProto,
    rule: SizeRule,
    frames: FrameFormat,
    rearrange_bytes: bool,
    temporal: onnx.ModelProto | None = None,
) -> onnx.ModelProto:
    """Bytes move four times as fast as floats, but TensorRT can do nothing to uint8 but cast it."""
    graph = GraphBuilder("wrap", gathers=frames.for_cpu and rule.block > 1)
    shape = (frames.height, frames.width, frames.channels)
    span: str | np.float32 = "span" if frames.deep else np.float32(255)
    as_bytes = rearrange_bytes and not frames.deep

    pixels = "frame" if as_bytes else graph.add("Cast", "frame", to=TensorProto.FLOAT)
    if frames.byte_pairs:
        as_given = graph.add("Reshape", range_graphs.joined_bytes(graph, pixels), shape)
        pixels, is_outlier = range_graphs.without_outliers(graph, as_given, shape)
    if frames.rgb:
        pixels = graph.add("Gather", pixels, [2, 1, 0], axis=2)
    blocks = _to_blocks(graph, pixels, rule, frames)
    if frames.deep:  # on blocks, since ONNX Runtime is very slow where the last axis is 1
        blocks = graph.add("Sub", blocks, "black")
    noisy = InBytes(graph).in_float(blocks, False) if as_bytes else graph.add("Div", blocks, span)

    if frames.channels == 1 and not takes_any_channels(core):
        result = _splice(graph, core, "core", graph.add("MatMul", noisy, _to_colour(rule.block)))
        result = graph.add("MatMul", result, _to_colour(rule.block).T / 3)
    else:
        result = _splice(graph, core, "core", noisy, blocks if as_bytes else None)
    finished = None
    if frames.temporal:
        assert temporal
        given = blocks if merge_of(frames).as_bytes else noisy
        finished, result = _with_past(graph, temporal, rule, frames, result, given)
    result = finished or _finished(graph, result, noisy, span, rule, frames, as_bytes)
    if frames.rgb:
        result = graph.add("Gather", result, [2, 1, 0], axis=2)
    if frames.byte_pairs:
        result = range_graphs.chosen(graph, is_outlier, as_given, result)
        shape = (frames.height, frames.width * frames.channels, 2)
        result = range_graphs.split_bytes(graph, graph.add("Reshape", result, [*shape[:2], 1]))
    element = TensorProto.UINT16 if frames.deep and not frames.byte_pairs else TensorProto.UINT8
    if as_bytes:
        graph.add("Identity", result, output="result")
    else:
        graph.add("Cast", result, to=element, output="result")

    scalars = ["black", "span"] * frames.deep + ["strength"] * frames.blend
    scalars += merging.RESCALING if frames.deep and frames.temporal else ()
    inputs = [helper.make_tensor_value_info("frame", element, shape)]
    inputs += [helper.make_tensor_value_info(name, TensorProto.FLOAT, ()) for name in scalars]
    outputs = [helper.make_tensor_value_info("result", element, shape)]
    for name, form in merge_of(frames).state.items() if frames.temporal else ():
        inputs.append(helper.make_tensor_value_info(name, *form))
        outputs.append(helper.make_tensor_value_info(NEXT + name, *form))
    return graph.model(inputs, outputs)


def _finished(
    graph: GraphBuilder,
    result: str,
    noisy: str,
    span: str | np.float32,
    rule: SizeRule,
    frames: FrameFormat,
    as_bytes: bool,
) -> str:
    """Blended with the frame, rounded, and out of its blocks."""
    if frames.blend or not as_bytes:
        result = graph.add("Clip", result, np.float32(0), np.float32(1))
    if frames.blend:
        change = graph.add("Mul", graph.add("Sub", result, noisy), "strength")
        result = graph.add("Add", noisy, change)
    if as_bytes:
        result = InBytes(graph).held(result, signed=False)
    else:
        result = graph.add("Round", graph.add("Mul", result, span))
    if frames.deep:
        result = graph.add("Add", result, "black")
    return _from_blocks(graph, result, rule, frames)


def _with_past(
    graph: GraphBuilder,
    temporal: onnx.ModelProto,
    rule: SizeRule,
    frames: FrameFormat,
    denoised: str,
    noisy: str,
) -> tuple[str | None, str]:
    """The merged frame if it needs no more work, and its blocks in float."""
    merge = merge_of(frames)
    arithmetic = merge.arithmetic(graph)
    same_blocks = (rule.block, rule.multiple) == (BLOCK, merging.MULTIPLE)

    def regrouped(blocks: str, old: SizeRule, new: SizeRule) -> str:
        if same_blocks:
            return blocks
        return _to_blocks(graph, _from_blocks(graph, blocks, old, frames), new, frames)

    def network(offered: str) -> str:
        given = arithmetic.in_float(offered, signed=False)
        return _splice(graph, temporal, "temporal", given, offered if merge.as_bytes else None)

    single = regrouped(arithmetic.held(denoised, signed=False), rule, _MERGE_RULE)
    merged, taken = merge.add_to(graph, single, regrouped(noisy, rule, _MERGE_RULE), network)
    is_finished = merge.as_bytes and not frames.blend
    finished = _cropped(graph, merged, _MERGE_RULE, frames) if is_finished else None
    clipped = graph.add("Clip", denoised, np.float32(0), np.float32(1))
    return finished, graph.add("Add", clipped, regrouped(taken, _MERGE_RULE, rule))


def _to_colour(block: int) -> Array:
    return np.repeat(np.eye(block**2, dtype=np.float32), 3, axis=1)


def _splice(
    graph: GraphBuilder, core: onnx.ModelProto, name: str, given: str, as_bytes: str | None = None
) -> str:
    """Feed `given` to the core. Nodes that can do so exactly read the same as bytes instead."""
    core = onnx.compose.add_prefix(core, f"{name}/")
    constants = constants_of(core)
    graph.take_constants(core)
    core_input = graph.add("Identity", given, output=f"{name}/{CORE_INPUT}")
    for node in core.graph.node:
        reads_frame = len(node.input) > 1 and node.input[0] == core_input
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
    return f"{name}/{CORE_OUTPUT}"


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
    blocks = graph.regrouped(pixels, (rows, rule.block, columns))
    return graph.add("Reshape", blocks, [1, rows, columns, -1])


def _from_blocks(graph: GraphBuilder, blocks: str, rule: SizeRule, frames: FrameFormat) -> str:
    height, width = _padded_size(rule, frames)
    rows, columns = height // rule.block, width // rule.block
    return _cropped(graph, graph.regrouped(blocks, (rows, columns, rule.block)), rule, frames)


def _cropped(graph: GraphBuilder, pixels: str, rule: SizeRule, frames: FrameFormat) -> str:
    height, width = _padded_size(rule, frames)
    if (height, width) != (frames.height, frames.width):
        pixels = graph.add("Reshape", pixels, [height, -1])
        pixels = graph.add("Slice", pixels, [0, 0], [frames.height, frames.width * frames.channels])
    return graph.add("Reshape", pixels, [frames.height, frames.width, frames.channels])
