"""The stages of one run: choosing the backend, DIP's fits, and cleaning."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from whitener_edge.errors import BackendError, MediaError, WhitenerError
from whitener_edge.offline.cleaning.archive.crew import (
    Crew,
    OnProgress,
    Order,
    Tally,
    WorkerLostError,
)
from whitener_edge.offline.cleaning.archive.records import FileRecord
from whitener_edge.offline.cleaning.archive.states import FileStates
from whitener_edge.offline.cleaning.archive.units import WorkUnit, studies_of, units_of
from whitener_edge.offline.cleaning.archive.worker import CleaningWorker, FitRuns
from whitener_edge.offline.cleaning.dip.fits import StoredFits
from whitener_edge.offline.cleaning.dip.survey import Survey
from whitener_edge.offline.cleaning.journal import FrameJournal
from whitener_edge.offline.cleaning.plan import CleaningPlan, Task
from whitener_edge.offline.cleaning.workspace import RESTART, Workspace
from whitener_edge.runtime.cores import usable_cores
from whitener_edge.sdk.loading import ModelInfo

OnEstimate = Callable[[int, float], None]  # the frames left for DIP, and their seconds
_FRAMES_PER_FIT = 1000  # one DIP fit takes about as long as this many ordinary frames
_SURVEY_SHARE = 0.1  # of the bar. The number of fits is not known before the survey.


class ArchiveRun:
    """Brings the files of `states.to_do` to `states.staged`, or to `failures`."""

    def __init__(
        self,
        plan: CleaningPlan,
        job: Workspace,
        states: FileStates,
        crew: Crew,
        progress: OnProgress,
    ) -> None:
        self._plan, self._job, self._states, self._crew = plan, job, states, crew
        self.tally = Tally(progress, 0)
        self.failures: dict[str, WhitenerError] = {}
        self.facts: dict[str, object] = {}  # for the ledger
        self.surveys: list[tuple[str, str, str]] = []  # likewise
        self.resumed = 0  # frames
        self.has_lost_workers = False
        self._runs: dict[str, list[list[int]]] = {}  # these three are by file name
        self._pixels: dict[str, int] = {}
        self._fit_weights: dict[str, float] = {}

    def choose_backend(self) -> ModelInfo:
        """Let a worker resolve `auto`, since the client may be another kind of machine."""
        crew, earlier = self._crew, self._crew.assignment.chosen
        began = earlier and (
            f"this job began with {earlier.precision} on {earlier.backend} ({earlier.device})"
        )
        # The other probes only let their workers load the model meanwhile.
        orders = [Order(str(number), None) for number in range(min(crew.size, usable_cores()))]
        try:
            with closing(crew.results(CleaningWorker.probe, orders)) as results:
                _, answer = next(results)
        except BackendError as error:
            if began:
                raise BackendError(f"{began}, and {error}; {RESTART}") from error
            raise
        if isinstance(answer, WorkerLostError):
            raise BackendError(f"the model cannot be loaded: {answer}")
        info, provenance = answer
        if earlier and info.device != earlier.device:
            raise BackendError(f"{began}, and this is {info.device}; {RESTART}")
        made = crew.assignment.identity | {"precision": info.precision, "provenance": provenance}
        maker = f"settings {_checksum(made)}"
        self.facts[maker] = made
        crew.assignment = replace(crew.assignment, chosen=info, maker=maker)
        return info

    def clean_all(self, on_estimate: OnEstimate, later_weight: float) -> None:
        """`later_weight` is the work that follows the cleaning, in bytes to clean."""
        states, tally = self._states, self.tally
        if self._crew.assignment.settings.dip:
            self._choose_frames(self._surveyed())
        self._job.discard_stale_work(states)
        done = [record for task in self._plan.tasks if (record := states.record_of(task))]
        tally.frames = sum(record.frames for record in done)
        tally.done = sum(record.source.size for record in states.staged.values())
        self.resumed = tally.frames + self._forget_and_count_begun()
        fits = self._fit_orders()
        to_clean = sum(task.size for task in self._plan.tasks if task.name in states.to_do)
        tally.total = tally.done + to_clean + sum(order.weight for order in fits) + later_weight
        if fits:
            self._fit(fits, on_estimate)
        fitted = {
            name: frozenset(number for run in runs for number in run)
            for name, runs in self._runs.items()
        }
        wanted = states.to_do.keys() - self.failures.keys()
        lost = self._clean(list(units_of(self._plan, wanted, fitted)))
        self._clean([part for unit in lost for part in unit.split()])

    def _clean(self, units: Sequence[WorkUnit]) -> list[WorkUnit]:
        """Return the units of several files that killed their workers."""
        orders = (Order(unit.tasks[0].key, unit, unit.size) for unit in units)
        lost = []
        for unit, results in self._crew.results(CleaningWorker.clean, orders, self.tally):
            if not isinstance(results, WorkerLostError):
                for name, result in results.items():
                    if isinstance(result, FileRecord):
                        self._states.staged[name] = result
                        self.tally.frames += result.frames
                    else:
                        self.failures[name] = result
            elif len(unit.tasks) > 1:
                lost.append(unit)
                self.tally.total += unit.size
            else:
                self._fail(unit.tasks[0], results)
        return lost

    def _fail(self, task: Task, error: WhitenerError) -> None:
        if isinstance(error, WorkerLostError):
            self.has_lost_workers = True
            error = MediaError(f"cannot clean {self._plan.root / task.name}: {error}")
        self.failures[task.name] = error

    def _forget_and_count_begun(self) -> int:
        """Delete outdated records of the files to do, and count their frames that are packed."""
        folder, frames = self._job.folder, 0
        begun, recorded = folder.begun_keys(), folder.recorded_keys()
        for task in self._plan.tasks if begun or recorded else ():
            if task.name in self._states.to_do and task.key in recorded:
                folder.discard_record(task.key)
            if task.name in self._states.to_do and task.key in begun:
                counts = [0]
                for path in folder.scratch_of(task).glob("*.sqlite"):
                    with closing(FrameJournal(path)) as journal:
                        counts.append(len(journal.notes()))
                frames += max(counts)
        return frames

    def _surveyed(self) -> list[tuple[Sequence[Task], Survey]]:
        """Survey the studies that are new or changed. The ledger has the others."""
        job, states, settings = self._job, self._states, self._crew.assignment.settings
        found: list[tuple[Sequence[Task], Survey]] = []
        orders, keys = [], {}
        for name, tasks in studies_of(self._plan.tasks).items():
            if all(task.name in states.kept for task in tasks):
                continue
            key = _checksum([settings.lasting_identity, [task.key for task in tasks]])
            keys[tasks[0].name] = name, key
            stored = (each.cached("surveys", name, key) for each in (job.ledger, job.journal))
            if text := next(filter(None, stored), None):
                found.append((tasks, Survey(*json.loads(text))))
                job.has_surveys = True
            else:
                orders.append(Order[Sequence[Task]](name, tasks, sum(task.size for task in tasks)))
        if orders:
            total = sum(order.weight for order in orders)
            tally = Tally(self.tally.on_progress, total, part=(0, _SURVEY_SHARE))
            self.tally.part = (_SURVEY_SHARE, 1)
            for study, survey in self._crew.results(CleaningWorker.survey, orders, tally):
                if isinstance(survey, WorkerLostError):
                    for task in (task for task in study if task.name in states.to_do):
                        self._fail(task, survey)
                else:
                    job.journal.store("surveys", [(*keys[study[0].name], json.dumps(survey))])
                    found.append((study, survey))
                    job.has_surveys = True
            job.journal.commit()
        self.surveys = [(*keys[tasks[0].name], json.dumps(survey)) for tasks, survey in found]
        return found

    def _choose_frames(self, surveys: Sequence[tuple[Sequence[Task], Survey]]) -> None:
        """A finished still is done again if a new file of its study changes the choice."""
        dip = self._crew.assignment.settings.dip
        if dip and any(survey.frames for _, survey in surveys):
            dip.frames.check_within(max(survey.longest for _, survey in surveys))
        for tasks, survey in surveys:
            self._runs |= survey.runs
            self._pixels |= survey.pixels
            bytes_per_frame = sum(task.size for task in tasks) / (survey.frames or 1)
            self._fit_weights |= dict.fromkeys(survey.runs, _FRAMES_PER_FIT * bytes_per_frame)
            for task in tasks:
                chosen = [number for run in survey.runs.get(task.name, []) for number in run]
                if (record := self._states.record_of(task)) and record.fitted != chosen:
                    self._states.redo(task)

    def _fit_orders(self) -> list[Order[FitRuns]]:
        return [
            Order(f"{task.key} {run[0]}", (task, [run]), len(run) * self._fit_weights[task.name])
            for task in self._plan.tasks
            if task.name in self._states.to_do
            for run in self._runs.get(task.name, ())
            if not StoredFits(self._job.folder.scratch_of(task)).has_results(run)
        ]

    def _fit(self, orders: Sequence[Order[FitRuns]], on_estimate: OnEstimate) -> None:
        crew = self._crew
        runs: dict[Task, list[Sequence[int]]] = {}
        for order in orders:
            runs.setdefault(order.item[0], []).extend(order.item[1])
        sizes = [(len(run), self._pixels[task.name]) for task in runs for run in runs[task]]
        pixels = sum(count * size for count, size in sizes)
        carried = sum((count - 1) * size for count, size in sizes)
        for _, seconds in crew.results(CleaningWorker.estimate, [Order("", (pixels, carried))]):
            if isinstance(seconds, float):
                on_estimate(sum(count for count, _ in sizes), seconds / min(crew.size, len(orders)))
        saves: list[Order[FitRuns]] = [Order(task.key, (task, runs[task])) for task in runs]
        for method, wanted in ((CleaningWorker.save_frames, saves), (CleaningWorker.fit, orders)):
            left = [order for order in wanted if order.item[0].name not in self.failures]
            for (task, _), error in crew.results(method, left, self.tally):
                if error:
                    self._fail(task, error)


def _checksum(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]
