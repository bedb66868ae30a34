"""Telling a denoiser's squared error from noisy pictures alone.

A result that stays close to the noisy picture is either right, or has kept the noise. To tell
which, add a little fresh noise of the same kind and see how much of it comes through (Stein's
estimate). Here that takes the form of two pairs of input and target:

    noisy + STRENGTH * probe  ->  target - probe / STRENGTH,   and the same with -probe.

The mean squared error on them is the error against the clean picture, plus a constant.
"""

from typing import NamedTuple

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.noise.clipping import mean_after_clipping, overshoot
from whitener_edge.noise.device import BRIGHTNESS, DeviceNoise, local_mean, looked_up
from whitener_edge.noise.impulses import without_impulses

STRENGTH = 0.3


class Probed(NamedTuple):
    noisy: Array  # may go past black and white: clip it once the probe is added
    target: Array
    probe: Array
    deviation: Array  # of the probe


def probed(
    rng: np.random.Generator, noise: DeviceNoise, noisy: Array, live: Array, gain: float
) -> Probed:
    """`noisy` is square."""
    repaired = without_impulses(noisy) if noise.impulses else noisy
    shift, spread = noise.unclipped(gain)
    centre = BRIGHTNESS[:, None] + shift
    seen = np.maximum.accumulate(mean_after_clipping(centre, spread))
    mean = local_mean(local_mean(repaired))
    centre, deviation = (_by_mean(table, seen, mean) for table in (centre, spread))
    deviation *= live[..., None]

    # Clipped noise is not Gaussian, so a network could tell it from the probe. Each clipped value
    # therefore gets a random amount beyond the limit.
    whole = repaired.copy()
    for limit, outward in ((0, -1), (1, 1)):
        cut = (repaired == limit) & (deviation > 0)
        room = outward * (limit - centre[cut]) / deviation[cut]
        whole[cut] += outward * deviation[cut] * overshoot(rng, room)
    target = np.where(np.isnan(noise.lifting[0]), np.maximum(whole, 0), whole)
    probe = deviation * noise.spectrum.draw(rng, len(noisy))
    return Probed(np.where(repaired == noisy, whole, noisy), target, probe, deviation)


def _by_mean(table: Array, seen: Array, mean: Array) -> Array:
    """Index `table` by observed mean. `seen` maps each true brightness to its observed mean."""
    columns = [np.interp(BRIGHTNESS, *colour) for colour in zip(seen.T, table.T, strict=True)]
    return looked_up(np.stack(columns, axis=1), mean)
