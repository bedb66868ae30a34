"""Examples with an ordinary model's result, from which the other networks learn."""

import os
from functools import cache
from typing import NamedTuple

import numpy as np

from whitener_edge.arrays import Array, to_float, to_uint8
from whitener_edge.frames.value_range import ValueRange
from whitener_edge.runtime.backends.onnx_runtime import OnnxRuntime
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.manifest import Precision
from whitener_edge.runtime.runners.denoiser import CallSettings, DenoiserRunner
from whitener_edge.synthesis.scenes import Scenes


class Guided(NamedTuple):
    clean: Array
    noisy: Array
    guide: Array


def draw_guided(
    scenes: Scenes, rng: np.random.Generator, side: int = 128, large_share: float = 0.5
) -> Guided:
    drawn = scenes.draw(rng, side)
    noisy = to_uint8(drawn.noisy)
    model = "best" if rng.random() < large_share else "fast"
    guide = denoised_by(model, noisy * np.uint16(257), "fp32")
    return Guided(*map(to_float, (to_uint8(drawn.clean), noisy, guide)))


def denoised_by(model: str, noisy: Array, precision: Precision) -> Array:
    denoised = np.empty_like(noisy)
    _runner(model, precision, os.getpid()).run(
        noisy, denoised, CallSettings(values=ValueRange(0, np.iinfo(noisy.dtype).max))
    )
    return denoised


@cache
def _runner(model: str, precision: Precision, _process: int) -> DenoiserRunner:
    """Return a CPU runner for this process. Batches are drawn by forked workers."""
    bundle = Bundle(model)
    return DenoiserRunner(bundle.core(precision, "cpu"), bundle.manifest.size_rule, OnnxRuntime(1))
