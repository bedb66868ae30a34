"""The live loop: the newest frame goes through the guarded backend, and out to every sink."""

import atexit
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from threading import Event, Lock, Thread

from whitener_edge.errors import first_line
from whitener_edge.frames.blend import Blend
from whitener_edge.runtime.live.capture import Capture
from whitener_edge.runtime.live.display import no_signal_card
from whitener_edge.runtime.live.frame import Frame, Status
from whitener_edge.runtime.live.guard import Guard, Process
from whitener_edge.runtime.live.notices import Notices
from whitener_edge.runtime.live.outlet import Outlet
from whitener_edge.runtime.live.sinks.base import Sink
from whitener_edge.runtime.live.sources.base import Captured, Source
from whitener_edge.runtime.live.stats import Deliveries, Stats

_POLL_SECONDS = 0.02
# The card is repeated, since a player shows a frame only after more have arrived.
_SECONDS_PER_CARD = 0.2
_SECONDS_TO_CLOSE_SOURCE = 2.0


@dataclass(frozen=True)
class Rules:
    """The options of `Pipeline`, with times in seconds."""

    frames: int | None
    reconnect: bool
    deadline: float | None
    silence: float | None


class LiveLoop(Thread):
    """Takes a connected source. When the loop ends, it closes the source and the sinks."""

    def __init__(
        self,
        source: Source,
        new_process: Callable[[], Process],
        blend: Callable[[], Blend],
        sinks: Sequence[Sink],
        rules: Rules,
    ) -> None:
        super().__init__(name="whitener-live", daemon=True)
        self.errors: list[Exception] = []
        self.ended = Event()
        self.bypass = self.is_stopping = False
        self._notices, self._silence = Notices(), rules.silence
        warn = self._notices.warn
        self._guard = Guard(new_process, rules.deadline, warn)
        self._capture = Capture(source, rules.frames, rules.reconnect, self._guard.warm_up, warn)
        self._outlets = [Outlet(sink, self._on_sink_error, warn) for sink in sinks]
        self._lock = Lock()
        self._deliveries = Deliveries()
        self._overtaken = self._passed_through = self._signal_losses = self._sinks_failed = 0
        self._last: Frame | None = None
        self._blend, self._breaks = blend, 0

    @property
    def stats(self) -> Stats:
        outputs = tuple(outlet.stats for outlet in self._outlets)
        with self._lock:
            dropped, deliveries = self._capture.dropped + self._overtaken, self._deliveries
            recent_fps, recent_latency_ms = deliveries.recently()
            return Stats(
                frames_in=deliveries.count + dropped,
                frames_out=deliveries.count,
                dropped=dropped,
                passed_through=self._passed_through,
                missed_by_outputs=sum(output.missed for output in outputs),
                fps=deliveries.fps(),
                latency_ms=deliveries.latencies.summary(),
                denoise_ms=self._guard.durations.summary(),
                recent_fps=recent_fps,
                recent_latency_ms=recent_latency_ms,
                status=self._last.status if self._last else "no_signal",
                source=self._capture.source.description,
                signal_losses=self._signal_losses,
                reconnects=self._capture.reconnects,
                backend_faults=self._guard.faults,
                outputs=outputs,
                source_ended=self._capture.has_ended,
            )

    def stop(self) -> None:
        """It takes no lock, so that a signal handler may call it."""
        self.is_stopping = True

    def run(self) -> None:
        atexit.register(self._stop_and_wait)  # for a program that ends without closing it
        for thread in (self._notices, *self._outlets, self._capture):
            thread.start()
        newest = self._capture.newest
        try:
            while not newest.is_spent:
                if self.is_stopping:
                    self._capture.stop()
                if captured := newest.take(_POLL_SECONDS):
                    self._deliver(self._processed(captured))
                elif self._last and not newest.is_spent and self._capture.is_silent(self._silence):
                    self._show_no_signal(self._last)
        except Exception as error:
            self.errors.append(error)
        finally:
            self._close()
            atexit.unregister(self._stop_and_wait)
            self.ended.set()

    def _stop_and_wait(self) -> None:
        self.stop()
        self.ended.wait()

    def _processed(self, captured: Captured) -> Frame:
        status: Status = "bypassed"
        denoised, blend = None, self._blend()
        if self.bypass or blend.is_off or captured.breaks != self._breaks:
            self._guard.forget()
        self._breaks = captured.breaks
        if not (self.bypass or blend.is_off):
            denoised = self._guard.denoise(captured)
            status = "passed_through" if denoised is None else "denoised"
        if denoised is None and (newer := self._capture.newest.take(0)):
            captured = newer
            self._overtaken += 1
        pixels = captured.pixels if denoised is None else denoised
        return Frame(
            pixels, captured.pixels, status, captured.time, captured.format, blend, captured.layout
        )

    def _deliver(self, frame: Frame) -> None:
        with self._lock:
            self._deliveries.add(frame.captured)
            self._passed_through += frame.status != "denoised"
        self._send(frame)
        self._capture.loop_is_idle.set()

    def _show_no_signal(self, last: Frame) -> None:
        now = time.monotonic()
        if last.status != "no_signal":
            self._signal_losses += 1
            self._guard.forget()
            card = no_signal_card(last.raw)
            self._send(Frame(card, card, "no_signal", now, last.format))
        elif now - last.captured >= _SECONDS_PER_CARD:
            self._send(replace(last, captured=now))

    def _send(self, frame: Frame) -> None:
        self._last = frame
        for outlet in self._outlets:
            outlet.offer(frame)

    def _close(self) -> None:
        self.stop()
        self._capture.stop()
        for outlet in self._outlets:
            outlet.close()
        # The integrator's own source may be stuck in a read.
        self._capture.join(_SECONDS_TO_CLOSE_SOURCE)
        if self._capture.error:
            self.errors.insert(0, self._capture.error)
        for outlet in self._outlets:
            outlet.finish()
        self._guard.close()
        self._notices.close()

    def _on_sink_error(self, error: Exception) -> None:
        """The other sinks continue, so that a full disk does not stop the live picture."""
        with self._lock:
            self.errors.append(error)
            self._sinks_failed += 1
        if self._sinks_failed == len(self._outlets):
            self.stop()
        elif not self.is_stopping:
            self._notices.warn(f"an output failed, and the others continue: {first_line(error)}")
