"""Keeping the picture live when the backend fails or stalls."""

import statistics
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event, Thread

from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError, FrameError, first_line
from whitener_edge.runtime.live.mailbox import Mailbox
from whitener_edge.runtime.live.sources.base import Captured
from whitener_edge.runtime.live.stats import Durations

# Returns the denoised frame as a new array, or None while the backend is not ready.
Process = Callable[[Captured], Array | None]

_TIMES_THE_USUAL, _LEAST_DEADLINE, _LONGEST_DEADLINE = 3, 0.15, 1.0
_FIRST_PROBATION, _LONGEST_PROBATION, _RELAPSE_SECONDS = 1.0, 16.0, 10.0
_STUCK_SECONDS, _MOST_STUCK = 3.0, 3


@dataclass
class _Call:
    frame: Captured
    deadline: float
    is_first: bool  # the first frame of a video, so the stream must be reset
    started: float = field(default_factory=time.monotonic)
    done: Event = field(default_factory=Event)
    result: Array | None = None
    error: Exception | None = None
    seconds: float = 0.0


class _Worker(Thread):
    def __init__(self, new_process: Callable[[], Process]) -> None:
        super().__init__(name="whitener-denoise", daemon=True)
        self.calls: Mailbox[_Call] = Mailbox(1)
        self._new_process, self._process = new_process, new_process()

    def run(self) -> None:
        for call in self.calls:
            started = time.monotonic()
            try:
                if call.is_first:
                    self._process = self._new_process()
                call.result = self._process(call.frame)
            except Exception as error:
                call.error = error
            call.seconds = time.monotonic() - started
            call.done.set()


class Guard:
    """Runs the backend on another thread, and waits for it only until a deadline.

    After a fault, the backend is on probation: it still gets frames, but the loop does not wait for
    them. It is trusted again once it has worked for some time. That time doubles after each new
    fault, so the picture does not flicker between raw and denoised.

    Use it from one thread at a time.
    """

    def __init__(
        self,
        new_process: Callable[[], Process],
        deadline: float | None,
        warn: Callable[[str], None],
    ) -> None:
        self.faults = 0
        self._warn = warn
        self.durations = Durations()
        self._new_process, self._stated_deadline = new_process, deadline
        self._worker = _Worker(new_process)
        self._stuck: list[_Worker] = []
        # The call that missed its deadline, or that ran during probation.
        self._call: _Call | None = None
        self._kind: object = None
        self._usual: deque[float] = deque(maxlen=15)
        self._has_worked = self._is_broken_off = False
        self._trusted, self._trusted_at = True, -_RELAPSE_SECONDS
        self._probation = 0.0
        self._well_since: float | None = None

    def warm_up(self, frame: Captured) -> None:
        """Run the backend once with a long deadline, so that it can prepare for this frame size."""
        deadline = max(self._stated_deadline or 0, _LONGEST_DEADLINE)
        self._wait_for(self._start(frame, deadline))
        self.forget()

    def forget(self) -> None:
        """Reset the stream, since the next frame does not follow the last one."""
        self._is_broken_off = True

    def denoise(self, frame: Captured) -> Array | None:
        """Return None if the raw frame must be sent instead."""
        if self._call:
            self._review(self._call)
        if self._call:
            return None
        call = self._start(frame, self._stated_deadline)
        if not (self._trusted and self._wait_for(call)):
            return None
        self.durations.add(call.seconds)
        return call.result

    def close(self) -> None:
        self._worker.calls.close()
        # Python may abort if it exits during a call, so wait for a call that is only slow.
        if self._call:
            self._worker.join(self._call.started + _STUCK_SECONDS - time.monotonic())
        elif self._worker.ident:
            self._worker.join()

    def _start(self, frame: Captured, deadline: float | None) -> _Call:
        if (kind := (frame.pixels.shape, frame.pixels.dtype)) != self._kind:
            self._kind = kind
            self._usual.clear()
        usual = statistics.median(self._usual or [_LONGEST_DEADLINE])
        fitting = min(max(_TIMES_THE_USUAL * usual, _LEAST_DEADLINE), _LONGEST_DEADLINE)
        self._call = _Call(frame, deadline or fitting, self._is_broken_off)
        self._is_broken_off = False
        self._worker.calls.put(self._call)
        if not self._worker.ident:
            self._worker.start()
        return self._call

    def _wait_for(self, call: _Call) -> bool:
        if call.done.wait(call.deadline):
            self._call = None
            if call.result is not None:
                self._usual.append(call.seconds)
                self._has_worked = True
                return True
        if isinstance(call.error, ArgumentError | FrameError) and not self._has_worked:
            raise call.error  # a wrong setting would fail on every later frame too
        self._trusted, self._well_since = False, None
        if self._call:
            self._note_fault(f"it took over {1000 * call.deadline:.0f} ms")
        elif call.error:
            self._note_fault(first_line(call.error))
        else:
            self._probation = 0.0  # the backend is not ready yet, which is not a fault
        return False

    def _review(self, call: _Call) -> None:
        now = time.monotonic()
        if not call.done.is_set():
            if now - call.started > call.deadline + _STUCK_SECONDS:
                self._replace_worker()
            return
        self._call = None
        if call.error and not self._probation:
            self._note_fault(first_line(call.error))
        if call.result is None or call.seconds > call.deadline:
            self._well_since = None
            return
        self._usual.append(call.seconds)
        self._well_since = self._well_since or call.started
        if now - self._well_since >= self._probation:
            self._trusted, self._trusted_at = True, now
            if self._probation:
                self._warn("denoising is back")

    def _note_fault(self, cause: str) -> None:
        self.faults += 1
        self.forget()
        is_relapse = time.monotonic() - self._trusted_at < _RELAPSE_SECONDS
        doubled = min(2 * self._probation, _LONGEST_PROBATION) if is_relapse else 0
        self._probation = max(doubled, _FIRST_PROBATION)
        self._warn(f"denoising failed, so frames pass through as they are: {cause}")

    def _replace_worker(self) -> None:
        """A stuck thread cannot be killed, so abandon it and start another."""
        self._stuck = [worker for worker in self._stuck if worker.is_alive()]
        if len(self._stuck) < _MOST_STUCK:
            self._worker.calls.close()
            self._stuck.append(self._worker)
            self._worker, self._call, self._well_since = _Worker(self._new_process), None, None
