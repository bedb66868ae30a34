"""One tile's fit, from its start to its stop. Pictures are float BGR with white at 1.0."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.offline.dip.guide import fit_share
from whitener_edge.offline.dip.stop import Curve, EarlyStop
from whitener_edge.offline.dip.tiles import padded
from whitener_edge.sdk.scorer import QualityScorer

if TYPE_CHECKING:
    from whitener_edge.networks.dip import SkipNet
    from whitener_edge.offline.dip.fitting import Fitter

_LEAST_NOISE = 0.3 / 255
_FARTHEST = 1.6  # a sound fit is at most this many times as far from the picture as its guide
_MOST_NOISE_CHANGE = 1.5  # if the noise changes by more, the previous frame's weights are not used


class Learnt(NamedTuple):
    network: "SkipNet"
    noise: float


class TileFit(NamedTuple):
    picture: Array
    curve: Curve | None = None
    learnt: Learnt | None = None


def fit_tile(
    fitter: "Fitter",
    scorer: QualityScorer,
    target: Array,
    guide: Array,
    is_unwanted: Callable[[], bool] = lambda: False,
    earlier: Learnt | None = None,
) -> TileFit:
    """Run on a thread of the fitter. `earlier` is this tile's fit in the previous frame."""
    preset, start, noise = fitter.preset, None, cv2.norm(target, guide)
    if noise < _LEAST_NOISE * target.size**0.5:
        return TileFit(guide)
    if earlier and 1 / _MOST_NOISE_CHANGE < noise / earlier.noise < _MOST_NOISE_CHANGE:
        preset, start = preset.carried(), earlier.network
    stop = EarlyStop(preset.patience, preset.tolerance)
    steps: list[int] = []
    multiple = fitter.start.size_multiple
    trajectory = fitter.trajectory(padded(target, multiple), padded(guide, multiple), start)
    for step, picture in enumerate(islice(trajectory, preset.most_steps), 1):
        if is_unwanted():
            raise CancelledError
        is_due = step >= preset.first_check and step % preset.steps_per_check == 0
        if not is_due and step < preset.most_steps:
            continue
        candidate = picture()[: len(target), : target.shape[1]]
        if not np.isfinite(candidate).all():
            return TileFit(guide, Curve(steps, stop.scores, None))
        steps.append(step)
        deep = np.rint(candidate.clip(0, 1) * 65535).astype(np.uint16)
        stop.add(scorer(deep, bit_depth=16), candidate)
        if stop.is_past_the_peak:
            break
    place, best = stop.best()
    unmixed = guide + (best - guide) / fit_share(target, guide) if preset.guided else best
    if cv2.norm(target, unmixed) > _FARTHEST * noise:
        return TileFit(guide, Curve(steps, stop.scores, None))
    learnt = Learnt(fitter.fitted(), noise) if preset.carried_share else None
    return TileFit(best, Curve(steps, stop.scores, steps[place]), learnt)
