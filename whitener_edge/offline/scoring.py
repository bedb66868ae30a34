"""The quality score of every frame of a file, or of a folder of them."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whitener_edge.cores import usable_cores
from whitener_edge.errors import BackendError, WhitenerError, reading
from whitener_edge.frames.value_range import StreamRange, extent_of
from whitener_edge.offline.cleaning.plan import Plan, Task, inputs_of
from whitener_edge.offline.cleaning.writers.base import Frame, NoPictureError
from whitener_edge.offline.cleaning.writers.opening import open_recording
from whitener_edge.offline.workers import map_ahead
from whitener_edge.sdk.scorer import QualityScorer

_MOST_THREADS = 8


class FrameScore(NamedTuple):
    file: str
    frame: int  # from 1
    seconds: float | None
    score: float


def scores_of(source: Path, scorer: QualityScorer, problems: list[str]) -> Iterator[FrameScore]:
    """What cannot be read is added to `problems`. `scorer` is called from several threads."""
    plan = inputs_of(source)
    problems += plan.problems

    def scored(item: tuple[Task, Frame, int]) -> FrameScore:
        task, frame, bits = item
        pixels, white = frame.pixels, (1 << bits) - 1
        # Outliers may be above a white that was found, but not above one that was stated.
        if pixels.itemsize > 1 and not scorer.bit_depth:
            pixels = np.minimum(pixels, white)
        with reading(plan.root / task.name):
            score = scorer(white - pixels if frame.inverted else pixels, bits)
        return FrameScore(task.name, frame.number + 1, frame.seconds, score)

    frames = (
        item for task in plan.tasks for item in _frames(plan, task, scorer.bit_depth, problems)
    )
    yield from map_ahead(scored, frames, min(usable_cores(), _MOST_THREADS))


def _frames(
    plan: Plan, task: Task, stated_bits: int | None, problems: list[str]
) -> Iterator[tuple[Task, Frame, int]]:
    try:
        with tempfile.TemporaryDirectory() as scratch:
            recording = open_recording(plan, task, Path(scratch))
            assert recording
            with closing(recording):
                numbers, values = [], StreamRange()
                for frame in recording.frames(0):
                    values = StreamRange() if frame.unrelated else values
                    bits = 8 if frame.pixels.itemsize == 1 else stated_bits or frame.bits
                    bits = bits or values.white_for(extent_of(frame.pixels)).bit_length()
                    numbers.append(frame.number)
                    yield task, frame, bits
                problems += recording.damage(numbers)
    except BackendError:
        raise
    except WhitenerError as error:
        if not (plan.is_folder and isinstance(error, NoPictureError)):
            problems.append(str(error))
