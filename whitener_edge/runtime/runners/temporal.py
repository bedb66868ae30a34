"""Running a temporal model alone, for its self-check. A fixed filter stands in for the denoiser."""

import numpy as np
import onnx

from whitener_edge.arrays import Array
from whitener_edge.frames.blocks import BLOCK, BLOCK_VALUES, COLOURS
from whitener_edge.runtime.backends.base import Backend
from whitener_edge.runtime.graphs.builder import CORE_INPUT, CORE_OUTPUT, GraphBuilder
from whitener_edge.runtime.manifest import SizeRule
from whitener_edge.runtime.runners import self_check
from whitener_edge.runtime.runners.denoiser import DenoiserRunner

# This filter keeps each block's mean colour and a quarter of its detail. It is part of the bundle
# format.
_SMOOTHING = np.eye(BLOCK_VALUES) / 4 + np.tile(np.eye(COLOURS), (BLOCK**2, BLOCK**2)) * 3 / 64


class TemporalRunner:
    def __init__(self, core: onnx.ModelProto, rule: SizeRule, backend: Backend) -> None:
        self.backend, self.core = backend, core
        graph = GraphBuilder("smooth")
        graph.add("MatMul", CORE_INPUT, _SMOOTHING.astype(np.float32), output=CORE_OUTPUT)
        ends = ([onnx.ValueInfoProto(name=name)] for name in (CORE_INPUT, CORE_OUTPUT))
        self._runner = DenoiserRunner(graph.model(*ends), rule, backend, temporal=core)

    def self_check_result(self) -> Array:
        result = self._runner.last_result(self_check.picture(), self_check.picture(1))
        return self_check.stored_part(result)
