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

_PERCENTILES = (100, 97, 90, 75, 55, 35)
_FIRST_GUESS = 90
_NEGLIGIBLE_ERROR = 3e-6  # about 55 dB


@dataclass(frozen=True)
class Quantised:
    graphs: dict[Target, onnx.ModelProto]
    psnr_against_fp32: float  # of the CPU graph: the mean over the examples


def quantise(core: onnx.ModelProto, examples: Sequence[Array]) -> Quantised:
    """Calibrate on `examples`, keeping the ranges that come closest to the FP32 result."""
    plan = Plan(core)
    statistics = Statistics(plan, examples)
    weights = {
        name: round_weights(layer, statistics.moments[name]) for name, layer in plan.layers.items()
    }
    references = _outputs(core, examples)

    def psnr(percentiles: dict[str, float]) -> float:
        outputs = _outputs(cpu_graph(plan, statistics.ranges(percentiles), weights), examples)
        errors = [np.mean((a - b) ** 2) for a, b in zip(outputs, references, strict=True)]
        return float(-10 * np.mean(np.log10(np.add(errors, _NEGLIGIBLE_ERROR))))

    # Some tensors need their extremes and others need fine steps, so each is tried by itself.
    searched = dict.fromkeys(name for name in plan.range_source.values() if name not in plan.bounds)
    chosen: dict[str, float] = dict.fromkeys(searched, _FIRST_GUESS)
    for name in searched:
        chosen = max((chosen | {name: percentile} for percentile in _PERCENTILES), key=psnr)
    ranges, score = statistics.ranges(chosen), psnr(chosen)
    return Quantised(
        {
            "cpu": cpu_graph(plan, ranges, weights),
            "tensorrt": tensorrt_graph(plan, ranges, weights),
        },
        score,
    )


def _outputs(model: onnx.ModelProto, examples: Sequence[Array]) -> list[Array]:
    session = open_session(model)
    return [session.run(None, {CORE_INPUT: example})[0] for example in examples]
