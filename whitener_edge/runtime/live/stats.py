"""Counting frames and latency, in memory that does not grow with the length of a run."""

import bisect
import itertools
import math
from collections import Counter
from dataclasses import dataclass
from threading import Lock

_BINS_PER_E_FOLD = 200  # so percentiles are good to half a percent


@dataclass(frozen=True)
class Latency:
    p50: float
    p99: float
    max: float


@dataclass(frozen=True)
class Stats:
    """A frame counts once it has left the loop, so `frames_in` is `frames_out` plus `dropped`."""

    frames_in: int
    frames_out: int
    dropped: int
    passed_through: int
    missed_by_outputs: int
    fps: float
    latency_ms: Latency


class Meter:
    def __init__(self) -> None:
        self._lock = Lock()
        self._bins: Counter[int] = Counter()
        self._passed_through = 0
        self._worst_ms = 0.0
        self._first_at = self._last_at = 0.0

    def count(self, captured: float, delivered: float, passed_through: bool) -> None:
        latency_ms = max(1000 * (delivered - captured), 0.01)
        with self._lock:
            if not self._bins:
                self._first_at = delivered
            self._last_at = delivered
            self._bins[math.ceil(_BINS_PER_E_FOLD * math.log(latency_ms))] += 1
            self._worst_ms = max(self._worst_ms, latency_ms)
            self._passed_through += passed_through

    def stats(self, dropped: int, missed_by_outputs: int) -> Stats:
        with self._lock:
            out, seconds = self._bins.total(), self._last_at - self._first_at
            return Stats(
                frames_in=out + dropped,
                frames_out=out,
                dropped=dropped,
                passed_through=self._passed_through,
                missed_by_outputs=missed_by_outputs,
                fps=round((out - 1) / seconds, 2) if seconds else 0.0,
                latency_ms=Latency(*map(self._percentile, (0.5, 0.99, 1))),
            )

    def _percentile(self, share: float) -> float:
        if not self._bins:
            return 0.0
        bins = sorted(self._bins)
        reached = list(itertools.accumulate(self._bins[each] for each in bins))
        found = bins[bisect.bisect_left(reached, share * reached[-1])]
        return round(min(math.exp(found / _BINS_PER_E_FOLD), self._worst_ms), 2)
