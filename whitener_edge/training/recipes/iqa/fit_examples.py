"""What `dip-stop` learns from: versions of a crop, from noisy through denoised to blurred."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from whitener_edge.arrays import Array, log_uniform, to_float, to_uint8
from whitener_edge.networks.dip import PaperSkipNet
from whitener_edge.offline.dip.fitting import Fitter, skip_network
from whitener_edge.offline.dip.guide import target_of
from whitener_edge.offline.dip.presets import PRESETS, DipPreset
from whitener_edge.offline.dip.prior import start_bundle
from whitener_edge.synthesis.scenes import Scenes
from whitener_edge.synthesis.smoothing import smoothed
from whitener_edge.training.data.guides import Guided, draw_guided
from whitener_edge.training.recipes.iqa.labels import label_of, limited_psnr, score_of_psnr

_VERSIONS = 3
_FITTED_SHARE = 0.15
_GUIDED_STEPS = (4, 15, 40, 70, 110, 160)
_NOISE_STEPS = (15, 40, 80, 140, 220, 350)
_FROM_NOISE_EVERY = 14
# The paper's kind of fit at a sixteenth of its cost: blurred at first, and noisy in the end.
SMALL_PAPER_PRESET = replace(PRESETS["paper"], side_by_side=True, averaging=0.95)
SMALL_PAPER_WIDTH = 32


def trajectories(examples: Sequence[Guided], report: Callable[[float], None]) -> list[list[Array]]:
    """For each example, some of the pictures that its fit goes through."""
    guided, start = PRESETS["default"], start_bundle("default", None)
    assert start
    with (
        closing(Fitter(guided, skip_network(guided, start.weights()))) as from_guide,
        closing(Fitter(SMALL_PAPER_PRESET, PaperSkipNet(SMALL_PAPER_WIDTH))) as from_noise,
    ):
        few = len(examples) // _FROM_NOISE_EVERY
        found: list[list[Array]] = []
        for fitter, part in ((from_noise, examples[:few]), (from_guide, examples[few:])):
            for fit in [fitter.submit(partial(_snapshots, fitter, each)) for each in part]:
                found.append(fit.result())
                report(len(found) / len(examples))
    return found


def _snapshots(fitter: Fitter, example: Guided) -> list[Array]:
    preset: DipPreset = fitter.preset
    _, noisy, guide = example
    wanted = _GUIDED_STEPS if preset.guided else _NOISE_STEPS
    steps = zip(
        range(1, wanted[-1] + 1), fitter.trajectory(target_of(noisy, guide), guide), strict=False
    )
    return [
        np.rint(np.nan_to_num(picture()).clip(0, 1) * 65535).astype(np.uint16)
        for step, picture in steps
        if step in wanted
    ]


def draw_versions(
    scenes: Scenes,
    fits: Sequence[tuple[Guided, Sequence[Array]]],
    rng: np.random.Generator,
    count: int,
) -> Sequence[Array]:
    """Draw versions of scenes with their labels. DIP fits are slow, so they come from `fits`."""
    crops, psnrs = [], []
    for _ in range(count):
        has_fit = bool(fits) and rng.random() < _FITTED_SHARE
        if has_fit:
            example, snapshots = fits[int(rng.integers(len(fits)))]
            versions = [
                to_float(snapshots[n]) for n in rng.permutation(len(snapshots)).tolist()[:_VERSIONS]
            ]
            if rng.random() < 0.4:
                versions[0] = example.guide
        else:
            example = draw_guided(scenes, rng)
            draw = _near_version if rng.random() < 0.25 else any_version
            versions = [draw(rng, example) for _ in range(_VERSIONS)]
        # Users score 8-bit frames, and a fit is scored unrounded.
        if rng.random() < (0.3 if has_fit else 0.7):
            versions = [to_float(to_uint8(each)) for each in versions]
        psnrs.append([limited_psnr(each, example.clean) for each in versions])
        turned = np.rot90(np.array(versions), int(rng.integers(4)), (1, 2))
        crops.append(turned[:, ::-1] if rng.random() < 0.5 else turned)
    return np.ascontiguousarray(crops, np.float32)[:, :, None], label_of(
        score_of_psnr(np.array(psnrs))
    )


def _near_version(rng: np.random.Generator, example: Guided) -> Array:
    """Return a slightly under- or over-smoothed version, like the candidates for DIP's stop."""
    _, noisy, guide = example
    if rng.random() < 0.45:
        return cv2.GaussianBlur(guide, (0, 0), rng.uniform(0.3, 1.2))
    removed = cv2.GaussianBlur(noisy - guide, (0, 0), log_uniform(rng, 0.2, 1.5))
    return cv2.scaleAdd(removed, rng.uniform(0, 0.7) ** 2, guide).clip(0, 1)


def any_version(rng: np.random.Generator, example: Guided, widest_blur: float = 5) -> Array:
    clean, noisy, guide = example
    kind, share = rng.random(), float(rng.random())
    if kind < 0.15:
        return noisy
    if kind < 0.3:
        return guide
    if kind < 0.34:
        return clean
    if kind < 0.52:
        base = guide if kind < 0.45 else clean
        return cv2.addWeighted(noisy, share, base, 1 - share, 0)
    return smoothed(rng, noisy if kind < 0.75 else guide if kind < 0.92 else clean, widest_blur)
