"""Measuring a finished file for the table. A worker does this."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.media.base import MediaFile
from whitener_edge.offline.cleaning.plan import Task
from whitener_edge.offline.measures import RepeatFinder, in_levels, look_of, noise_of
from whitener_edge.offline.scoring import scored, with_whites
from whitener_edge.sdk.scorer import QualityScorer

# These columns of `TableRow`, in its order.
MEASURES = np.dtype(
    [
        ("noise_before", "<f4"), ("noise_after", "<f4"), ("score", "<f4"), ("brightness", "<f4"),
        ("burnt_out", "<f4"), ("sharpness", "<f4"), ("repeats", "?"),
    ]
)  # fmt: skip


class MeasureUnit(NamedTuple):
    tasks: Sequence[Task]
    before: Task | None  # the still before the first, which that may repeat


def measures_of(
    source: MediaFile,
    output: MediaFile,
    scorer: QualityScorer,
    bit_depth: int | None,
    finder: RepeatFinder,
    on_share: Callable[[float], None],
) -> Array:
    """The noise before and the repeats are of the input. The rest is of the output as stored."""
    rows = []
    pairs = (with_whites(each.frames(), bit_depth) for each in (source, output))
    for (given, white), (cleaned, own_white) in zip(*pairs, strict=False):
        before = in_levels(given.pixels, white, given.inverted)
        after = in_levels(cleaned.pixels, own_white, cleaned.inverted)
        look, score = look_of(after), scored(scorer, cleaned, own_white)
        noise = noise_of(before), noise_of(after)
        rows.append(
            (*noise, score, look.brightness, look.burnt_out, look.sharpness, finder(before))
        )
        on_share(given.share)
    return np.array(rows, MEASURES)
