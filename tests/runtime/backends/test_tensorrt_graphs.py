"""The graphs meant for TensorRT: it must accept them, and they must give the right picture."""

import pytest
from onnx import TensorProto, shape_inference

from whitener_edge import WhitenerError
from whitener_edge.frames.pixel_layouts import BGR, GREY, RGB, PixelLayout
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.graphs.deep_frames import excess_graph, extent_graph
from whitener_edge.runtime.graphs.frame_format import FrameFormat
from whitener_edge.runtime.graphs.rewriting import with_fp32_scales
from whitener_edge.runtime.graphs.temporal.designs import FINE, LIGHT
from whitener_edge.runtime.graphs.wrapping import wrap


def wrapped(precision, frames):
    bundle = Bundle("fast")
    core = bundle.core(precision, "tensorrt")
    return wrap(
        core,
        bundle.manifest.size_rule,
        frames,
        False,
        Bundle("temporal-large" if frames.temporal == FINE else "temporal").core(
            precision, "tensorrt"
        ),
    )


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize(
    "frames",
    [
        FrameFormat(1080, 1920, RGB, blend=True, temporal=LIGHT),
        FrameFormat(1080, 1920, BGR, "uint16", blend=True, byte_pairs=True),
        FrameFormat(575, 577, GREY, blend=True),
        FrameFormat(3, 5, GREY, "uint16", blend=True, byte_pairs=True, temporal=FINE),
    ],
    ids=lambda form: f"{form.width}x{form.height}-{form.layout.name}-{form.dtype}",
)
def test_tensorrt_builds_an_engine(rtx_build, precision, frames):
    assert len(rtx_build(wrapped(precision, frames))) > 100_000


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("nv12", "uint8"),
        ("i420", "uint16"),
        ("uyvy", "uint8"),
        ("bayer_grbg", "uint16"),
        ("bgra", "float32"),
    ],
)
def test_tensorrt_builds_an_engine_for_a_devices_pixels(rtx_build, name, dtype):
    frames = FrameFormat(1080, 1920, PixelLayout(name), dtype, True, byte_pairs=dtype == "uint16")
    assert len(rtx_build(wrapped("int8", frames))) > 100_000


def test_tensorrt_builds_int8_with_fp32_scales(rtx_build):
    assert rtx_build(with_fp32_scales(wrapped("int8", FrameFormat(64, 64, temporal=LIGHT))))


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_no_convolution_has_weights_that_the_graph_computes(precision):
    graph = wrapped(precision, FrameFormat(32, 32, temporal=LIGHT)).graph
    made_by = {node.output[0]: node.op_type for node in graph.node}
    sources = {
        made_by.get(name)
        for node in graph.node
        if node.op_type == "Conv"
        for name in node.input[1:]
    }
    assert sources <= {None, "DequantizeLinear"}


def test_tensorrt_builds_the_search_for_a_frames_range(rtx_build):
    assert rtx_build(extent_graph((1080, 1920, 3)))
    assert rtx_build(excess_graph((1080, 1920, 4)))


def test_tensorrt_says_why_it_refuses_a_graph(rtx_build):
    with pytest.raises(WhitenerError, match=r"cannot read the model: (?!no reason)"):
        rtx_build(Bundle("fast").core("int8", "cpu"))


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_features_are_in_fp16_and_pixels_in_fp32(precision):
    graph = shape_inference.infer_shapes(wrapped(precision, FrameFormat(32, 32))).graph
    types = {each.name: each.type.tensor_type.elem_type for each in graph.value_info}

    def made(kind):
        return [types[node.output[0]] for node in graph.node if node.op_type == kind]

    assert set(made("Conv")) == {TensorProto.FLOAT16}
    assert sorted(made("MatMul")) == [TensorProto.FLOAT, TensorProto.FLOAT, TensorProto.FLOAT16]


def test_the_cpu_graph_has_only_integer_convolutions():
    kinds = [node.op_type for node in Bundle("fast").core("int8", "cpu").graph.node]
    convolutions = [node.op_type for node in Bundle("fast").core("fp32", "cpu").graph.node].count(
        "Conv"
    )
    assert (kinds.count("QLinearConv"), kinds.count("Conv")) == (convolutions, 0)
