"""Impulse noise: single pixels that are hot, dead or lost in transmission."""

from dataclasses import dataclass

import cv2
import numpy as np

from whitener_edge.arrays import Array

_LEAST_JUMP = 0.12
_LEAST_STEPS = 4.5  # in units of the usual step between neighbours; 6 deviations of white noise
# In darker places, a single photon stands out as much, and is signal.
_DARKEST = 0.08
# Glints on wet tissue are rarer than this.
_LEAST_RATE = 1e-3


@dataclass(frozen=True, eq=False)
class Impulses:
    rate: float  # per pixel
    values: Array  # (N, C): the impulses that were seen, with NaN for an unaffected colour

    def added_to(self, rng: np.random.Generator, picture: Array) -> Array:
        """Add impulses to `picture` in place."""
        count = int(self.rate * rng.uniform(0.5, 1.8) * picture[..., 0].size)
        rows, columns = rng.integers(picture.shape[:2], size=(count, 2)).T
        values = self.values[rng.integers(len(self.values), size=count)]
        picture[rows, columns] = np.where(np.isnan(values), picture[rows, columns], values)
        return picture


def find_impulses(pictures: list[Array], live: list[Array]) -> Impulses | None:
    values, looked_at = [], 0
    for picture, where in zip(pictures, live, strict=True):
        hit, usual = _outliers(picture)
        lit = np.atleast_3d(cv2.blur(usual, (9, 9))) > _DARKEST
        where = where & lit.any(2)
        looked_at += int(where.sum())
        struck = np.asarray((hit & lit).any(2))
        # Lines and letters also stand out, but their pixels are not isolated.
        alone = cv2.boxFilter(struck.view(np.uint8), -1, (3, 3), normalize=False) <= 2
        chosen = where & struck & alone
        whole = hit[chosen].sum(1, keepdims=True) > 1
        values.append(np.where(hit[chosen] | whole, picture[chosen], np.nan))
    seen = np.concatenate(values)
    rate = len(seen) / max(looked_at, 1)
    return Impulses(rate, seen[:: 1 + len(seen) // 4096]) if rate >= _LEAST_RATE else None


def without_impulses(picture: Array) -> Array:
    hit, usual = _outliers(picture)
    return np.where(hit, usual, picture)


def _outliers(picture: Array) -> tuple[Array, Array]:
    usual = np.atleast_3d(cv2.medianBlur(picture, 3))
    steps = (np.abs(picture - np.roll(picture, 1, axis)) for axis in (0, 1))
    grain = np.atleast_3d(cv2.blur(cv2.medianBlur(np.maximum(*steps), 5), (7, 7)))
    return np.abs(picture - usual) > np.maximum(_LEAST_JUMP, _LEAST_STEPS * grain), usual
