"""The thread that reads a source, keeps its newest frame, and reconnects it."""

import math
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from threading import Event, Thread

from whitener_edge.errors import ArgumentError, FrameError, first_line
from whitener_edge.runtime.live.mailbox import Mailbox
from whitener_edge.runtime.live.sources.base import Captured, Source

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_GAPS_OF_SILENCE, _LEAST_SILENCE, _FIRST_SILENCE, _LONGEST_SILENCE = 3, 0.5, 1.0, 2.0
# Seconds. If decoding falls further behind, playback slows down, so that latency stays bounded.
_MOST_LATE = 0.1


class Capture(Thread):
    """Takes a connected source. `newest` is closed when no more frames will come."""

    def __init__(
        self,
        source: Source,
        frames: int | None,
        reconnect: bool,
        warm_up: Callable[[Captured], None],
        warn: Callable[[str], None],
    ) -> None:
        super().__init__(name="whitener-capture", daemon=True)
        self.source = source
        self.newest: Mailbox[Captured] = Mailbox(1)
        self.stopping = Event()
        self.loop_is_idle = Event()
        self.error: Exception | None = None
        self.dropped = self.reconnects = 0
        self.has_ended = False  # the source has no more frames
        self._warm_up, self._warn = warm_up, warn
        self._left = frames or math.inf
        self._reconnect = reconnect and source.reconnects
        self._trouble: str | None = None
        self._heard_at: float | None = None
        self._gaps: deque[float] = deque(maxlen=9)

    def stop(self) -> None:
        self.stopping.set()
        self.newest.close()

    def is_silent(self, stated_seconds: float | None) -> bool:
        """Return whether the source has been silent so long that the picture would look frozen."""
        if self._trouble or self._heard_at is None:
            return True
        gaps = self._gaps.copy()
        fitting = _GAPS_OF_SILENCE * statistics.median(gaps) if gaps else _FIRST_SILENCE
        seconds = stated_seconds or min(max(fitting, _LEAST_SILENCE), _LONGEST_SILENCE)
        return time.monotonic() - self._heard_at > seconds

    def run(self) -> None:
        pause, is_connected = _FIRST_PAUSE, True
        try:
            while self._left and not self.stopping.is_set():
                try:
                    with closing(self.source):
                        if not is_connected:
                            self.source.connect(self.stopping)
                        self._drain()
                    self.has_ended = bool(self._left) and not self.stopping.is_set()
                    return
                except Exception as error:
                    if not self._reconnect or isinstance(error, ArgumentError | FrameError):
                        raise
                    pause = min(2 * pause, _LONGEST_PAUSE) if self._trouble else _FIRST_PAUSE
                    self._note_trouble(first_line(error))
                is_connected = False
                self.stopping.wait(pause)
        except Exception as error:
            self.error = error
        finally:
            self.source.close()
            self.newest.close()

    def _drain(self) -> None:
        frames = self.source.frames(self.stopping)
        for frame in self._paced(frames) if self.source.is_recorded else frames:
            if self.stopping.is_set():
                return
            if not self.source.is_recorded:
                self._note_frame()
            skipped = int(min(frame.skipped, self._left - 1))
            self._left -= skipped + 1
            self.loop_is_idle.clear()
            frame = frame._replace(breaks=frame.breaks + self.reconnects)
            self.dropped += skipped + (self.newest.put(frame) is not None)
            if not self._left:
                return

    def _paced(self, frames: Iterator[Captured]) -> Iterator[Captured]:
        """Release each frame when it is due, with that time, so that slow decoding counts as
        latency.
        """
        origin = None
        asked_at = time.monotonic()
        for frame in frames:
            decoding = time.monotonic() - asked_at
            if origin is None:
                self._warm_up(frame)
                origin = time.monotonic() - frame.time
            elif time.monotonic() - (origin + frame.time) > _MOST_LATE:
                origin = time.monotonic() - frame.time
            self._heard_at = due = origin + frame.time
            self.stopping.wait(due - time.monotonic())
            yield frame._replace(time=due)
            # Decoding would take a core from the backend, so it waits for the loop if there is
            # time.
            self.loop_is_idle.wait(due + 1 / frame.format.rate - 2 * decoding - time.monotonic())
            asked_at = time.monotonic()

    def _note_frame(self) -> None:
        now = time.monotonic()
        if self._trouble:
            self.reconnects += 1
            self._warn(f"the signal is back: {self.source.description}")
        elif self._heard_at is not None:
            self._gaps.append(now - self._heard_at)
        self._heard_at, self._trouble = now, None

    def _note_trouble(self, cause: str) -> None:
        if cause != self._trouble and not self.stopping.is_set():
            self._warn(f"no signal, reconnecting: {cause}")
        self._trouble = cause
