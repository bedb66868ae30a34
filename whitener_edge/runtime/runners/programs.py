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
    def __init__(self, load: Callable[[FrameFormat], Program], in_background: bool) -> None:
        self._load, self._in_background = load, in_background
        # Ordered from the least to the most recently used.
        self._programs: dict[FrameFormat, Future[Program]] = {}
        self._lock = Lock()
        self._failed_at: float | None = None
        self._builder = ThreadPoolExecutor(1, "whitener-build")
        _all.add(self)

    def get(self, form: FrameFormat) -> Program:
        program = self._future(form)
        if failure := program.exception():
            self._forget_in_time(form)
            # A new error each time: raising the stored one would add every frame to its traceback.
            raise BackendError(first_line(failure)) from failure
        return program.result()

    def is_ready(self, form: FrameFormat) -> bool:
        """Return whether `get` would return at once. If not, the load has started."""
        return self._future(form).done()

    def clear(self) -> None:
        with self._lock:
            for program in self._programs.values():
                program.cancel()
            self._programs.clear()

    def _future(self, form: FrameFormat) -> Future[Program]:
        with self._lock:
            program = self._programs.pop(form, None) or self._start_loading(form)
            self._programs[form] = program
            if len(self._programs) > FORMATS_KEPT:
                del self._programs[next(iter(self._programs))]
            return program

    def _start_loading(self, form: FrameFormat) -> Future[Program]:
        if self._in_background:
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


def _renew_locks() -> None:
    """Replace the locks after a fork, since a thread that held one does not exist in the child."""
    for programs in _all:
        programs._lock = Lock()


_all: WeakSet[Programs] = WeakSet()
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_renew_locks)
