"""A temporal model's examples and gate: an FP16 or INT8 graph must merge frames as FP32 does."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import onnx

from whitener_edge.arrays import Array, log_uniform, to_uint8
from whitener_edge.calibration.examples import core_inputs, crops_of
from whitener_edge.calibration.gates.base import Gate
from whitener_edge.calibration.gates.denoiser import faint_spots
from whitener_edge.metrics import psnr
from whitener_edge.phantom import Phantom
from whitener_edge.runtime.backends.onnx_runtime import OnnxRuntime
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.graphs.arithmetic import NO_CHANGE
from whitener_edge.runtime.manifest import GateRow, SizeRule, Target
from whitener_edge.runtime.runners.denoiser import DenoiserRunner

_GAIN_PERCENT, _SPOT_PERCENT, _CUT_PSNR = 5.0, 3.0, 44.0
_SIZE, _FRAMES, _MOST_CUTS = (192, 256), 5, 16


def changes_in(frames: Sequence[Array], rule: SizeRule) -> list[Array]:
    """Inputs of the core graph: noise of many levels, and a little or much detail."""
    rng = np.random.default_rng(0)

    def change(blocks: Array) -> Array:
        detail = (blocks - blocks.mean(3, keepdims=True)) * log_uniform(rng, 0.05, 1)
        noise = rng.standard_normal(blocks.shape, np.float32) * log_uniform(rng, 0.004, 0.15)
        return to_uint8(NO_CHANGE / 255 + detail + noise) / np.float32(255)

    return [change(blocks) for blocks in core_inputs(frames, rule)]


class _Merged(NamedTuple):
    error_removed: float  # percent
    spot_kept: float  # percent of a spot that only the last frame shows
    after_cuts: Array


class TemporalGate(Gate[_Merged]):
    def __init__(self, core: onnx.ModelProto, rule: SizeRule, frames: Sequence[Array]) -> None:
        super().__init__(core)
        fast = Bundle("fast")
        self._denoiser = fast.core("fp32", "cpu"), fast.manifest.size_rule
        self._unrelated = [to_uint8(crop) for crop in crops_of(frames, rule)[:_MOST_CUTS]]
        self._phantom = Phantom(*_SIZE, seed=11)

    def compare(self, name: str, got: _Merged, wanted: _Merged) -> list[GateRow]:
        more_error = wanted.error_removed - got.error_removed
        fading = wanted.spot_kept - got.spot_kept
        cuts = min(psnr(got.after_cuts, wanted.after_cuts), 99)
        return [
            GateRow.of(name, "error left in addition", more_error, _GAIN_PERCENT, "%"),
            GateRow.of(name, "spot contrast lost", fading, _SPOT_PERCENT, "%"),
            GateRow.of(name, "PSNR, after cuts", cuts, _CUT_PSNR, "dB"),
        ]

    def measure(self, graph: onnx.ModelProto, target: Target) -> _Merged:
        runner = DenoiserRunner(*self._denoiser, OnnxRuntime(target=target), temporal=graph)
        last_of = runner.last_result
        *earlier, last = map(self._phantom.noisy, range(_FRAMES))
        clean, merged = self._phantom.clean(_FRAMES - 1), last_of(*earlier, last)
        left = 10 ** ((psnr(last_of(last), clean) - psnr(merged, clean)) / 10)
        spotted = np.clip(last + faint_spots(*_SIZE), 0, 255).astype(np.uint8)
        painted = spotted - last.astype(float)
        shown = last_of(*earlier, spotted) - merged.astype(float)
        kept = np.sum(shown * painted) / np.sum(painted**2)
        cuts = [last_of(*pair) for pair in pairwise(self._unrelated)]
        return _Merged(100 * (1 - left), float(100 * kept), np.concatenate(cuts))
