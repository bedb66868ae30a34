"""A frame's score curves, as the report draws them."""

from collections.abc import Sequence
from typing import NamedTuple

from whitener_edge.offline.dip.stop import Curve, filtered_at


class Line(NamedTuple):
    """Points in a box of 1 by 1."""

    raw: str
    filtered: str
    stop: str


class Chart(NamedTuple):
    label: str
    lines: list[Line]
    stops: list[int]
    diverged: int
    first_step: int
    last_step: int
    span: float  # in points


def chart_of(label: str, curves: Sequence[Curve]) -> Chart:
    """Each curve is drawn relative to its own peak, since tiles differ greatly in score."""
    drawn = [curve for curve in curves if curve.steps]
    first = min((curve.steps[0] for curve in drawn), default=0)
    last = max((curve.steps[-1] for curve in drawn), default=0)
    span = max((max(curve.scores) - min(curve.scores) for curve in drawn), default=0)

    def line(curve: Curve) -> Line:
        def point(step: int, score: float) -> str:
            fall = (max(curve.scores) - score) / (span or 1)
            return f"{(step - first) / ((last - first) or 1):.3f},{fall:.3f}"

        raw = list(map(point, curve.steps, curve.scores))
        filtered = (point(step, filtered_at(curve.scores, n)) for n, step in enumerate(curve.steps))
        stop = "" if curve.stop is None else raw[curve.steps.index(curve.stop)]
        return Line(" ".join(raw), " ".join(filtered), stop)

    stops = [curve.stop for curve in curves if curve.stop is not None]
    return Chart(label, list(map(line, drawn)), stops, len(curves) - len(stops), first, last, span)
