"""Giving units of work to the workers, and following them."""

import hashlib
import os
import time
from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from whitener_edge.errors import WhitenerError
from whitener_edge.offline.cleaning.archive.assignment import Assignment, Watch
from whitener_edge.offline.cleaning.archive.tally import Tally
from whitener_edge.offline.cleaning.archive.worker import CleaningWorker, work_in_pool
from whitener_edge.offline.pools import WorkerPool
from whitener_edge.offline.workers import map_ahead
from whitener_edge.resources import Resource

# A worker may be killed for many reasons. After this many deaths, the unit is the likely cause.
_MOST_DEATHS = 12
_SECONDS_PER_PROGRESS = 0.25
_QUEUED_PER_SLOT, _LEAST_QUEUED = 2, 32


class WorkerLostError(WhitenerError):
    """Every worker that took this unit died."""


class Order[Item](NamedTuple):
    """One unit of work."""

    name: str  # no other unit of the same method has it
    item: Item
    weight: float = 0  # in the units of `Tally`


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
        self._worker.assignment = self.assignment
        # One fit may be a single tile, which keeps only one core busy.
        run = self._side_by_side if method is CleaningWorker.fit else self._one_by_one
        return run(method, orders, tally or Tally(lambda share, frames: None, 0))

    def _one_by_one[Item, Result](
        self, method: UnitMethod[Item, Result], orders: Iterable[Order[Item]], tally: Tally
    ) -> Results[Item, Result]:
        def show(weight: float, share: float, frames: int) -> None:
            try:
                tally.show(share * weight, frames)
            except Exception as error:
                raise _CallerError(error) from None

        for order in orders:
            try:
                result = method(self._worker, order.item, Watch(partial(show, order.weight)))
            except _CallerError as carrier:
                raise carrier.args[0] from None
            yield order.item, result
            tally.done += order.weight

    def _side_by_side[Item, Result](
        self, method: UnitMethod[Item, Result], orders: Iterable[Order[Item]], tally: Tally
    ) -> Results[Item, Result]:
        worker, watch = self._worker, Watch()

        def do(order: Order[Item]) -> tuple[Order[Item], Result]:
            return order, method(worker, order.item, watch)

        with closing(map_ahead(do, orders, worker.prior.frames_at_once, watch.abandoned)) as done:
            for order, result in done:
                yield order.item, result
                tally.done += order.weight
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
