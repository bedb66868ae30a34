"""Is the adapted network better than the one it started from, on frames that it has not seen?"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from whitener_edge.arrays import Array, to_float, to_uint8
from whitener_edge.calibration.gates.denoiser import faint_spots
from whitener_edge.calibration.spots import (
    GATED_SPOT_LEVELS,
    Inventions,
    deviation_by_kind,
    false_spots,
    local_contrast,
    strengthened_specks,
)
from whitener_edge.networks.edge import EdgeDenoiser
from whitener_edge.noise.noisy_frames import NoisyFrames
from whitener_edge.noise.probing import STRENGTH, probed
from whitener_edge.training.adaptation.examples import denoised

_SIDE, _WINDOWS = 256, 32
_SHRINK = 1.4
_LEAST_GAIN_DB, _CLEAR_GAIN_DB = 0.1, 1.0
_FAINT_NOISE = 1.2 / 255
_UNSEEN_ERROR = 1.0  # in squared levels (48 dB). A gain far below this cannot be seen.


class Trial(NamedTuple):
    """One test of the adapted model, in words for the report."""

    name: str
    measured: str
    limit: str
    passed: bool
    advice: str  # for when it fails


@dataclass(frozen=True)
class Verdict:
    """The results of two tests. A wrong noise level can mislead the first, and a wrong kind the
    second.
    """

    # Stein's estimate of the change in mean squared error on the frames as they are, in squared
    # levels of 255, and its standard error. It does not hold under coarse compression.
    error_change: float | None
    standard_error: float
    # PSNR on frames that were denoised, shrunk, and given the measured noise again.
    psnr_before: float
    psnr_after: float
    # The share of their contrast that faint spots keep, when painted into the frames.
    spots_before: float
    spots_after: float
    # Both tests trust the measured noise, and what was measured may have been texture.
    unproven: bool
    # False spots under the measured noise, and specks strengthened in the frames as they are.
    invented_before: Inventions
    invented_after: Inventions

    @property
    def is_gain(self) -> bool:
        return self.is_cleaner and not self.invents_more

    @property
    def invents_more(self) -> bool:
        return self.invented_after.exceed(self.invented_before)

    @property
    def is_cleaner(self) -> bool:
        return all(trial.passed for trial in self._trials_of_gain())

    def trials(self) -> list[Trial]:
        """Return every test. The adapted model is a gain only if it passes them all."""
        before, after = self.invented_before, self.invented_after
        names = ("False spots", "Strengthened specks")
        advice = "Keep the starting model, or adapt again on more varied footage."
        return self._trials_of_gain() + [
            Trial(name, f"{was} to {now}", f"at most {most}", now <= most, advice)
            for name, was, now, most in zip(
                names, before, after, before.most_allowed(), strict=True
            )
        ]

    def _trials_of_gain(self) -> list[Trial]:
        gain, longer = self.psnr_after - self.psnr_before, "Try more --minutes, or more footage."
        trials = [
            Trial(
                "PSNR under the measured noise",
                f"{self.psnr_before:.2f} to {self.psnr_after:.2f} dB ({gain:+.2f})",
                f"at least +{_LEAST_GAIN_DB} dB",
                gain >= _LEAST_GAIN_DB,
                f"The starting model may suit this device already. {longer}",
            ),
            Trial(
                "The noise stands out from the texture",
                "no" if self.unproven else "yes",
                "yes",
                not self.unproven,
                "The other figures cannot be trusted. Record smoother scenes, or at a higher gain.",
            ),
        ]
        if self.error_change is not None:
            trials.append(
                Trial(
                    "Estimated change of the squared error",
                    f"{self.error_change:+.2f} levels^2",
                    f"under {-self.standard_error:+.2f}, its standard error",
                    self.error_change + self.standard_error < 0,
                    f"The gain on the real frames is not certain. {longer}",
                )
            )
        return trials

    def __str__(self) -> str:
        before, after = self.invented_before, self.invented_after
        parts = [
            f"PSNR under the measured noise {self.psnr_before:.2f} -> {self.psnr_after:.2f} dB",
            f"faint spots keep {self.spots_before:.0%} -> {self.spots_after:.0%}",
            f"false spots {before.false_spots} -> {after.false_spots}",
            f"strengthened specks {before.strengthened_specks} -> {after.strengthened_specks}",
        ]
        if self.error_change is not None:
            change = f"{self.error_change:+.2f} +/- {self.standard_error:.2f}"
            parts.insert(0, f"estimated squared error {change} levels^2")
        if self.invents_more:
            parts.append("the adapted model invents more")
        if self.unproven:
            parts.append("the noise is too faint beside the texture to prove a gain")
        return "; ".join(parts)


def judge(
    start: EdgeDenoiser, adapted: EdgeDenoiser, footage: NoisyFrames, held_out: Sequence[int]
) -> Verdict:
    rng, noise = np.random.default_rng(0), footage.noise
    changes, psnrs, spots, removed, invented = [], [], [], [], []
    for number, window in _windows(rng, footage, held_out):
        noisy, live = to_float(footage.frames[number][window]), footage.live[number][window]
        gain = noise.gains[number] * math.sqrt(noise.unevenness)
        base, target, probe, _ = probed(rng, noise, noisy, live, gain)
        pairs = [
            (np.clip(base + sign * STRENGTH * probe, 0, 1), target - sign * probe / STRENGTH)
            for sign in (1, -1)
        ]
        before, after = (
            np.mean([_error(denoised(network, given), wanted) for given, wanted in pairs])
            for network in (start, adapted)
        )
        changes.append(after - before)

        results = {network: denoised(network, noisy) for network in (start, adapted)}
        removed.append(_error(results[adapted], noisy) - _error(results[start], noisy))
        spotted = np.clip(noisy + faint_spots(*live.shape)[..., : noisy.shape[2]] / 255, 0, 1)
        painted = (spotted - noisy) * live[..., None]
        kept = (denoised(network, noisy + painted) - each for network, each in results.items())
        spots.append([np.sum(each * painted) for each in (*kept, painted)])

        # The clean picture is the mean of both networks' results, so that it favours neither.
        clean = (results[start] + results[adapted]) / 2
        side = round(len(clean) / _SHRINK)
        clean = np.atleast_3d(cv2.resize(clean, (side, side), interpolation=cv2.INTER_AREA))
        again = to_float(to_uint8(noise.added_to(rng, clean, gain)))
        seconds = [denoised(network, again) for network in (start, adapted)]
        errors = (_error(each, clean) for each in seconds)
        psnrs.append([10 * math.log10(255**2 / (error + _UNSEEN_ERROR)) for error in errors])
        chance = deviation_by_kind(local_contrast(255 * (again - clean)))
        false = [len(false_spots(255 * each, 255 * clean, GATED_SPOT_LEVELS)) for each in seconds]
        specks = (strengthened_specks(255 * each, 255 * noisy, chance) for each in results.values())
        invented.append(list(zip(false, map(len, specks), strict=True)))
    invented_before, invented_after = (Inventions(*each) for each in np.sum(invented, 0).tolist())
    psnr_before, psnr_after = map(float, np.mean(psnrs, axis=0))
    spots_before, spots_after, contrast = map(float, np.sum(spots, axis=0) + 1e-9)
    level = float(np.median(noise.deviation, axis=0).max())
    doubtful = noise.under_texture or level < _FAINT_NOISE
    return Verdict(
        None if noise.before_jpeg else float(np.mean(changes)),
        float(np.std(changes) / math.sqrt(len(changes))),
        psnr_before,
        psnr_after,
        spots_before / contrast,
        spots_after / contrast,
        # Where only part of the noise is known, removing less would look like a gain.
        unproven=doubtful and (sum(removed) <= 0 or psnr_after < psnr_before + _CLEAR_GAIN_DB),
        invented_before=invented_before,
        invented_after=invented_after,
    )


def _windows(
    rng: np.random.Generator, footage: NoisyFrames, held_out: Sequence[int]
) -> Iterator[tuple[int, tuple[slice, slice]]]:
    for place in range(_WINDOWS):
        number = held_out[place % len(held_out)]
        yield number, footage.window(rng, number, min(_SIDE, *footage.live[number].shape))


def _error(result: Array, wanted: Array) -> float:
    return 255**2 * float(np.mean(np.square(result - wanted), dtype=float))
