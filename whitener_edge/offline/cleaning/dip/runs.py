"""Runs of a recording's frames, in which each fit starts from the one before.

A resumed job is exact because it fits the unfinished run again from its start.
"""

from collections.abc import Container, Generator, Iterable, Iterator
from threading import Event

from whitener_edge.offline.cleaning.treatment import Treated, Treatment
from whitener_edge.offline.dip.prior import DeepImagePrior, DipStream
from whitener_edge.offline.workers import map_ahead

_LONGEST_RUN = 16
# A frame, its run's stream, and two events: the previous fit has ended, and this fit has ended.
_Turn = tuple[Treated, DipStream | None, Event | None, Event]


def follows(number: int, chosen: Container[int]) -> bool:
    return number % _LONGEST_RUN != 0 and number in chosen and number - 1 in chosen


def run_start(number: int, chosen: Container[int]) -> int:
    while follows(number, chosen):
        number -= 1
    return number


def fitted_frames(
    frames: Iterable[Treated], chosen: Container[int], treatment: Treatment, prior: DeepImagePrior
) -> Generator[Treated, None, None]:
    abandoned = Event()

    def turns() -> Iterator[_Turn]:
        stream, before = prior.stream(), None
        for plain in frames:
            number, done = plain.frame.number, Event()
            if plain.frame.unrelated or not follows(number, chosen):
                stream, before = prior.stream(), None
            yield plain, stream if number in chosen else None, before, done
            before = done

    def fitted(turn: _Turn) -> Treated:
        plain, stream, before, done = turn
        try:
            if before:
                before.wait()
            return treatment.fitted(plain, stream, abandoned) if stream else plain
        finally:
            done.set()

    return map_ahead(fitted, turns(), prior.frames_at_once, abandoned)
