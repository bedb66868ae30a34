"""The report's charts, as points in a box of 1 by 1 and the labels of their axes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.offline.dip.stop import Curve, filtered_at

_MOST_POINTS = 400
_TICKS = (0, 0.5, 1)


class NoiseChart(NamedTuple):
    means: str
    peaks: str
    x_labels: list[str]
    y_labels: list[str]  # from the top down


class Line(NamedTuple):
    raw: str
    filtered: str
    stop: str


class FitChart(NamedTuple):
    label: str
    lines: list[Line]
    stops: list[int]
    diverged: int
    x_labels: list[str]
    y_labels: list[str]
    ties: float  # the height of the band in which scores count as equal


def round_top(highest: float) -> float:
    """Return a round number that is at least `highest`, and whose half is round too."""
    unit = 10 ** math.floor(math.log10(max(highest, 1e-3)))
    return float(next(unit * step for step in (1, 2, 3, 4, 6, 8, 10, 20) if unit * step >= highest))


def noise_chart(notes: Array, top: float) -> NoiseChart:
    """`notes` are a study's frames. Every chart of a page has the same `top`."""
    seconds, noise = notes["seconds"], notes["noise"]
    is_timed = bool(np.isfinite(seconds).all())
    times = seconds if is_timed else np.arange(1, len(noise) + 1)
    places = (times - times[0]) / ((times[-1] - times[0]) or 1)
    parts = np.array_split(np.arange(len(noise)), min(len(noise), _MOST_POINTS))
    means, peaks = (
        " ".join(f"{places[part].mean():.4f},{1 - of(noise[part]) / top:.4f}" for part in parts)
        for of in (np.mean, np.max)
    )
    ticks = np.interp(_TICKS, (0, 1), times[[0, -1]])
    x_labels = [clock(tick) if is_timed else f"frame {tick:.0f}" for tick in ticks]
    return NoiseChart(means, peaks, x_labels, [f"{top * (1 - tick):g}" for tick in _TICKS])


def fit_chart(label: str, curves: Sequence[Curve], tolerance: float) -> FitChart:
    """Each curve is drawn relative to its own peak, since tiles differ greatly in score.

    The chart is at least twice as high as the `tolerance`, so that a tie looks like one.
    """
    drawn = [curve for curve in curves if curve.steps]
    first = min((curve.steps[0] for curve in drawn), default=0)
    last = max((curve.steps[-1] for curve in drawn), default=0)
    span = round_top(max([2 * tolerance, *(float(np.ptp(curve.scores)) for curve in drawn)]))

    def line(curve: Curve) -> Line:
        def point(step: int, score: float) -> str:
            fall = (max(curve.scores) - score) / span
            return f"{(step - first) / ((last - first) or 1):.3f},{fall:.3f}"

        raw = list(map(point, curve.steps, curve.scores))
        filtered = (point(step, filtered_at(curve.scores, n)) for n, step in enumerate(curve.steps))
        stop = "" if curve.stop is None else raw[curve.steps.index(curve.stop)]
        return Line(" ".join(raw), " ".join(filtered), stop)

    stops = [curve.stop for curve in curves if curve.stop is not None]
    x_labels = [f"step {first + (last - first) * tick:.0f}" for tick in _TICKS]
    y_labels = [f"-{span * tick:g}" if tick else "peak" for tick in _TICKS]
    lines, diverged = list(map(line, drawn)), len(curves) - len(stops)
    return FitChart(label, lines, stops, diverged, x_labels, y_labels, tolerance / span)


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * max(0.0, float(seconds))), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"
