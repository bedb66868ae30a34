"""The ways to set a tensor's 8-bit range from what it has been seen to hold."""

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.calibration.precision.statistics import BINS, Statistics

Range = tuple[float, float]
_PERCENTILES = (98, 94, 87, 75, 55)
_ENTROPY_LEVELS = 128


def candidate_ranges(statistics: Statistics, source: str) -> dict[str, Range]:
    """Return a range for each method. A percentile is the share of examples that fit wholly."""
    lows, highs = np.transpose(statistics.extremes[source])
    spans = {"min-max": (lows.min(), highs.max())}
    for share in _PERCENTILES:
        spans[f"percentile {share}"] = (
            np.percentile(lows, 100 - share),
            np.percentile(highs, share),
        )
    limit = entropy_cut(statistics.histogram(source)) * max(-lows.min(), highs.max())
    spans["entropy"] = (max(lows.min(), -limit), min(highs.max(), limit))
    return {
        name: (min(float(low), 0), max(float(high), 1e-6)) for name, (low, high) in spans.items()
    }


def entropy_cut(histogram: Array) -> float:
    """The share of the histogram to keep, so that clipping and coarse steps change it least."""

    def divergence(kept: int) -> float:
        true = histogram[:kept].astype(float)
        filled = true.reshape(_ENTROPY_LEVELS, -1) > 0
        levels = true.reshape(filled.shape).sum(1) / np.maximum(filled.sum(1), 1)
        coarse = (levels[:, None] * filled).ravel() + 1e-9
        true[-1] += histogram[kept:].sum()
        true, coarse = (true + 1e-9) / (true + 1e-9).sum(), coarse / coarse.sum()
        return float(np.sum(true * np.log(true / coarse)))

    return min(range(BINS, _ENTROPY_LEVELS, -_ENTROPY_LEVELS), key=divergence) / BINS
