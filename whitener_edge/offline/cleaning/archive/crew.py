"""Giving units of work to the workers, and following them."""

import hashlib
import math
import os
import time
from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import dataclass, replace
from multiprocessing import current_process
from typing import Any, NamedTuple

from whitener_edge.errors import WhitenerError
from whitener_edge.offline.cleaning.archive.assignment import Assignment, Watch
from whitener_edge.offline.cleaning.archive.worker import CleaningWorker, work_in_pool
from whitener_edge.offline.pools import DaskPool, LocalPool, WorkerPool
from whitener_edge.offline.workers import map_ahead
from whitener_edge.resources import Resource
from whitener_edge.runtime.backends.cuda_driver import visible_gpus
from whitener_edge.runtime.cores import usable_cores

OnProgress = Callable[[float, int], None]  # the share done, and the frames done
# A worker may be killed for many reasons. After this many deaths, the unit is the likely cause.
_MOST_DEATHS = 12
_SECONDS_PER_PROGRESS = 0.25
_QUEUED_PER_SLOT, _LEAST_QUEUED = 2, 32
# Under both of these, a job ends sooner than other processes could start.
_FEW_UNITS, _FEW_BYTES = 8, 16_000_000
_MEMORY_PER_WORKER = 1_500_000_000
_CORES_PER_GPU_WORKER, _MOST_WORKERS_PER_GPU = 4, 4


class WorkerLostError(WhitenerError):
    """Every worker that took this unit died."""


class Order[Item](NamedTuple):
    """One unit of work."""

    name: str  # no other unit of the same method has it
    item: Item
    weight: float = 0  # in the units of `Tally`


@dataclass
class Tally:
    """The progress of a job, which fills a part of the bar."""

    on_progress: OnProgress
    total: float
    done: float = 0
    frames: int = 0
    part: tuple[float, float] = (0, 1)

    def show(self, weight: float = 0, frames: int = 0) -> None:
        """The arguments count the units that are under way."""
        (low, high), share = self.part, min(1, (self.done + weight) / (self.total or 1))
        self.on_progress(low + (high - low) * share, self.frames + frames)


type UnitMethod[Item, Result] = Callable[[CleaningWorker, Item, Watch], Result]
type Results[Item, Result] = Generator[tuple[Item, Result | WorkerLostError], None, None]


class Crew(Resource):
    """The workers of one job."""

    assignment: Assignment
    size = 1

    @abstractmethod
    def results[Item, Result](
        self,
        method: UnitMethod[Item, Result],
        orders: Iterable[Order[Item]],
        tally: Tally | None = None,
    ) -> Results[Item, Result]:
        """Yield each order's item with its result, as they finish."""


class _CallerError(BaseException):
    """Carries an error of the progress function past the handling of bad files."""


class OwnProcess(Crew):
    def __init__(self, assignment: Assignment) -> None:
        self.assignment, self._worker = assignment, CleaningWorker(assignment)

    def results[Item, Result](
        self,
        method: UnitMethod[Item, Result],
        orders: Iterable[Order[Item]],
        tally: Tally | None = None,
    ) -> Results[Item, Result]:
        worker, shared = self._worker, Watch()
        worker.assignment = self.assignment

        def followed(order: Order[Item]) -> tuple[Order[Item], Result]:
            def show(share: float, frames: int) -> None:
                try:
                    if tally:
                        tally.show(share * order.weight, frames)
                except Exception as error:
                    raise _CallerError(error) from None

            try:
                return order, method(worker, order.item, Watch(show))
            except _CallerError as carrier:
                raise carrier.args[0] from None

        def beside_others(order: Order[Item]) -> tuple[Order[Item], Result]:
            return order, method(worker, order.item, shared)

        # One fit may be a single tile, which keeps only one core busy.
        done = (
            map_ahead(beside_others, orders, worker.prior.frames_at_once, shared.abandoned)
            if method is CleaningWorker.fit
            else (followed(order) for order in orders)
        )
        with closing(done):
            for order, result in done:
                yield order.item, result
                if tally:
                    tally.done += order.weight
                    if (
                        method is CleaningWorker.fit
                    ):  # the other units have shown their own progress
                        tally.show()

    def close(self) -> None:
        self._worker.close()


class PoolCrew(Crew):
    def __init__(self, assignment: Assignment, pool: WorkerPool) -> None:
        self.assignment, self._pool, self.size = assignment, pool, pool.slots

    def results[Item, Result](
        self,
        method: UnitMethod[Item, Result],
        orders: Iterable[Order[Item]],
        tally: Tally | None = None,
    ) -> Results[Item, Result]:
        # The largest go first, so that no worker is left with a long study at the end.
        waiting = deque(sorted(orders, key=lambda order: -order.weight))
        running: dict[Future[Result], tuple[str, Order[Item]]] = {}
        deaths: Counter[str] = Counter()
        most_queued, shown_at = max(_LEAST_QUEUED, _QUEUED_PER_SLOT * self.size), 0.0
        try:
            while waiting or running:
                while waiting and len(running) < most_queued:
                    order = waiting.popleft()
                    label = os.fsencode(f"{method.__name__} {order.name}")
                    name = hashlib.sha256(label).hexdigest()[:24]
                    arguments = self.assignment, method, name, order.item
                    running[self._pool.submit(work_in_pool, *arguments)] = name, order
                for future in wait(running, _SECONDS_PER_PROGRESS, FIRST_COMPLETED).done:
                    name, order = running.pop(future)
                    try:
                        result: Result | WorkerLostError = future.result()
                    except Exception as error:
                        if not (died := self._pool.deaths_in(error)):
                            raise
                        deaths[name] += died
                        if deaths[name] < _MOST_DEATHS:
                            waiting.appendleft(order)
                            continue
                        result = WorkerLostError(f"its worker died {deaths[name]} times")
                    yield order.item, result
                    if tally:
                        tally.done += order.weight
                is_due = time.monotonic() - shown_at >= _SECONDS_PER_PROGRESS
                if tally and (is_due or not (waiting or running)):
                    shown_at = time.monotonic()
                    self._show(tally, dict(running.values()))
        finally:
            for future in running:
                future.cancel()

    def close(self) -> None:
        self._pool.close()

    def _show(self, tally: Tally, running: dict[str, Order[Any]]) -> None:
        notes = [each for each in self.assignment.folder.progress() if each[0] in running]
        weight = sum(share * running[name].weight for name, share, _ in notes)
        tally.show(weight, sum(frames for *_, frames in notes))


def open_crew(
    assignment: Assignment, jobs: int | None, scheduler: str | None, sizes: Sequence[int]
) -> Crew:
    """`sizes` are the bytes of the units that are known so far."""
    if scheduler:
        settings = assignment.settings.with_absolute_paths()
        located = replace(assignment, root=assignment.root.absolute(), settings=settings)
        return PoolCrew(located, DaskPool(scheduler))
    is_small = len(sizes) < _FEW_UNITS and sum(sizes) < _FEW_BYTES
    # The worker of a user's own pool may not start processes.
    if not sizes or jobs == 1 or (is_small and not jobs) or current_process().daemon:
        return OwnProcess(assignment)
    gpus = [] if assignment.settings.options.backend == "onnxruntime" else visible_gpus()
    count = jobs or _useful_workers(sizes, len(gpus))
    if not assignment.settings.dip:  # DIP's fits are further units
        count = min(count, len(sizes))
    return PoolCrew(assignment, LocalPool(count, gpus)) if count > 1 else OwnProcess(assignment)


def _useful_workers(sizes: Sequence[int], gpus: int) -> int:
    import psutil  # slow to load

    count = usable_cores()
    if gpus:  # a worker needs several cores to decode and encode as fast as a GPU denoises
        count = gpus * max(1, min(count // (gpus * _CORES_PER_GPU_WORKER), _MOST_WORKERS_PER_GPU))
    # If one study is much of the work, fewer workers with more cores each end sooner.
    balanced = math.floor(sum(sizes) / (max(sizes) or 1) + 0.25)
    fitting = int(psutil.virtual_memory().available) // _MEMORY_PER_WORKER
    return max(1, min(count, balanced, fitting))
