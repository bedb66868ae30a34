"""Two kinds of worker processes behind one interface: on this machine, and on a Dask cluster."""

import os
import signal
import threading
import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

import cv2

from whitener_edge.errors import BackendError, first_line
from whitener_edge.extras import require_extra
from whitener_edge.media import quiet_parsers
from whitener_edge.resources import Resource
from whitener_edge.runtime.cores import machine_cores, share_cores, usable_cores

_SECONDS_TO_CONNECT, _SECONDS_FOR_A_WORKER = 10, 60
_SECONDS_PER_PARENT_CHECK = 0.2


class WorkerPool(Resource):
    slots: int  # how many calls run at once

    @abstractmethod
    def submit[Result](
        self, function: Callable[..., Result], *arguments: Any
    ) -> Future[Result]: ...

    @abstractmethod
    def deaths_in(self, error: BaseException) -> int:
        """Return how many workers died during the call that raised this. It is mostly 0."""


class LocalPool(WorkerPool):
    """Each worker is a pool of its own. In a shared pool, one crash would end every call."""

    def __init__(self, slots: int, gpus: Sequence[str]) -> None:
        self.slots, self._gpus = slots, gpus
        self._processes = [self._new_process(slot) for slot in range(slots)]
        self._callers = ThreadPoolExecutor(slots)
        self._lock, self._is_closed = threading.Lock(), False
        self._idle: SimpleQueue[int] = SimpleQueue()
        for slot in range(slots):
            self._idle.put(slot)

    def submit[Result](self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        return self._callers.submit(self._call, function, *arguments)

    def deaths_in(self, error: BaseException) -> int:
        return isinstance(error, BrokenExecutor)

    def close(self) -> None:
        self._callers.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._is_closed = True
        for process in self._processes:
            process.shutdown(kill_workers=True)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        slot = self._idle.get()
        try:
            return self._processes[slot].submit(function, *arguments).result()
        except BrokenExecutor:
            with self._lock:
                if not self._is_closed:
                    self._processes[slot] = self._new_process(slot)
            raise
        finally:
            self._idle.put(slot)

    def _new_process(self, slot: int) -> Any:
        # The standard library's workers would run the caller's script again. Loky's do not.
        from loky import ProcessPoolExecutor

        cores = max(1, (usable_cores() + slot) // self.slots)
        variables = {
            "OMP_NUM_THREADS": str(cores),
            "OPENBLAS_NUM_THREADS": str(cores),
            "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # it would take a large study for a leak
        }
        if self._gpus:
            variables["CUDA_VISIBLE_DEVICES"] = self._gpus[slot % len(self._gpus)]
        return ProcessPoolExecutor(
            1, initializer=_start_local_worker, initargs=(os.getpid(), cores), env=variables
        )


def _start_local_worker(parent: int, cores: int) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(_SECONDS_PER_PARENT_CHECK)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent, which stops us
    _prepare_worker(cores)


def _prepare_worker(cores: int) -> None:
    share_cores(cores)
    cv2.setNumThreads(cores)
    quiet_parsers()


class DaskPool(WorkerPool):
    """Dask's own configuration gives the TLS certificates."""

    def __init__(self, address: str) -> None:
        require_extra("cluster", "--scheduler")
        from distributed import Client

        try:
            self._client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except Exception as error:
            raise BackendError(
                f"cannot reach the Dask scheduler at {address}: {first_line(error)}"
            ) from error
        try:
            self._client.wait_for_workers(1, _SECONDS_FOR_A_WORKER)
        except TimeoutError as error:
            self.close()
            raise BackendError(f"the Dask scheduler at {address} has no workers") from error
        self._slots_by_host: Counter[str] = Counter()
        for worker in self._client.scheduler_info(n_workers=-1)["workers"].values():
            self._slots_by_host[worker["host"]] += worker["nthreads"]
        self.slots = max(1, self._slots_by_host.total())
        self._executor = self._client.get_executor(pure=False)

    def submit[Result](self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        future: Future[Result] = self._executor.submit(
            _on_dask_worker, self._slots_by_host, function, *arguments
        )
        return future

    def deaths_in(self, error: BaseException) -> int:
        from distributed import KilledWorker

        if isinstance(error, CancelledError):
            raise BackendError(
                "the Dask scheduler has dropped the work; the same command resumes the job"
            ) from error
        if isinstance(error, ImportError):
            raise BackendError(f"the cluster lacks a library: {first_line(error)}") from error
        # Dask has already moved the call to other workers this many times.
        return error.allowed_failures + 1 if isinstance(error, KilledWorker) else 0

    def close(self) -> None:
        self._client.close()


def _on_dask_worker(slots_by_host: Counter[str], function: Callable[..., Any], *given: Any) -> Any:
    from distributed import get_worker

    slots = slots_by_host[get_worker().ip] or max(slots_by_host.values(), default=1)
    _prepare_worker(max(1, machine_cores() // slots))
    return function(*given)
