"""The stages of one run: choosing the backend, DIP's fits, and cleaning."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from whitener_edge.errors import BackendError, MediaError, WhitenerError
from whitener_edge.offline.cleaning.archive.crew import Crew, Order, WorkerLostError
from whitener_edge.offline.cleaning.archive.records import FileRecord, checksum_of
from whitener_edge.offline.cleaning.archive.states import FileStates
from whitener_edge.offline.cleaning.archive.tally import OnProgress, Tally
from whitener_edge.offline.cleaning.archive.units import WorkUnit, units_of
from whitener_edge.offline.cleaning.archive.worker import CleaningWorker
from whitener_edge.offline.cleaning.dip.stage import DipStage, OnEstimate
from whitener_edge.offline.cleaning.journal import frames_packed_in
from whitener_edge.offline.cleaning.plan import CleaningPlan, Task
from whitener_edge.offline.cleaning.workspace import RESTART, Workspace
from whitener_edge.runtime.cores import usable_cores
from whitener_edge.sdk.loading import ModelInfo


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
        self.new_surveys: Sequence[tuple[str, str, str]] = ()  # likewise
        self.resumed = 0  # frames
        self.has_lost_workers = False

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
        maker = f"settings {checksum_of(made)}"
        self.facts[maker] = made
        crew.assignment = replace(crew.assignment, chosen=info, maker=maker)
        return info

    def clean_all(self, on_estimate: OnEstimate, later_weight: float) -> None:
        """`later_weight` is the work that follows the cleaning, in bytes to clean."""
        states, tally = self._states, self.tally
        dip = DipStage(self._plan, self._job, states, self._crew, self._fail)
        dip.choose_frames(tally)
        self.new_surveys = dip.new_surveys
        self._job.discard_stale_work(states)
        done = [record for task in self._plan.tasks if (record := states.record_of(task))]
        tally.frames = sum(record.frames for record in done)
        tally.done = sum(record.source.size for record in states.staged.values())
        self.resumed = tally.frames + self._frames_begun()
        fits = dip.fit_orders()
        to_clean = sum(task.size for task in self._plan.tasks if task.name in states.to_do)
        tally.total = tally.done + to_clean + sum(order.weight for order in fits) + later_weight
        if fits:
            dip.fit(fits, tally, on_estimate)
        wanted = states.to_do.keys() - self.failures.keys()
        lost = self._clean(list(units_of(self._plan, wanted, dip.fitted)))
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

    def _frames_begun(self) -> int:
        """Count the frames that an earlier run has packed, in the files that are still to do."""
        folder, to_do = self._job.folder, self._states.to_do
        begun = folder.begun_keys()
        tasks = (task for task in self._plan.tasks if begun and task.name in to_do)
        return sum(frames_packed_in(folder.scratch_of(task)) for task in tasks if task.key in begun)
