"""Wrapping a core graph for real frames: their type, layout, padding, controls and rounding.

The wrapped graph takes `frame` and gives `result`, both shaped as the SDK's frames are.
`FrameFormat` lists the further inputs that each feature adds.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper

from whitener_edge.frames.blocks import grey_to_colour
from whitener_edge.runtime.graphs import deep_frames
from whitener_edge.runtime.graphs.builder import NEXT, GraphBuilder, takes_any_channels
from whitener_edge.runtime.graphs.frame_format import COMMON_RULE, CONTROLS, FrameFormat
from whitener_edge.runtime.graphs.grey_core import grey_core
from whitener_edge.runtime.graphs.pixels.bayer import BayerPixels
from whitener_edge.runtime.graphs.pixels.packing import repacked
from whitener_edge.runtime.graphs.pixels.stored import StoredPixels, control
from whitener_edge.runtime.graphs.splicing import Picture, splice
from whitener_edge.runtime.graphs.temporal.merge import RESCALING
from whitener_edge.runtime.graphs.tensor import GraphTensor
from whitener_edge.runtime.manifest import SizeRule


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
    is_bayer = bool(form.layout.bayer_order)
    stays_uint8 = rearranges_bytes and not form.deep and not is_bayer

    frame = GraphTensor(graph, "frame")
    values = frame if stays_uint8 else frame.apply("Cast", to=TensorProto.FLOAT)
    if form.is_scaled_at_once:
        values = deep_frames.in_one_pass("DequantizeLinear", frame)
    if form.byte_pairs:
        by_colour = form.layout.shape_by_colour(form.shape)
        values = original = deep_frames.joined_bytes(values).reshape(*by_colour)
    if form.keeps_outliers:
        values, is_outlier = deep_frames.without_outliers(original, by_colour)

    pixels = (BayerPixels if is_bayer else StoredPixels)(values, form, rule, stays_uint8)
    denoised = _denoised(core, rule, form, pixels.noisy)
    if form.temporal:
        assert temporal
        denoised = _with_earlier_frames(temporal, rule, form, denoised.floats, pixels.noisy)
    result = pixels.finished(denoised)

    if form.keeps_outliers:
        result = deep_frames.where(is_outlier, original, result.reshape(*by_colour))
    if form.byte_pairs:
        result = deep_frames.split_bytes(result.reshape(*form.tensor_shape[:2], 1))
    element = helper.np_dtype_to_tensor_dtype(np.dtype("uint8" if form.byte_pairs else form.dtype))
    if stays_uint8:
        result.named("result")
    elif form.is_scaled_at_once:
        deep_frames.in_one_pass("QuantizeLinear", result).named("result")
    else:
        result.apply("Cast", to=element, output="result")
    return graph.model(*_inputs_and_outputs(form, element))


def _inputs_and_outputs(
    form: FrameFormat, element: int
) -> tuple[list[onnx.ValueInfoProto], list[onnx.ValueInfoProto]]:
    tensor = helper.make_tensor_value_info
    scalars = ["black", "span", *RESCALING * bool(form.temporal)] * form.deep
    inputs = [tensor("frame", element, form.tensor_shape)]
    inputs += [tensor(name, TensorProto.FLOAT, ()) for name in scalars]
    inputs += [tensor("controls", TensorProto.FLOAT, (len(CONTROLS),))] * form.blend
    outputs = [tensor("result", element, form.tensor_shape)]
    for name, type_and_shape in form.temporal_graph.state.items() if form.temporal else ():
        inputs.append(tensor(name, *type_and_shape))
        outputs.append(tensor(NEXT + name, *type_and_shape))
    return inputs, outputs


def _denoised(core: onnx.ModelProto, rule: SizeRule, form: FrameFormat, noisy: Picture) -> Picture:
    if form.model_channels == 1 and not takes_any_channels(core):
        if for_grey := grey_core(core):
            return Picture(splice(for_grey, "core", noisy))
        to_colour = grey_to_colour(rule.block)
        return Picture(splice(core, "core", Picture(noisy.floats @ to_colour)) @ (to_colour.T / 3))
    return Picture(splice(core, "core", noisy))


def _with_earlier_frames(
    core: onnx.ModelProto, rule: SizeRule, form: FrameFormat, denoised: GraphTensor, noisy: Picture
) -> Picture:
    temporal = form.temporal_graph
    arithmetic = temporal.arithmetic

    def network(candidates: GraphTensor) -> GraphTensor:
        given = arithmetic.to_float(candidates, signed=False)
        return splice(core, "temporal", Picture(given, candidates if temporal.in_uint8 else None))

    single, given = (
        repacked(blocks, form, rule, COMMON_RULE)
        for blocks in (
            arithmetic.from_float(denoised, signed=False),
            noisy.uint8 if temporal.in_uint8 and noisy.uint8 else noisy.floats,
        )
    )
    merged, pixels, correction = temporal.merged(single, given, network)
    correction = repacked(correction, form, COMMON_RULE, rule)
    if form.blend:  # the state keeps the whole merge, so that a change has its effect at once
        correction *= control(correction, "temporal_strength")
    floats, merged = denoised.clip(0.0, 1.0) + correction, repacked(merged, form, COMMON_RULE, rule)
    if temporal.in_uint8:
        return Picture(floats, merged, pixels)
    return Picture(floats) if form.blend else Picture(merged, pixels=pixels)
