"""The thread that feeds one sink, so that a slow or stuck sink delays nothing else."""

import time
from collections.abc import Callable
from contextlib import closing
from threading import Lock, Thread

from whitener_edge.errors import MediaError, first_line
from whitener_edge.runtime.live.addresses import scrubbed
from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.mailbox import Mailbox
from whitener_edge.runtime.live.sinks.base import Sink
from whitener_edge.runtime.live.stats import Durations, OutputStats

_RETRY_SECONDS = 1.0
_PATIENCE_SECONDS = 5.0


class Outlet(Thread):
    def __init__(
        self, sink: Sink, on_error: Callable[[Exception], None], warn: Callable[[str], None]
    ) -> None:
        super().__init__(name="whitener-sink", daemon=True)
        self._sink, self._on_error, self._warn = sink, on_error, warn
        self._mailbox: Mailbox[Frame] = Mailbox(sink.backlog)
        self._lock = Lock()
        self._offered = self._written = self._missed = 0
        self._latencies = Durations()
        self._problem: str | None = None
        self._has_ended = False
        self._busy_since: float | None = None
        self._retry_at = 0.0

    @property
    def stats(self) -> OutputStats:
        with self._lock:
            missed = self._offered - self._written if self._has_ended else self._missed
            latency = self._latencies.summary()
            problem = self._problem and scrubbed(self._problem)
            return OutputStats(self._sink.name, self._written, missed, latency, problem)

    def offer(self, frame: Frame) -> None:
        with self._lock:
            self._offered += frame.status != "no_signal"
        if turned_out := self._mailbox.put(frame):
            self._count(turned_out, is_written=False)

    def close(self) -> None:
        """No more frames will come."""
        self._mailbox.close()

    def finish(self) -> None:
        """Wait until the sink has written its remaining frames, unless it is stuck."""
        while self.is_alive():
            self.join(0.05)
            since = self._busy_since
            if since and time.monotonic() - since > _PATIENCE_SECONDS:
                self._end()
                self._problem = f"the output {self._sink.name} is blocked, and was left unfinished"
                if self._sink.backlog > 1:  # this sink stores frames, so some are lost
                    self._on_error(MediaError(self._problem))
                else:
                    self._warn(self._problem)
                return
        if self._sink.reconnects and self._problem and not self._written:
            self._on_error(MediaError(self._problem))

    def run(self) -> None:
        try:
            with closing(self._sink):
                for frame in self._mailbox:
                    self._busy_since = time.monotonic()
                    self._count(frame, self._try_to_write(frame))
                    self._busy_since = None
                self._busy_since = time.monotonic()
        except Exception as error:
            self._problem = first_line(error)
            self._on_error(error)
        finally:
            self._busy_since = None
            self._end()

    def _try_to_write(self, frame: Frame) -> bool:
        if time.monotonic() < self._retry_at:
            return False
        try:
            self._sink.write(frame)
        except OSError as error:
            if not self._sink.reconnects:
                raise
            if first_line(error) != self._problem:
                self._warn(f"an output is away, reconnecting: {first_line(error)}")
            self._problem, self._retry_at = first_line(error), time.monotonic() + _RETRY_SECONDS
            return False
        if self._problem and not self._has_ended:
            self._warn(f"{self._sink.name} is back")
            self._problem = None
        return True

    def _count(self, frame: Frame, is_written: bool) -> None:
        with self._lock:
            if frame.status == "no_signal" or self._has_ended:
                return
            self._written += is_written
            self._missed += not is_written
            if is_written:
                self._latencies.add(time.monotonic() - frame.captured)

    def _end(self) -> None:
        with self._lock:
            self._has_ended = True
        self._mailbox.close()
        for _ in self._mailbox:
            pass  # frees the backlog
