"""The quality score of every frame of a file, or of a folder of them."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np

from whitener_edge import media
from whitener_edge.errors import WhitenerError, reading
from whitener_edge.frames.value_range import StreamRange
from whitener_edge.media.base import NoPictureError, StoredFrame
from whitener_edge.media.listing import ListedFile, list_media
from whitener_edge.offline.measures import RepeatFinder, in_levels, look_of, noise_of
from whitener_edge.offline.table import TableRow
from whitener_edge.offline.workers import map_ahead
from whitener_edge.runtime.cores import usable_cores
from whitener_edge.sdk.scorer import QualityScorer

_MOST_THREADS = 8


_Item = tuple[TableRow, tuple[StoredFrame, int] | None]  # a row, and its frame and white


def scored(scorer: QualityScorer, frame: StoredFrame, white: int) -> float:
    pixels = frame.pixels
    # Outliers may be above an estimated white. Above a stated bit depth, they are an error.
    if pixels.itemsize > 1 and not scorer.bit_depth:
        pixels = np.minimum(pixels, white)
    return scorer(white - pixels if frame.inverted else pixels, white.bit_length())


def with_whites(
    frames: Iterable[StoredFrame], bit_depth: int | None
) -> Iterator[tuple[StoredFrame, int]]:
    """Pair each frame of one file with its value of full brightness."""
    values = StreamRange(bit_depth)
    for frame in frames:
        if frame.unrelated:
            values.reset()
        yield frame, values.white_for(frame.pixels, frame.bits)


def scores_of(source: Path, scorer: QualityScorer, with_measures: bool) -> Iterator[TableRow]:
    """Yield a row for each frame and each problem. `scorer` is called from several threads."""
    listing = list_media(source)
    yield from (TableRow("", None, None, "failed", problem=each) for each in listing.problems)
    finder_of = lru_cache(2)(lambda study: RepeatFinder())

    def frames_of(file: ListedFile) -> Iterator[_Item]:
        numbers, problems = [], []
        try:
            with media.open(listing.root / file.name, file.kind) as opened:
                finder = (
                    finder_of(os.path.dirname(file.name)) if opened.is_still else RepeatFinder()
                )
                for frame, white in with_whites(opened.frames(), scorer.bit_depth):
                    numbers.append(frame.number)
                    row = TableRow(file.name, frame.number + 1, frame.seconds, "scored")
                    if with_measures:
                        row = row._replace(repeats=finder(in_levels(frame.pixels, white)))
                    yield row, (frame, white)
                problems = opened.problems(numbers)
        except WhitenerError as error:
            if not (listing.is_folder and isinstance(error, NoPictureError)):
                problems = [str(error)]
        status = "damaged" if numbers else "failed"
        yield from ((TableRow(file.name, None, None, status, problem=p), None) for p in problems)

    def measured(item: _Item) -> TableRow:
        row, picture = item
        if not picture:
            return row
        frame, white = picture
        with reading(listing.root / row.file):
            row = row._replace(score=scored(scorer, frame, white))
        if not with_measures:
            return row
        look = look_of(levels := in_levels(frame.pixels, white, frame.inverted))
        return row._replace(
            noise_before=noise_of(levels), brightness=look.brightness, burnt_out=look.burnt_out,
            sharpness=look.sharpness,
        )  # fmt: skip

    frames = (item for file in listing.files for item in frames_of(file))
    yield from map_ahead(measured, frames, min(usable_cores(), _MOST_THREADS))
