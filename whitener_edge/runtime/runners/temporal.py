"""Running a temporal core after a denoiser that has no weights, to check it by itself."""

import numpy as np
import onnx

from whitener_edge.arrays import Array
from whitener_edge.frames.blocks import BLOCK, BLOCK_VALUES, COLOURS
from whitener_edge.runtime.backends.base import Backend
from whitener_edge.runtime.graphs.builder import CORE_INPUT, CORE_OUTPUT, GraphBuilder
from whitener_edge.runtime.manifest import SizeRule
from whitener_edge.runtime.runners.denoiser import FrameRunner
from whitener_edge.runtime.runners.state import Past

# Each block's mean colour stays, and a quarter of the rest. It is part of the bundle format.
_SMOOTHING = np.eye(BLOCK_VALUES) / 4 + np.tile(np.eye(COLOURS), (BLOCK**2, BLOCK**2)) * 3 / 64


class MergeRunner:
    def __init__(self, core: onnx.ModelProto, rule: SizeRule, backend: Backend) -> None:
        self.backend, self.core = backend, core
        graph = GraphBuilder("smooth")
        graph.add("MatMul", CORE_INPUT, _SMOOTHING.astype(np.float32), output=CORE_OUTPUT)
        ends = ([onnx.ValueInfoProto(name=name)] for name in (CORE_INPUT, CORE_OUTPUT))
        self._runner = FrameRunner(graph.model(*ends), rule, backend, temporal=core)

    def last_result(self, *frames: Array) -> Array:
        return last_result_of(self._runner, *frames)


def last_result_of(runner: FrameRunner, *frames: Array) -> Array:
    """Of a clip of 8-bit frames."""
    past, result = Past(), np.empty_like(frames[0])
    for frame in frames:
        runner.run(frame, result, past=past)
    return result
