"""Facts from a DICOM header: the series, the frames' times, and padding."""

import hashlib
import itertools
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydicom import Dataset, dcmread, uid
from pydicom.multival import MultiValue

from whitener_edge.arrays import Array

_SERIES = ("PatientID", "PatientName", "StudyInstanceUID", "SeriesInstanceUID")


_TIMES = ("FrameTime", "FrameTimeVector", "CineRate")


_PADDING = (
    ("PixelPaddingValue", "PixelPaddingRangeLimit"),
    ("FloatPixelPaddingValue", "FloatPixelPaddingRangeLimit"),
    ("DoubleFloatPixelPaddingValue", "DoubleFloatPixelPaddingRangeLimit"),
)


def series_of(path: Path) -> str:
    """Return a key that is equal only for files of the same patient, study and series."""
    facts = [str(path)]
    with suppress(Exception):  # a damaged file is reported later, when it is read
        header = dcmread(path, stop_before_pixels=True, force=True, specific_tags=list(_SERIES))
        if header.get("SeriesInstanceUID"):
            facts = [str(header.get(keyword)) for keyword in _SERIES]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def frame_count(header: Dataset) -> int:
    try:
        return int(header.get("NumberOfFrames") or 1)
    except (TypeError, ValueError) as error:
        raise ValueError("its NumberOfFrames is not a number") from error


def is_video(header: Dataset) -> bool:
    """Return whether the frames follow each other in time."""
    kind = uid.UID(header.get("SOPClassUID") or "").name
    return "Video" in kind or any(header.get(keyword) for keyword in _TIMES)


def padding_in(samples: Array, header: Dataset) -> Array | None:
    """Return a mask of the padding samples, or None if the header states no padding."""
    for keywords in _PADDING:
        ends = [end for end in map(header.get, keywords) if isinstance(end, int | float)]
        if samples.dtype.kind == "i":  # some writers state a negative value as an unsigned one
            ends = [end - 2**16 * (end >= 2**15) for end in ends]
        if ends:
            return (samples >= min(ends)) & (samples <= max(ends))
    return None


def frame_seconds(header: Dataset, count: int) -> list[float] | None:
    steps = values_of(header, "FrameTimeVector")
    if not steps and header.get("FrameTime"):
        steps = [0] + [header.FrameTime] * (count - 1)
    if len(steps) != count:
        return None
    return list(itertools.accumulate(float(step or 0) / 1000 for step in steps))


def values_of(header: Dataset, tag: str | int) -> list:  # type: ignore[type-arg]
    value = header[tag].value if tag in header else None
    if isinstance(value, bytes):  # a list of over 64 kB is stored as unknown
        return list(value.decode().split("\\"))
    if isinstance(value, Sequence | MultiValue) and not isinstance(value, str):
        return list(value)
    return [] if value in (None, "") else [value]
