"""A recording, with each frame at the time of its capture."""

import itertools
import logging
import os
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from whitener_edge.cores import give_way
from whitener_edge.errors import MediaError, writing
from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.sinks.base import Sink
from whitener_edge.runtime.video_encoding import check_video_name
from whitener_edge.runtime.video_reader import TimedPixels
from whitener_edge.runtime.video_writer import VideoWriter
from whitener_edge.staging import refuse_to_replace

_log = logging.getLogger(__name__)
_TICK = Fraction(1, 1000)


class Recording(Sink):
    """When the frames change in size or format, it goes on in a new file: none is scaled."""

    backlog = 16

    def __init__(self, path: Path, overwrite: bool) -> None:
        check_video_name(path)
        if not overwrite:
            refuse_to_replace(path)
        # Found now, and not once the procedure has begun.
        folder = next(each for each in path.absolute().parents if each.exists())
        if path.is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise MediaError(f"cannot write {path}: give a file in a folder that you may write to")
        self._parts, self._overwrite = [path], overwrite
        self._writer: VideoWriter | None = None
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
        self._writer.write(TimedPixels(frame.pixels, self._last_tick * _TICK, duration))

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()

    def _next_part(self, frame: Frame) -> VideoWriter:
        first = self._parts[0]
        if self._writer:
            self.close()
            numbers = itertools.count(len(self._parts) + 1)
            names = (first.with_stem(f"{first.stem}-{number}") for number in numbers)
            self._parts.append(next(each for each in names if not os.path.lexists(each)))
            _log.warning("the picture's format has changed; recording to %s", self._parts[-1])
        else:
            give_way()  # a recording can wait for a core, and the live picture cannot
        path = self._parts[-1]
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            may_replace = self._overwrite and path == first
            return VideoWriter(path, frame.format, frame.pixels.shape[:2], _TICK, may_replace)
