"""The report's pictures. A worker reads them from the input and from the finished output."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from whitener_edge.arrays import Array, middle_of, to_uint8
from whitener_edge.frames.value_range import ValueRange, range_of
from whitener_edge.media.base import MediaFile, StoredFrame
from whitener_edge.offline.cleaning.enhance import brightened
from whitener_edge.offline.cleaning.plan import Task

REMOVED_GAIN = 4
_LONGEST_SIDE = 640


class SampleRequest(NamedTuple):
    task: Task
    numbers: Sequence[int]  # in the input, in rising order
    places: Sequence[int]  # of the same frames in the output, which lacks the damaged ones


class Sample(NamedTuple):
    """One frame, as PNG files."""

    number: int
    is_cut: bool  # only its middle is shown, since shrinking would hide the noise
    before: bytes
    after: bytes
    removed: bytes


def samples_of(
    request: SampleRequest, source: MediaFile, output: MediaFile, is_enhanced: bool
) -> list[Sample]:
    pairs = zip(_frames(source, request.numbers), _frames(output, request.places), strict=False)
    return [
        _sample(given, cleaned, is_enhanced)
        for given, cleaned in pairs
        if given.pixels.shape[:2] == cleaned.pixels.shape[:2]  # an output may be turned upright
    ]


def _frames(file: MediaFile, numbers: Sequence[int]) -> Iterator[StoredFrame]:
    for frame in file.frames(numbers[0]):
        if frame.number in numbers:
            yield frame
        if frame.number >= numbers[-1]:
            return


def _sample(given: StoredFrame, cleaned: StoredFrame, is_enhanced: bool) -> Sample:
    # The frame's own values set white, since a file may state more bits than it uses.
    values, own = (range_of(each.pixels).nominal() for each in (given, cleaned))
    is_alike = (given.pixels.dtype, given.bits) == (cleaned.pixels.dtype, cleaned.bits)
    if is_alike:  # brightening can take a dark frame to a higher bit depth
        values = own = ValueRange(min(values.black, own.black), max(values.white, own.white))
    before, after = _shown(given, values), _shown(cleaned, own)
    unchanged = before
    if is_enhanced:
        unchanged = brightened(np.rint(before * 257), 65535, 65535, np.uint16) / 257
    elif given.is_rescaled and after.std():  # each file was stretched to its own range
        after = np.polyval(np.polyfit(after.ravel(), before.ravel(), 1), after)
    removed = 128 + REMOVED_GAIN * (np.atleast_3d(unchanged) - np.atleast_3d(after))
    files = (
        cv2.imencode(".png", to_uint8(np.rot90(each, given.turns) / 255))[1].tobytes()
        for each in (before, after, removed)
    )
    return Sample(given.number, max(given.pixels.shape[:2]) > _LONGEST_SIDE, *files)


def _shown(frame: StoredFrame, values: ValueRange) -> Array:
    middle = middle_of(frame.pixels, _LONGEST_SIDE, _LONGEST_SIDE).clip(*values)
    levels = (middle - float(values.black)) * (255 / values.span)
    return np.asarray(255 - levels if frame.inverted else levels)
