"""Where live frames go. Each sink has its own thread, so a slow one holds up nothing else."""

import os
from collections.abc import Callable
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from threading import Thread
from typing import Protocol, runtime_checkable

from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError
from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.mailbox import Mailbox
from whitener_edge.runtime.video_encoding import check_video_name
from whitener_edge.runtime.video_reader import TimedPixels
from whitener_edge.runtime.video_writer import VideoWriter
from whitener_edge.staging import refuse_to_replace


@runtime_checkable
class Sink(Protocol):
    backlog: int  # frames that may wait for it; beyond that, the oldest is missed

    def write(self, frame: Frame) -> None: ...

    def close(self) -> None: ...


Output = str | os.PathLike[str] | Callable[[Array], object] | Sink


def open_sink(output: Output, overwrite: bool) -> Sink:
    if isinstance(output, Sink):
        return output
    if callable(output):
        return Callback(output)
    if "://" in os.fspath(output):
        raise ArgumentError("a URL is not supported as an output; give a file, or null")
    return Callback(lambda _: None) if output == "null" else Recording(Path(output), overwrite)


class Callback:
    backlog = 1

    def __init__(self, function: Callable[[Array], object]) -> None:
        self._function = function

    def write(self, frame: Frame) -> None:
        # A copy, or whatever the function draws would end up in a recording.
        self._function(frame.pixels.copy())

    def close(self) -> None:
        """A function holds nothing open."""


class Recording:
    """Written in place, with each frame at the time of its capture."""

    backlog = 16
    _TICK = Fraction(1, 1000)

    def __init__(self, path: Path, overwrite: bool) -> None:
        check_video_name(path)
        if not overwrite:
            refuse_to_replace(path)
        self._path = path
        self._writer: VideoWriter | None = None
        self._started = 0.0
        self._last_tick = -1

    def write(self, frame: Frame) -> None:
        if self._writer is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            size = frame.pixels.shape[:2]
            self._writer = VideoWriter(self._path, frame.format, size, self._TICK)
            self._started = frame.captured
        tick = round((frame.captured - self._started) / self._TICK)
        self._last_tick = max(tick, self._last_tick + 1)
        self._writer.write(
            TimedPixels(frame.pixels, self._last_tick * self._TICK, 1 / frame.format.rate)
        )

    def close(self) -> None:
        if self._writer:
            self._writer.close()


class SinkThread(Thread):
    """Feeds one sink until its mailbox is closed, and then closes the sink."""

    def __init__(self, sink: Sink, on_error: Callable[[Exception], None]) -> None:
        super().__init__(name="whitener-edge sink", daemon=True)
        self.mailbox: Mailbox[Frame] = Mailbox(sink.backlog)
        self._sink = sink
        self._on_error = on_error

    def run(self) -> None:
        try:
            with closing(self._sink):
                for frame in self.mailbox:
                    self._sink.write(frame)
        except Exception as error:
            self._on_error(error)
