"""The graphs meant for TensorRT: it must accept them, and they must give the right picture."""

import pytest
from onnx import TensorProto, shape_inference

from whitener_edge import WhitenerError
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.graphs.deep_frames import extent_graph
from whitener_edge.runtime.graphs.wrapping import FrameFormat, wrap


def wrapped(precision, frames):
    bundle = Bundle("fast")
    core = bundle.core(precision, "tensorrt")
    return wrap(
        core,
        bundle.manifest.size_rule,
        frames,
        False,
        Bundle("temporal").core(precision, "tensorrt"),
    )


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize(
    "frames",
    [
        FrameFormat(1080, 1920, 3, blend=True, rgb=True, temporal=True),
        FrameFormat(1080, 1920, 3, deep=True, blend=True, byte_pairs=True),
        FrameFormat(575, 577, 1, blend=True),
        FrameFormat(3, 5, 1, deep=True, blend=True, byte_pairs=True, temporal=True),
    ],
    ids=str,
)
def test_tensorrt_builds_an_engine(rtx_build, precision, frames):
    assert len(rtx_build(wrapped(precision, frames))) > 100_000


def test_tensorrt_builds_the_search_for_a_frames_range(rtx_build):
    assert rtx_build(extent_graph((1080, 1920, 3)))


def test_tensorrt_says_why_it_refuses_a_graph(rtx_build):
    with pytest.raises(WhitenerError, match=r"cannot read the model: (?!no reason)"):
        rtx_build(Bundle("fast").core("int8", "cpu"))


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_features_are_in_fp16_and_pixels_in_fp32(precision):
    graph = shape_inference.infer_shapes(wrapped(precision, FrameFormat(32, 32, 3))).graph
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
