"""Wrapping a core graph for real frames: their type, channels, padding, strength and rounding.

The wrapped graph takes `frame` and gives `result`. Both are (height, width, channels), in uint8 or
uint16. `FrameFormat` lists the further inputs that each feature adds.
"""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper

from whitener_edge.frames.blocks import BLOCK
from whitener_edge.runtime.graphs import deep_frames
from whitener_edge.runtime.graphs.arithmetic import IN_UINT8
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
from whitener_edge.runtime.graphs.temporal import MULTIPLE, RESCALING, TemporalGraph
from whitener_edge.runtime.graphs.tensor import GraphTensor
from whitener_edge.runtime.manifest import SizeRule

_TEMPORAL_RULE = SizeRule(block=BLOCK, multiple=MULTIPLE, reach=0)


@dataclass(frozen=True)
class FrameFormat:
    """What a wrapped graph is built for."""

    height: int
    width: int
    channels: int  # 1 or 3
    deep: bool = False  # uint16; adds the scalar inputs `black` and `span`
    blend: bool = False  # adds the scalar input `strength`
    rgb: bool = False  # the colours are RGB, not BGR
    # A deep frame is passed as pairs of bytes, since TensorRT has no uint16 and floats would double
    # the transfer. Only such a graph accepts values outside the frame's range.
    byte_pairs: bool = False
    temporal: bool = False  # adds the state of `TemporalGraph` as inputs and outputs
    # Use the operations that are fastest in ONNX Runtime on a CPU.
    for_cpu: bool = False


def temporal_graph_for(form: FrameFormat) -> TemporalGraph:
    in_uint8 = form.for_cpu and not form.deep
    return TemporalGraph(
        1, *_padded_size(_TEMPORAL_RULE, form), form.channels, in_uint8, rescales=form.deep
    )


def wrap(
    core: onnx.ModelProto,
    rule: SizeRule,
    form: FrameFormat,
    rearranges_bytes: bool,
    temporal: onnx.ModelProto | None = None,
) -> onnx.ModelProto:
    """Build the graph that takes frames of this format.

    With `rearranges_bytes`, an 8-bit frame is padded and cut into blocks as uint8. That is four
    times as fast as in float, but TensorRT cannot do it.
    """
    graph = GraphBuilder("wrap", gathers=form.for_cpu and rule.block > 1)
    shape = (form.height, form.width, form.channels)
    frame, black = GraphTensor(graph, "frame"), GraphTensor(graph, "black")
    span = GraphTensor(graph, "span") if form.deep else 255.0
    stays_uint8 = rearranges_bytes and not form.deep

    pixels = frame if stays_uint8 else frame.apply("Cast", to=TensorProto.FLOAT)
    if form.byte_pairs:
        original = deep_frames.joined_bytes(pixels).reshape(*shape)
        pixels, is_outlier = deep_frames.without_outliers(original, shape)
    if form.rgb:
        pixels = pixels.take([2, 1, 0], axis=2)
    blocks = _to_blocks(pixels, rule, form)
    if form.deep:
        blocks -= black  # not on pixels: ONNX Runtime is very slow if the last axis has length 1
    noisy = IN_UINT8.to_float(blocks, False) if stays_uint8 else blocks / span

    if form.channels == 1 and not takes_any_channels(core):
        to_colour = np.repeat(np.eye(rule.block**2, dtype=np.float32), 3, axis=1)
        result = _splice(core, "core", noisy @ to_colour) @ (to_colour.T / 3)
    else:
        result = _splice(core, "core", noisy, blocks if stays_uint8 else None)

    finished = None
    if form.temporal:
        assert temporal
        given = blocks if temporal_graph_for(form).in_uint8 else noisy
        finished, result = _with_earlier_frames(temporal, rule, form, result, given)

    if finished is None:
        if form.blend or not stays_uint8:
            result = result.clip(0.0, 1.0)
        if form.blend:
            result = noisy + (result - noisy) * GraphTensor(graph, "strength")
        result = (
            IN_UINT8.from_float(result, signed=False)
            if stays_uint8
            else (result * span).apply("Round")
        )
        finished = _from_blocks(result + black if form.deep else result, rule, form)
    result = finished.take([2, 1, 0], axis=2) if form.rgb else finished
    if form.byte_pairs:
        shape = (form.height, form.width * form.channels, 2)
        result = deep_frames.split_bytes(
            deep_frames.where(is_outlier, original, result).reshape(*shape[:2], 1)
        )
    element = TensorProto.UINT16 if form.deep and not form.byte_pairs else TensorProto.UINT8
    if stays_uint8:
        result.named("result")
    else:
        result.apply("Cast", to=element, output="result")
    return graph.model(*_inputs_and_outputs(form, element, shape))


def _inputs_and_outputs(
    form: FrameFormat, element: int, shape: tuple[int, ...]
) -> tuple[list[onnx.ValueInfoProto], list[onnx.ValueInfoProto]]:
    scalars = ["black", "span"] * form.deep + ["strength"] * form.blend
    scalars += RESCALING if form.deep and form.temporal else ()
    inputs = [helper.make_tensor_value_info("frame", element, shape)]
    inputs += [helper.make_tensor_value_info(name, TensorProto.FLOAT, ()) for name in scalars]
    outputs = [helper.make_tensor_value_info("result", element, shape)]
    for name, type_and_shape in temporal_graph_for(form).state.items() if form.temporal else ():
        inputs.append(helper.make_tensor_value_info(name, *type_and_shape))
        outputs.append(helper.make_tensor_value_info(NEXT + name, *type_and_shape))
    return inputs, outputs


def _with_earlier_frames(
    core: onnx.ModelProto,
    rule: SizeRule,
    form: FrameFormat,
    denoised: GraphTensor,
    noisy: GraphTensor,
) -> tuple[GraphTensor | None, GraphTensor]:
    """Return the merged frame if it needs no more work, and the merged blocks in float."""
    temporal = temporal_graph_for(form)
    arithmetic = temporal.arithmetic

    def regrouped(blocks: GraphTensor, old: SizeRule, new: SizeRule) -> GraphTensor:
        if (old.block, old.multiple) == (new.block, new.multiple):
            return blocks
        return _to_blocks(_from_blocks(blocks, old, form), new, form)

    def network(candidates: GraphTensor) -> GraphTensor:
        given = arithmetic.to_float(candidates, signed=False)
        return _splice(core, "temporal", given, candidates if temporal.in_uint8 else None)

    single = regrouped(arithmetic.from_float(denoised, signed=False), rule, _TEMPORAL_RULE)
    merged, correction = temporal.merged(single, regrouped(noisy, rule, _TEMPORAL_RULE), network)
    is_finished = temporal.in_uint8 and not form.blend
    finished = _cropped(merged, _TEMPORAL_RULE, form) if is_finished else None
    return finished, denoised.clip(0.0, 1.0) + regrouped(correction, _TEMPORAL_RULE, rule)


def _splice(
    core: onnx.ModelProto, name: str, given: GraphTensor, given_uint8: GraphTensor | None = None
) -> GraphTensor:
    """Copy the core's nodes into the graph, with `given` as their input, and return their output.

    A node reads `given_uint8` instead, if that gives exactly the same result.
    """
    core, graph = onnx.compose.add_prefix(core, f"{name}/"), given.graph
    constants = constants_of(core)
    graph.take_constants(core)
    core_input = given.named(f"{name}/{CORE_INPUT}").name
    for node in core.graph.node:
        reads_frame = len(node.input) > 1 and node.input[0] == core_input
        operand = constants.get(node.input[1]) if reads_frame else None
        if given_uint8 is None or operand is None:
            graph.nodes.append(node)
        elif node.op_type == "QuantizeLinear" and operand == ONE_LEVEL:
            given_uint8.named(node.output[0])
        elif node.op_type == "MatMul" and np.isin(np.abs(operand), range(LARGEST_WEIGHT + 1)).all():
            product = graph.integer_product(
                given_uint8.name, ONE_LEVEL, np.uint8(0), operand.astype(np.int8), np.float32(1)
            )
            graph.add("Identity", product, output=node.output[0])
        else:
            graph.nodes.append(node)
    return given.sibling(f"{name}/{CORE_OUTPUT}")


def _padded_size(rule: SizeRule, form: FrameFormat) -> tuple[int, int]:
    return form.height + -form.height % rule.multiple, form.width + -form.width % rule.multiple


def _to_blocks(pixels: GraphTensor, rule: SizeRule, form: FrameFormat) -> GraphTensor:
    height, width = _padded_size(rule, form)
    below, beside = height - form.height, width - form.width
    if below or beside:
        # Mirrored noise still looks like noise. A repeated edge would turn it into streaks.
        mode = "reflect" if below < form.height and beside < form.width else "edge"
        pixels = pixels.apply("Pad", [0, 0, 0, below, beside, 0], mode=mode)
    rows, columns = height // rule.block, width // rule.block
    return pixels.regrouped((rows, rule.block, columns)).reshape(1, rows, columns, -1)


def _from_blocks(blocks: GraphTensor, rule: SizeRule, form: FrameFormat) -> GraphTensor:
    height, width = _padded_size(rule, form)
    return _cropped(
        blocks.regrouped((height // rule.block, width // rule.block, rule.block)), rule, form
    )


def _cropped(pixels: GraphTensor, rule: SizeRule, form: FrameFormat) -> GraphTensor:
    height, width = _padded_size(rule, form)
    if (height, width) != (form.height, form.width):
        ends = [form.height, form.width * form.channels]
        pixels = pixels.reshape(height, -1).apply("Slice", [0, 0], ends)
    return pixels.reshape(form.height, form.width, form.channels)
