"""The graphs meant for TensorRT: it must accept them, and they must give the right picture."""

import numpy as np
import pytest

from whitener_edge import Denoiser
from whitener_edge.metrics import psnr
from whitener_edge.runtime.backends.onnx_runtime import open_session
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.wrapping import FrameFormat, wrap


def wrapped(precision, frames):
    bundle = Bundle("fast")
    return wrap(bundle.core(precision, "tensorrt"), bundle.manifest.size_rule, frames, "tensorrt")


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize(
    "frames",
    [
        FrameFormat(1080, 1920, 3),
        FrameFormat(1080, 1920, 3, deep=True),
        FrameFormat(575, 577, 1, blend=True),
        FrameFormat(3, 5, 1, deep=True, blend=True),
    ],
    ids=str,
)
def test_tensorrt_builds_an_engine(precision, frames):
    trt = pytest.importorskip("tensorrt_rtx", reason="needs the dev extra on x86-64 Linux")
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    assert parser.parse(wrapped(precision, frames).SerializeToString()), parser.get_error(0)
    assert builder.build_serialized_network(network, builder.create_builder_config()).nbytes > 0


@pytest.mark.parametrize(("precision", "at_least"), [("fp32", 70), ("int8", 45)])
def test_the_graph_gives_the_picture_that_the_cpu_gives(phantom, precision, at_least):
    frame = np.ascontiguousarray(phantom.noisy(0)[:235, :317])
    session = open_session(wrapped(precision, FrameFormat(*frame.shape)))
    (result,) = session.run(None, {"frame": frame})
    assert psnr(result, Denoiser(precision="fp32")(frame)) > at_least
