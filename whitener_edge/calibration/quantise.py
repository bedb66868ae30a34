"""One calibration, and the INT8 graphs that come from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from whitener_edge.arrays import Array
from whitener_edge.calibration.cpu_graph import cpu_graph
from whitener_edge.calibration.layers import Plan
from whitener_edge.calibration.rounding import round_weights
from whitener_edge.calibration.statistics import Statistics
from whitener_edge.calibration.tensorrt_graph import tensorrt_graph
from whitener_edge.runtime.backends.onnx_runtime import open_session
from whitener_edge.runtime.graph_builder import CORE_INPUT
from whitener_edge.runtime.manifest import Target

_PERCENTILES = (100, 99, 97, 94, 90, 80)


@dataclass(frozen=True)
class Quantised:
    graphs: dict[Target, onnx.ModelProto]
    percentile: float
    psnr_against_fp32: float  # of the CPU graph, on the examples


def quantise(core: onnx.ModelProto, examples: Sequence[Array]) -> Quantised:
    """Calibrate on `examples`, keeping the ranges that come closest to the FP32 result."""
    plan = Plan(core)
    statistics = Statistics(plan, examples)
    weights = {
        name: round_weights(layer, statistics.moments[name]) for name, layer in plan.layers.items()
    }
    references = _outputs(core, examples)

    def psnr(percentile: float) -> float:
        outputs = _outputs(cpu_graph(plan, statistics.ranges(percentile), weights), examples)
        errors = [np.mean((a - b) ** 2) for a, b in zip(outputs, references, strict=True)]
        return float(-10 * np.log10(np.mean(errors) + 1e-12))

    score, percentile = max((psnr(percentile), percentile) for percentile in _PERCENTILES)
    ranges = statistics.ranges(percentile)
    return Quantised(
        {
            "cpu": cpu_graph(plan, ranges, weights),
            "tensorrt": tensorrt_graph(plan, ranges, weights),
        },
        percentile,
        score,
    )


def _outputs(model: onnx.ModelProto, examples: Sequence[Array]) -> list[Array]:
    session = open_session(model)
    return [session.run(None, {CORE_INPUT: example})[0] for example in examples]
