"""A scorer's gate: an FP16 or INT8 graph must rank pictures as FP32 does."""

from collections.abc import Sequence

import numpy as np
import onnx

from whitener_edge.arrays import Array
from whitener_edge.calibration.examples import core_inputs
from whitener_edge.calibration.gates.base import Gate
from whitener_edge.metrics import rank_correlation
from whitener_edge.runtime.backends.onnx_runtime import OnnxRuntime
from whitener_edge.runtime.manifest import GateRow, SizeRule, Target
from whitener_edge.runtime.runners.scorer import ScorerRunner, pooled_score
from whitener_edge.synthesis.smoothing import smoothed

_RANK_ACROSS, _RANK_WITHIN, _MEAN_SHIFT = 0.985, 0.95, 0.1
_MOST_CROPS = 64


def versions_of(frames: Sequence[Array], rule: SizeRule) -> list[list[Array]]:
    """Crops as inputs of the core graph: each as it is, noisier, and smoothed in three ways."""
    rng = np.random.default_rng(0)

    def versions(crop: Array) -> list[Array]:
        noise = rng.standard_normal(crop.shape, np.float32) * np.float32(rng.uniform(0.01, 0.1))
        found = [crop, (crop + noise).clip(0, 1), *(smoothed(rng, crop) for _ in range(3))]
        return [each[None] for each in found]

    return [versions(crop[0]) for crop in core_inputs(frames, rule)[:_MOST_CROPS]]


class ScorerGate(Gate[Array]):
    def __init__(self, core: onnx.ModelProto, rule: SizeRule, frames: Sequence[Array]) -> None:
        super().__init__(core)
        self._rule, self._versions = rule, versions_of(frames, rule)

    def compare(self, name: str, got: Array, wanted: Array) -> list[GateRow]:
        across = rank_correlation(got.ravel(), wanted.ravel())
        # Every version of a black crop has the same score, so there is no order to keep.
        has_order = np.ptp(wanted, axis=1) > _MEAN_SHIFT
        ordered = has_order if has_order.any() else ~has_order
        within = float(np.mean(list(map(rank_correlation, got[ordered], wanted[ordered]))))
        shift = float(np.abs(got - wanted).mean())
        return [
            GateRow.of(name, "rank, across pictures", across, _RANK_ACROSS, "rho"),
            GateRow.of(name, "rank, within one", within, _RANK_WITHIN, "rho"),
            GateRow.of(name, "mean shift", shift, _MEAN_SHIFT, "points"),
        ]

    def measure(self, graph: onnx.ModelProto, target: Target) -> Array:
        runner = ScorerRunner(graph, self._rule, OnnxRuntime(target=target))
        return np.array(
            [
                [pooled_score(runner.shares_of_crops([crop])) for crop in crops]
                for crops in self._versions
            ]
        )
