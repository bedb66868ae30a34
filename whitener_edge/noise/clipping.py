"""What clipping at black or white does to the mean and deviation of Gaussian noise."""

import math

import numpy as np

from whitener_edge.arrays import Array

# Tables for noise with a standard deviation of 1, whose centre is this far above the limit.
_CENTRES = np.linspace(-3.5, 5, 171)
_SHARE = np.array([(1 + math.erf(centre / math.sqrt(2))) / 2 for centre in _CENTRES])
_DENSITY = np.exp(-(_CENTRES**2) / 2) / math.sqrt(2 * math.pi)
_MEANS = _CENTRES * _SHARE + _DENSITY
_DEVIATIONS = np.sqrt(_CENTRES * _MEANS + _SHARE - _MEANS**2)


def before_clipping(mean: Array, deviation: Array) -> tuple[Array, Array]:
    """From the mean and deviation after clipping to 0..1, return those before clipping."""
    room = np.minimum(mean, 1 - mean)
    # Far below the limit, not both can be matched. The mean is matched, and the deviation is not.
    ratio = np.maximum(room / np.maximum(deviation, 1e-9), _MEANS[0] / _DEVIATIONS[0])
    centre = np.interp(ratio, _MEANS / _DEVIATIONS, _CENTRES)
    spread = np.where(ratio < 4, room / np.interp(centre, _CENTRES, _MEANS), deviation)
    shift = np.where(ratio < 4, centre * spread - room, 0)
    return mean + np.where(mean < 0.5, shift, -shift), spread


def mean_after_clipping(centre: Array, spread: Array) -> Array:
    spread = np.maximum(spread, 1e-9)
    lifted, lowered = (
        spread * np.interp(room / spread, _CENTRES, _MEANS - _CENTRES)
        for room in (centre, 1 - centre)
    )
    return np.asarray(centre + lifted - lowered)


def overshoot(rng: np.random.Generator, room: Array) -> Array:
    """Sample how far clipped noise went past a limit that is `room` away, in deviations."""
    room = room.clip(-3, 2.5)
    share = rng.random(room.shape) * np.interp(-room, _CENTRES, _SHARE)
    return np.asarray(-np.interp(share, _SHARE, _CENTRES) - room)
