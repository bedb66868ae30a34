"""When to stop a fit: after the peak of its low-pass-filtered score."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from whitener_edge.arrays import Array

_KERNEL = np.array([1, 2, 3, 2, 1])
_RADIUS = len(_KERNEL) // 2


class Curve(NamedTuple):
    """The scores of one tile's fit."""

    steps: list[int]
    scores: list[float]
    stop: int | None  # the step that was kept, or None if the fit diverged


class EarlyStop:
    """Finds the peak of the filtered scores, and then the best raw score near it.

    The scorer slightly prefers some grain, but a fit still improves while it removes the last
    grain. So scores within `tolerance` of the highest count as equal, and the latest wins. Only the
    pictures of one filter window and the best picture are kept in memory.
    """

    def __init__(self, patience: int, tolerance: float = 0) -> None:
        self.scores: list[float] = []
        self._patience, self._tolerance = patience, tolerance
        self._recent: deque[Array] = deque(maxlen=len(_KERNEL))
        self._peak, self._peak_score = 0, -math.inf
        self._best: tuple[int, Array] | None = None

    def add(self, score: float, picture: Array) -> None:
        self.scores.append(score)
        self._recent.append(picture)
        self._consider(len(self.scores) - 1 - _RADIUS)

    @property
    def is_past_the_peak(self) -> bool:
        return len(self.scores) - 1 - self._peak >= max(self._patience, _RADIUS + 1)

    def best(self) -> tuple[int, Array]:
        """The number of the chosen check, and its picture."""
        for centre in range(len(self.scores) - _RADIUS, len(self.scores)):
            self._consider(centre)
        assert self._best
        return self._best

    def _consider(self, centre: int) -> None:
        if centre < 0:
            return
        score = filtered_at(self.scores, centre)
        if score > self._peak_score - self._tolerance:
            self._peak, self._peak_score = centre, max(score, self._peak_score)
            near = range(max(0, centre - _RADIUS), min(len(self.scores), centre + _RADIUS + 1))
            place = max(near, key=self.scores.__getitem__)
            self._best = place, self._recent[place - len(self.scores)]


def filtered_at(scores: list[float], centre: int) -> float:
    places = np.clip(np.arange(centre - _RADIUS, centre + _RADIUS + 1), 0, len(scores) - 1)
    return float(np.average([scores[place] for place in places], weights=_KERNEL))
