"""Trials whose clean picture is known: the user's frames, smoothed, under their measured noise.

Each is a short clip that drifts, with fresh noise in every frame, so a stream has a true past.
"""

from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.calibration.spots import deviation_by_kind, false_spots, local_contrast
from whitener_edge.metrics import psnr
from whitener_edge.offline.verification.painting import PATCH, Finding, patch_places
from whitener_edge.offline.verification.results import Case
from whitener_edge.offline.verification.sampling import EXCERPT_FRAMES, Excerpt, FootageSample
from whitener_edge.offline.verification.spot_counts import SpotCount, count_spots
from whitener_edge.offline.verification.subject import (
    SCREEN_GAMMA,
    Denoise,
    Subject,
    as_frame,
    in_levels,
)

_PIXELS, _MOST_CLIPS = 2_000_000, 200
_CLIPS_FOR_BLUR = _CLIPS_FOR_GHOSTS = 12
_BLUR_SIGMAS = np.geomspace(0.4, 6, 16).round(2).tolist()
_GHOSTS = [Finding("spot", colour, 9, 45) for colour in ("dark", "bright")]
_MOST_GHOST_CASES = 2


class Clip(NamedTuple):
    name: str
    frames: list[Array]
    truth: Array  # of the last frame, in levels of 255
    given: Array  # the last frame, in levels of 255
    tissue: Array


class Invented(NamedTuple):
    false_spots: SpotCount
    colour_shift: float  # levels


class KnownTruth:
    def __init__(self, sample: FootageSample, view: Denoise, is_linear: bool) -> None:
        """`view` is what a frame goes through even if it is not denoised.

        `is_linear` says that the model gets linear values, as from a sensor.
        """
        self._view, self._is_linear = view, is_linear
        rng, pixels = np.random.default_rng(0), 0
        self.clips: list[Clip] = []
        for excerpt in cycle(sample.excerpts):
            self.clips.append(_clip_from(rng, excerpt, sample, view))
            pixels += self.clips[-1].tissue.sum()
            if pixels >= _PIXELS or len(self.clips) == _MOST_CLIPS:
                break
        self.blur_sigma = max(_BLUR_SIGMAS, key=self._psnr_after_blur)
        self.blur = _blur(self.blur_sigma, view)

    def _psnr_after_blur(self, sigma: float) -> float:
        blur, clips = _blur(sigma, self._view), self.clips[:_CLIPS_FOR_BLUR]
        return sum(psnr(blur.last_of(c.frames)[c.tissue], c.truth[c.tissue]) for c in clips)

    def noise_patches(self) -> Array:
        """The noise alone, as (patch, row, column, channel)."""
        rng, patches = np.random.default_rng(0), []
        for clip in self.clips:
            noise = clip.given - clip.truth
            patches += [noise[place] for place in patch_places(rng, clip.tissue)]
        return np.array(patches)

    def noise_by_kind(self) -> dict[str, float]:
        clips = self.clips[:_CLIPS_FOR_BLUR]
        noise = np.concatenate([local_contrast(c.given - c.truth)[c.tissue] for c in clips])
        return deviation_by_kind(noise)

    def invented_by(self, subject: Subject) -> Invented:
        count, shifts = SpotCount(), []
        for clip in self.clips:
            given, result = clip.given, subject.last_of(clip.frames)
            pictures = {"truth": clip.truth, "before": given, "after": result}
            count += count_spots(
                false_spots(result, clip.truth), "False spot", clip.name, clip.tissue, pictures
            )
            # Noise that is clipped at black or white moves the mean, and a model may move it back.
            right = [
                clip.truth,
                given,
                *([_mean_light(clip.frames[-1])] if self._is_linear else []),
            ]
            after, *means = (each[clip.tissue].mean(0, float) for each in (result, *right))
            nearest = after.clip(np.min(means, 0), np.max(means, 0))
            shifts.append(np.abs(after - nearest).max())
        return Invented(count, float(max(shifts)))

    def ghosts_of(self, stream: Subject) -> tuple[float, list[Case]]:
        """The percent of its contrast that a spot leaves in the first frame without it."""
        ghosts = sorted(self._ghosts(stream), key=lambda ghost: -ghost[0])
        shares, cases = [share for share, _ in ghosts], [case for _, case in ghosts]
        return float(np.mean(shares)), cases[:_MOST_GHOST_CASES]

    def _ghosts(self, stream: Subject) -> Iterator[tuple[float, Case]]:
        rng = np.random.default_rng(0)
        for clip in self.clips[:_CLIPS_FOR_GHOSTS]:
            places, change = patch_places(rng, clip.tissue), np.zeros_like(clip.truth)
            for place in places:
                change[place] = _GHOSTS[bool(clip.truth[place].mean() < 100)].change(
                    change.shape[2]
                )
            *earlier, last = clip.frames
            spotted = [
                as_frame(in_levels(frame) + np.roll(change, len(earlier) - number, 1), frame.dtype)
                for number, frame in enumerate(earlier)
            ]
            result = stream.last_of([*spotted, last])
            left = result - stream.last_of(clip.frames)
            pictures = {
                "previous": in_levels(spotted[-1]),
                "before": in_levels(last),
                "after": result,
            }
            for place in places:
                share = 100 * float(
                    np.vdot(left[place], change[place]) / np.vdot(change[place], change[place])
                )
                row, column = (each.start + PATCH // 2 for each in place)
                caption = f"{share:.0f}% of a spot is left after it has gone, made from {clip.name}"
                yield share, Case.around(row, column, "Ghost", caption, clip.tissue, **pictures)


def _mean_light(frame: Array) -> Array:
    """Average away the noise in linear light, as is right for a sensor's values.

    This noise was added after the gamma, so in linear light its mean is above zero.
    """
    light = cv2.GaussianBlur(in_levels(frame) ** SCREEN_GAMMA, (0, 0), 1.5)
    return np.atleast_3d(light ** (1 / SCREEN_GAMMA))


def _blur(sigma: float, view: Denoise) -> Subject:
    return Subject.of(lambda frame: cv2.GaussianBlur(view(frame), (0, 0), sigma))


def _clip_from(
    rng: np.random.Generator, excerpt: Excerpt, sample: FootageSample, view: Denoise
) -> Clip:
    """Make a clean scene by blurring and halving the frame, so that no model under test is used."""
    frame, side = excerpt.frames[-1], len(excerpt.tissue)
    noise, channels = sample.noise, frame.shape[2]

    def halved(picture: Array) -> Array:
        small = np.atleast_3d(cv2.resize(picture, None, None, 0.5, 0.5, cv2.INTER_AREA))
        # Mirror images fill the frame again, with room to drift by a pixel in each frame.
        rest = side - len(small)
        return np.pad(small, [(0, rest), (0, rest + EXCERPT_FRAMES), (0, 0)], "symmetric")

    scene = halved(cv2.GaussianBlur(in_levels(frame), (0, 0), 1.6))
    scene = scene.mean(2, keepdims=True) if sample.is_grey else scene
    tissue = halved(excerpt.tissue.astype(np.float32)) > 0.99
    frames = []
    for number in range(EXCERPT_FRAMES):
        truth, shown = (each[:, number : number + side].copy() for each in (scene, tissue))
        noisy = 255 * noise.added_to(rng, truth / 255, excerpt.gain)
        frames.append(as_frame(noisy, frame.dtype).repeat(channels // truth.shape[2], 2))
    truth, plain = truth.repeat(channels // truth.shape[2], 2), Subject.of(view)
    rounded = as_frame(truth, frame.dtype)
    truth += plain.last_of([rounded]) - in_levels(rounded)
    return Clip(excerpt.name, frames, truth, plain.last_of(frames), shown[..., 0])
