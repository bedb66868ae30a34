"""A recording, with each frame at the time of its capture."""

import itertools
import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from whitener_edge.errors import writing
from whitener_edge.frames.blend import Blend
from whitener_edge.media.video.encoding import check_video_name
from whitener_edge.runtime.cores import give_way
from whitener_edge.runtime.live.frame import STATUS_LABELS, Frame
from whitener_edge.runtime.live.sinks.base import Sink
from whitener_edge.runtime.live.sinks.video_writer import LiveVideoWriter
from whitener_edge.staging import check_writable, claimed, refuse_to_replace

_log = logging.getLogger(__name__)
_TICK = Fraction(1, 1000)


class Origin(NamedTuple):
    """What a recording needs to know about its run."""

    provenance: str
    blend: Blend  # the controls that `provenance` states
    files: Sequence[Path]  # the source's files, whose permissions the recording follows


class RecordingSink(Sink):
    """If the frames change in size or format, the recording continues in a new file.

    A subtitle marks each frame that was not denoised, or had other controls than the first.
    """

    backlog = 16

    def __init__(self, path: Path, overwrite: bool, origin: Origin) -> None:
        check_video_name(path)
        check_writable(path)
        with ExitStack() as claims:
            claims.enter_context(claimed(path))
            if not overwrite:
                refuse_to_replace(path)
            self._claims, self._origin = claims.pop_all(), origin
        self._later_claim = self._claims.enter_context(ExitStack())  # locks the current file
        self._parts, self._overwrite = [path], overwrite
        self._writer: LiveVideoWriter | None = None
        self._kind: object = None

    @property
    def name(self) -> str:
        first, *later = self._parts
        return f"{first} to {later[-1].name}" if later else str(first)

    def write(self, frame: Frame) -> None:
        kind = (frame.pixels.shape, replace(frame.format, rate=_TICK))
        if not self._writer or kind != self._kind:
            self._writer = self._next_part(frame)
            self._kind, self._started, self._last_tick = kind, frame.captured, -1
        tick = round((frame.captured - self._started) / _TICK)
        self._last_tick = max(tick, self._last_tick + 1)
        duration = 1 / frame.format.rate
        subtitle = STATUS_LABELS.get(frame.status)
        if not subtitle and frame._blend != self._origin.blend:
            subtitle = str(frame._blend)
        self._writer.write(frame.pixels, self._last_tick * _TICK, duration, subtitle)

    def close(self) -> None:
        with self._claims:
            self._close_part()

    def _close_part(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()

    def _next_part(self, frame: Frame) -> LiveVideoWriter:
        first = self._parts[0]
        if self._writer:
            self._close_part()
            numbers = itertools.count(len(self._parts) + 1)
            names = (first.with_stem(f"{first.stem}-{number}") for number in numbers)
            self._parts.append(next(each for each in names if not os.path.lexists(each)))
            self._later_claim.close()
            self._later_claim.enter_context(claimed(self._parts[-1]))
            _log.warning("the picture's format has changed; recording to %s", self._parts[-1])
        else:
            give_way()  # a recording can wait for a core, and the live picture cannot
        path, origin = self._parts[-1], self._origin
        with writing(path):
            return LiveVideoWriter(
                path, frame.format, frame.pixels.shape[:2], _TICK,
                replace=self._overwrite and path == first,
                provenance=f"{origin.provenance}; subtitles mark the frames that were not denoised",
                sources=[*origin.files, *self._parts[:-1]],
            )  # fmt: skip
