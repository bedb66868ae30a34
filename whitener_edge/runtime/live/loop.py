"""The live loop. One thread drains the source, one processes the newest frame."""

import itertools
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from threading import Event, Thread

from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError, FrameError
from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.mailbox import Mailbox
from whitener_edge.runtime.live.sinks import Sink, SinkThread
from whitener_edge.runtime.live.sources import Source
from whitener_edge.runtime.live.stats import Meter, Stats

_log = logging.getLogger(__name__)


class LiveLoop:
    """Starts at once, and closes its source and sinks when it ends.

    Where `process` gives None, the raw frame goes out, marked as such.
    """

    def __init__(
        self,
        source: Source,
        process: Callable[[Array], Array | None],
        sinks: Sequence[Sink],
        frames: int | None,
    ) -> None:
        self.errors: list[Exception] = []
        self.ended = Event()
        self._process = process
        self._newest: Mailbox[Frame] = Mailbox(1)
        self._stopping, self._warm = Event(), Event()
        self._meter = Meter()
        self._failing = False
        self._sinks = [SinkThread(sink, self._on_sink_error) for sink in sinks]
        self._sinks_failed = 0
        capture = Thread(target=self._capture, args=(source, frames), daemon=True)
        for thread in (*self._sinks, capture, Thread(target=self._deliver, daemon=True)):
            thread.start()

    @property
    def stats(self) -> Stats:
        missed = sum(sink.mailbox.displaced for sink in self._sinks)
        return self._meter.stats(self._newest.displaced, missed)

    def stop(self) -> None:
        self._stopping.set()

    def _capture(self, source: Source, frames: int | None) -> None:
        try:
            with closing(source):
                for frame in itertools.islice(source.frames(self._stopping), frames):
                    if self._stopping.is_set():
                        break
                    self._newest.put(frame)
                    # The first frame sets up the backend. A file's clock starts after that.
                    self._warm.wait()
        except Exception as error:
            self.errors.append(error)
        finally:
            self._newest.close()

    def _deliver(self) -> None:
        try:
            for captured in self._newest:
                frame = self._processed(captured)
                for sink in self._sinks:
                    sink.mailbox.put(frame)
                self._meter.count(frame.captured, time.monotonic(), frame.denoised is None)
                self._warm.set()
        except Exception as error:
            self.errors.append(error)
        finally:
            self._stopping.set()
            self._warm.set()
            for sink in self._sinks:
                sink.mailbox.close()
            for sink in self._sinks:
                sink.join()
            self.ended.set()

    def _processed(self, frame: Frame) -> Frame:
        """If the backend fails, the raw frame goes on: a noisy picture is better than none."""
        try:
            frame = replace(frame, denoised=self._process(frame.raw))
            self._failing = False
        except (ArgumentError, FrameError):
            raise  # a wrong setting, which no later frame will mend
        except Exception as error:
            if not self._failing:
                _log.warning("denoising failed, so frames pass through as they are: %s", error)
            self._failing = True
        return frame

    def _on_sink_error(self, error: Exception) -> None:
        """A full disk must not take the picture off the screen, so the other sinks go on."""
        self.errors.append(error)
        self._sinks_failed += 1
        if self._sinks_failed == len(self._sinks):
            self.stop()
        else:
            _log.warning("an output failed, and the others go on: %s", error)
