"""The quality score of every frame of a file, or of a folder of them."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whitener_edge import media
from whitener_edge.errors import WhitenerError, reading
from whitener_edge.frames.value_range import StreamRange
from whitener_edge.media.base import NoPictureError, StoredFrame
from whitener_edge.media.listing import ListedFile, list_media
from whitener_edge.offline.workers import map_ahead
from whitener_edge.runtime.cores import usable_cores
from whitener_edge.sdk.scorer import QualityScorer

_MOST_THREADS = 8


class FrameScore(NamedTuple):
    file: str
    frame: int  # from 1
    seconds: float | None
    score: float


def scores_of(source: Path, scorer: QualityScorer, problems: list[str]) -> Iterator[FrameScore]:
    """Add what cannot be read to `problems`. `scorer` is called from several threads."""
    listing = list_media(source)
    problems += listing.problems

    def frames_of(file: ListedFile) -> Iterator[tuple[str, StoredFrame, int]]:
        try:
            with media.open(listing.root / file.name, file.kind) as opened:
                numbers, values = [], StreamRange(scorer.bit_depth)
                for frame in opened.frames():
                    if frame.unrelated:
                        values.reset()
                    numbers.append(frame.number)
                    yield file.name, frame, values.white_for(frame.pixels, frame.bits)
                problems.extend(opened.problems(numbers))
        except WhitenerError as error:
            if not (listing.is_folder and isinstance(error, NoPictureError)):
                problems.append(str(error))

    def scored(item: tuple[str, StoredFrame, int]) -> FrameScore:
        name, frame, white = item
        pixels = frame.pixels
        # Outliers may be above an estimated white. Above a stated bit depth, they are an error.
        if pixels.itemsize > 1 and not scorer.bit_depth:
            pixels = np.minimum(pixels, white)
        with reading(listing.root / name):
            score = scorer(white - pixels if frame.inverted else pixels, white.bit_length())
        return FrameScore(name, frame.number + 1, frame.seconds, score)

    frames = (item for file in listing.files for item in frames_of(file))
    yield from map_ahead(scored, frames, min(usable_cores(), _MOST_THREADS))
