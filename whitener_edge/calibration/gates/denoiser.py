"""A denoiser's gate, which compares picture quality on frames that calibration has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import cv2
import numpy as np
import onnx

from whitener_edge.arrays import Array, middle_of
from whitener_edge.calibration.gates.base import Gate
from whitener_edge.calibration.spots import (
    GATED_SPOT_LEVELS,
    Inventions,
    deviation_by_kind,
    false_spots,
    local_contrast,
    strengthened_specks,
)
from whitener_edge.frames.value_range import SIXTEEN_BITS, ValueRange, range_of
from whitener_edge.metrics import psnr
from whitener_edge.phantom import Phantom
from whitener_edge.runtime.backends.onnx_runtime import OnnxRuntime
from whitener_edge.runtime.manifest import GateRow, SizeRule, Target
from whitener_edge.runtime.runners.denoiser import CallSettings, DenoiserRunner

MEAN_PSNR = 48.0  # at worst, this lowers a result of 37 dB by 0.3 dB
_WORST_FRAME_ALLOWANCE, _OTHER_SCENES_ALLOWANCE = 5.0, 2.0  # dB below the mean's limit
_CAST_LEVELS = 0.5
_BANDING_LEVELS = 0.5
_SPOT_PERCENT = 3.0

_RAMP_RANGE = ValueRange(0, 4095)
_RAMP_WIDTH, _RAMP_TOP = 512, 32  # the top is in levels of 255
_SPECKS_SIDE = 384  # the middle of each frame is searched for strengthened specks
_SPOT_CHANGE = np.array([-20, -20, 0])


@dataclass(frozen=True)
class _Results:
    """What one graph gives. Pictures are in levels of 255."""

    frames: list[Array]
    scenes: list[Array]
    colours: Array  # the mean of each frame and each flat colour
    ramps: Array  # the mean of each column
    spot_percent: float  # of the painted contrast
    false_spots: int


class DenoiserGate(Gate[_Results]):
    """`frames` come from the footage, if there is any. `scenes` are generated."""

    def __init__(
        self,
        core: onnx.ModelProto,
        rule: SizeRule,
        frames: Sequence[Array],
        scenes: Sequence[Array],
        mean_psnr: float,
    ) -> None:
        self._rule, self._mean_psnr = rule, mean_psnr
        self._frames, self._scenes = (frames, scenes) if frames else (scenes, [])
        super().__init__(core)

    @cached_property
    def _most_inventions(self) -> Inventions:
        return self._inventions(self.reference).most_allowed()

    def _inventions(self, results: _Results) -> Inventions:
        pictures = (results.frames, self.reference.frames, self._frames)
        return Inventions(results.false_spots, sum(map(_count_of_strengthened, *pictures)))

    def compare(self, name: str, got: _Results, wanted: _Results) -> list[GateRow]:
        row = partial(GateRow.of, name)
        limit = self._mean_psnr
        frames, scenes = (
            list(map(psnr, ours, theirs))
            for ours, theirs in ((got.frames, wanted.frames), (got.scenes, wanted.scenes))
        )
        rows = [
            row("PSNR, mean", _pooled(frames), limit, "dB"),
            row("PSNR, worst frame", min(frames), limit - _WORST_FRAME_ALLOWANCE, "dB"),
        ]
        if scenes:
            rows.append(
                row("PSNR, other scenes", _pooled(scenes), limit - _OTHER_SCENES_ALLOWANCE, "dB")
            )
        invented, most = self._inventions(got), self._most_inventions
        cast = float(np.abs(got.colours - wanted.colours).max())
        specks = (invented.strengthened_specks, most.strengthened_specks)
        return [
            *rows,
            row("colour cast", cast, _CAST_LEVELS, "levels"),
            row("banding", _largest_step(got.ramps - wanted.ramps), _BANDING_LEVELS, "levels"),
            row("spot contrast lost", wanted.spot_percent - got.spot_percent, _SPOT_PERCENT, "%"),
            row("false spots", invented.false_spots, most.false_spots, "spots"),
            row("strengthened specks", *specks, "spots"),
        ]

    def measure(self, graph: onnx.ModelProto, target: Target) -> _Results:
        runner = DenoiserRunner(graph, self._rule, OnnxRuntime(target=target))

        def denoised(frame: Array, values: ValueRange | None = None) -> Array:
            """8-bit frames go through deep, so that rounding neither hides nor adds an error."""
            deep = np.rint(65535 * (values or range_of(frame)).scaled(frame)).astype(np.uint16)
            runner.run(deep, deep, CallSettings(values=SIXTEEN_BITS))
            return np.asarray(np.atleast_3d(deep) / np.float32(257))

        frames = list(map(denoised, self._frames))
        clean, plain, spotted = _tissue()
        painted, unspotted = spotted - plain.astype(float), denoised(plain)
        kept = np.sum((denoised(spotted) - unspotted) * painted) / np.sum(painted**2)
        false = len(false_spots(unspotted, clean, GATED_SPOT_LEVELS))
        means = [
            each.mean((0, 1), dtype=float) for each in (*frames, *map(denoised, _flat_colours()))
        ]
        scenes, colours = list(map(denoised, self._scenes)), np.concatenate(means)
        ramps = [denoised(ramp, _RAMP_RANGE)[16:-16, 16:-16].mean((0, 2)) for ramp in _dark_ramps()]
        return _Results(frames, scenes, colours, np.array(ramps), float(100 * kept), false)


def _count_of_strengthened(result: Array, reference: Array, frame: Array) -> int:
    """The frame's noise is estimated as what the `reference` result removed."""
    given = np.atleast_3d(255 * range_of(frame).scaled(frame))
    result, reference, given = (
        middle_of(each, _SPECKS_SIDE, _SPECKS_SIDE) for each in (result, reference, given)
    )
    noise = deviation_by_kind(local_contrast(given - reference))
    return len(strengthened_specks(result, given, noise))


def _pooled(psnrs: list[float]) -> float:
    """Return the PSNR of the mean error. A mean of dB would let one exact frame hide the rest."""
    return float(-10 * np.log10(np.mean(np.power(10, np.divide(psnrs, -10)))))


def _largest_step(profiles: Array) -> float:
    """Return how far the profiles deviate from their trend over four levels of the ramp."""
    return float(
        np.ptp(profiles - cv2.blur(profiles, (4 * _RAMP_WIDTH // _RAMP_TOP + 1, 1)), axis=1).max()
    )


def _flat_colours() -> list[Array]:
    """Blood, mucosa and near darkness, under a little noise."""
    noise = np.random.default_rng(0).normal(0, 4, (128, 128, 3))
    colours = [(20, 30, 220), (85, 105, 190), (8, 8, 12)]
    return [np.clip(np.rint(noise + colour), 0, 255).astype(np.uint8) for colour in colours]


def _dark_ramps() -> list[Array]:
    """Return a smooth and a noisy ramp. Steps in them show when a viewer raises the contrast."""
    level = _RAMP_RANGE.white / 255
    ramp = np.linspace(0, _RAMP_TOP, _RAMP_WIDTH)[:, None]
    noise = np.random.default_rng(0).normal(size=(288, _RAMP_WIDTH, 3))
    return [np.rint(level * (ramp + size * noise).clip(0)).astype(np.uint16) for size in (0, 3)]


def faint_spots(height: int, width: int) -> Array:
    """What red spots 5 pixels across add to a BGR picture, in levels of 255."""
    y, x = np.indices((height, width))
    return np.asarray((np.hypot(y % 31 - 15, x % 29 - 14) <= 2.5)[..., None] * _SPOT_CHANGE)


@cache
def _tissue() -> tuple[Array, Array, Array]:
    """Return a clean picture, its noisy version, and the noisy version with spots."""
    size = (384, 512)
    phantom = Phantom(*size, seed=11)
    plain = phantom.noisy(0)
    return phantom.clean(0), plain, np.clip(plain + faint_spots(*size), 0, 255).astype(np.uint8)
