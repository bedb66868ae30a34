"""Counting frames and latency, in memory that does not grow with the length of a run."""

import math
import statistics
import time
from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from whitener_edge.runtime.live.frame import Status

_BINS_PER_E_FOLD = 200  # so percentiles are good to half a percent
_LEAST_MS, _BINS = 0.01, 4000  # up to 80 minutes
_RECENT_SECONDS, _MOST_RECENT = 2.0, 500


@dataclass(frozen=True)
class Latency:
    p50: float
    p99: float
    max: float


@dataclass(frozen=True)
class OutputStats:
    """Once the run has ended, `written` plus `missed` is its `frames_out`."""

    name: str
    written: int
    missed: int
    latency_ms: Latency  # from capture until the output was done with the frame
    problem: str | None


@dataclass(frozen=True)
class Stats:
    """The figures of a `Pipeline` so far. Each latency has a `p50`, a `p99` and a `max`.

    Attributes:
        frames_in: frames from the source. It equals `frames_out` plus `dropped`.
        frames_out: frames that were sent to the outputs.
        dropped: frames that a newer frame replaced.
        passed_through: frames that were sent without denoising.
        missed_by_outputs: frames that slow outputs missed, summed over the outputs.
        fps, recent_fps: the frame rate of the whole run, and of the last two seconds.
        latency_ms, recent_latency_ms: the time from capture until a frame was sent.
        denoise_ms: the time in the denoiser.
        status: the status of the latest frame.
        source: a description of the source.
        signal_losses, reconnects, backend_faults: counts of those events.
        outputs: for each output, its counts, its latency and any problem.
        source_ended: the source has given its last frame, as a file does at its end.
    """

    frames_in: int
    frames_out: int
    dropped: int
    passed_through: int
    missed_by_outputs: int
    fps: float
    latency_ms: Latency
    denoise_ms: Latency
    recent_fps: float
    recent_latency_ms: float
    status: "Status"
    source: str
    signal_losses: int
    reconnects: int
    backend_faults: int
    outputs: tuple[OutputStats, ...]
    source_ended: bool


class Durations:
    def __init__(self) -> None:
        self._bins = np.zeros(_BINS, np.int64)
        self._worst_ms = 0.0

    def add(self, seconds: float) -> None:
        milliseconds = max(1000 * seconds, _LEAST_MS)
        self._worst_ms = max(self._worst_ms, milliseconds)
        place = math.ceil(_BINS_PER_E_FOLD * math.log(milliseconds / _LEAST_MS))
        self._bins[min(place, _BINS - 1)] += 1

    def summary(self) -> Latency:
        reached = self._bins.cumsum()
        places = reached.searchsorted(reached[-1] * np.array([0.5, 0.99, 1]))
        found = np.minimum(_LEAST_MS * np.exp(places / _BINS_PER_E_FOLD), self._worst_ms)
        return Latency(*found.round(2).tolist())


class Deliveries:
    """Counts and times the frames that have been sent to the outputs."""

    def __init__(self) -> None:
        self.count = 0
        self.latencies = Durations()
        self._first_at = 0.0
        self._recent: deque[tuple[float, float]] = deque(maxlen=_MOST_RECENT)

    def add(self, captured: float) -> None:
        now = time.monotonic()
        self._first_at = self._first_at if self.count else now
        self.count += 1
        self.latencies.add(now - captured)
        self._recent.append((now, now - captured))

    def fps(self) -> float:
        seconds = self._recent[-1][0] - self._first_at if self._recent else 0
        return round((self.count - 1) / seconds, 2) if seconds else 0.0

    def recently(self) -> tuple[float, float]:
        """Return the recent frame rate, and the recent median latency in milliseconds."""
        since = time.monotonic() - _RECENT_SECONDS
        recent = [each for each in self._recent if each[0] > since]
        if len(recent) < 2 or not (seconds := recent[-1][0] - recent[0][0]):
            return 0.0, 0.0
        latency = statistics.median(each[1] for each in recent)
        return round((len(recent) - 1) / seconds, 2), round(1000 * latency, 2)
