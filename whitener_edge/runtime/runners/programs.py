"""The loaded graphs of one denoiser: one for each of the most recent frame formats."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from weakref import WeakSet

from whitener_edge.errors import BackendError, first_line
from whitener_edge.runtime.backends.base import Program
from whitener_edge.runtime.graphs.frame_format import FrameFormat

FORMATS_KEPT = 4  # each prepared format holds the working memory for its frame size
_SECONDS_UNTIL_REBUILD = 30  # a failed build is tried again, since memory may have been freed


class Programs:
    def __init__(self, load: Callable[[FrameFormat], Program], always_in_background: bool) -> None:
        self._load, self._always_in_background = load, always_in_background
        # Ordered from the least to the most recently used.
        self._programs: dict[FrameFormat, Future[Program]] = {}
        self._failed_at: float | None = None
        self.renew_threads()
        _all.add(self)

    def renew_threads(self) -> None:
        """Call this after a fork: the child has none of the threads that held a lock or a load."""
        self._lock, self._builder = Lock(), ThreadPoolExecutor(1, "whitener-build")
        self._programs = {form: each for form, each in self._programs.items() if each.done()}

    def get(self, form: FrameFormat) -> Program:
        program = self._future(form, self._always_in_background)
        if failure := program.exception():
            self._forget_in_time(form)
            # A new error each time: raising the stored one would add every frame to its traceback.
            raise BackendError(first_line(failure)) from failure
        return program.result()

    def is_ready(self, form: FrameFormat) -> bool:
        """Return whether `get` would return at once. If not, the load has started."""
        return self._future(form, in_background=True).done()

    def clear(self) -> None:
        with self._lock:
            for program in self._programs.values():
                program.cancel()
            self._programs.clear()

    def _future(self, form: FrameFormat, in_background: bool) -> Future[Program]:
        with self._lock:
            program = self._programs.pop(form, None) or self._start_loading(form, in_background)
            self._programs[form] = program
            if len(self._programs) > FORMATS_KEPT:
                del self._programs[next(iter(self._programs))]
            return program

    def _start_loading(self, form: FrameFormat, in_background: bool) -> Future[Program]:
        if in_background:
            return self._builder.submit(self._load, form)
        loaded: Future[Program] = Future()
        loaded.set_result(self._load(form))
        return loaded

    def _forget_in_time(self, failed: FrameFormat) -> None:
        with self._lock:
            self._failed_at = self._failed_at or time.monotonic()
            if time.monotonic() - self._failed_at >= _SECONDS_UNTIL_REBUILD:
                self._failed_at = None
                self._programs.pop(failed, None)


def _after_fork() -> None:
    for programs in _all:
        programs.renew_threads()


_all: WeakSet[Programs] = WeakSet()
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_after_fork)
