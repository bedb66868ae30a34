"""DIP's part of a run, as the client sees it: choosing the frames, and having them fitted."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from whitener_edge.errors import WhitenerError
from whitener_edge.offline.cleaning.archive.crew import Crew, Order, WorkerLostError
from whitener_edge.offline.cleaning.archive.records import checksum_of
from whitener_edge.offline.cleaning.archive.states import FileStates
from whitener_edge.offline.cleaning.archive.tally import Tally
from whitener_edge.offline.cleaning.archive.units import studies_of
from whitener_edge.offline.cleaning.archive.worker import CleaningWorker, FitRuns
from whitener_edge.offline.cleaning.dip.fits import StoredFits
from whitener_edge.offline.cleaning.dip.survey import Survey
from whitener_edge.offline.cleaning.plan import CleaningPlan, Task
from whitener_edge.offline.cleaning.workspace import Workspace

OnEstimate = Callable[[int, float], None]  # the frames left for DIP, and their seconds
_FRAMES_PER_FIT = 1000  # one DIP fit takes about as long as this many ordinary frames
_SURVEY_SHARE = 0.1  # of the bar. The number of fits is not known before the survey.
_Surveyed = tuple[Sequence[Task], Survey]  # the files of a study, and their survey


class _ChosenFile(NamedTuple):
    runs: list[list[int]]  # of frame numbers
    pixels: int  # of one frame
    fit_weight: float  # of one frame, in the units of `Tally`


class DipStage:
    """If the job has no DIP, this chooses no frame."""

    def __init__(
        self,
        plan: CleaningPlan,
        job: Workspace,
        states: FileStates,
        crew: Crew,
        fail: Callable[[Task, WhitenerError], None],
    ) -> None:
        self._plan, self._job, self._states, self._crew, self._fail = plan, job, states, crew, fail
        self.new_surveys: list[tuple[str, str, str]] = []  # rows that the ledger lacks
        self._chosen: dict[str, _ChosenFile] = {}  # by file name

    @property
    def fitted(self) -> dict[str, frozenset[int]]:
        """The numbers of the chosen frames, by file name."""
        return {
            name: frozenset(number for run in file.runs for number in run)
            for name, file in self._chosen.items()
        }

    def choose_frames(self, tally: Tally) -> None:
        """A finished still is done again if a new file of its study changes the choice."""
        if not (dip := self._crew.assignment.settings.dip):
            return
        surveys = list(self._surveys(tally))
        if any(survey.frames for _, survey in surveys):
            dip.frames.check_within(max(survey.longest for _, survey in surveys))
        for tasks, survey in surveys:
            weight = _FRAMES_PER_FIT * sum(task.size for task in tasks) / (survey.frames or 1)
            for task in tasks:
                if runs := survey.runs.get(task.name, []):
                    self._chosen[task.name] = _ChosenFile(runs, survey.pixels[task.name], weight)
                record = self._states.record_of(task)
                if record and record.fitted != [number for run in runs for number in run]:
                    self._states.redo(task)

    def fit_orders(self) -> list[Order[FitRuns]]:
        """Return one order for each run that has no result yet."""
        return [
            Order(f"{task.key} {run[0]}", (task, [run]), len(run) * file.fit_weight)
            for task in self._plan.tasks
            if task.name in self._states.to_do and (file := self._chosen.get(task.name))
            for run in file.runs
            if not StoredFits(self._job.folder.scratch_of(task)).has_results(run)
        ]

    def fit(self, orders: Sequence[Order[FitRuns]], tally: Tally, on_estimate: OnEstimate) -> None:
        crew = self._crew
        runs: dict[Task, list[Sequence[int]]] = {}
        for order in orders:
            runs.setdefault(order.item[0], []).extend(order.item[1])
        sizes = [(len(run), self._chosen[task.name].pixels) for task in runs for run in runs[task]]
        pixels = sum(count * size for count, size in sizes)
        carried = sum((count - 1) * size for count, size in sizes)
        for _, seconds in crew.results(CleaningWorker.estimate, [Order("", (pixels, carried))]):
            if isinstance(seconds, float):
                on_estimate(sum(count for count, _ in sizes), seconds / min(crew.size, len(orders)))
        saves: list[Order[FitRuns]] = [Order(task.key, (task, runs[task])) for task in runs]
        failed: set[Task] = set()
        for method, wanted in ((CleaningWorker.save_frames, saves), (CleaningWorker.fit, orders)):
            left = [order for order in wanted if order.item[0] not in failed]
            for (task, _), error in crew.results(method, left, tally):
                if error:
                    failed.add(task)
                    self._fail(task, error)

    def _surveys(self, tally: Tally) -> Iterator[_Surveyed]:
        """Survey the studies that are new or changed. The ledger has the others."""
        job, identity = self._job, self._crew.assignment.settings.lasting_identity
        unknown: dict[tuple[str, str], Sequence[Task]] = {}
        for name, tasks in studies_of(self._plan.tasks).items():
            if all(task.name in self._states.kept for task in tasks):
                continue
            key = checksum_of([identity, [task.key for task in tasks]])
            if text := job.journal.cached("surveys", name, key):  # from a run that was stopped
                self._keep(name, key, text)
            if text := text or job.ledger.cached("surveys", name, key):
                yield tasks, Survey(*json.loads(text))
            else:
                unknown[name, key] = tasks
        if unknown:
            yield from self._survey_anew(unknown, tally)

    def _survey_anew(
        self, studies: dict[tuple[str, str], Sequence[Task]], tally: Tally
    ) -> Iterator[_Surveyed]:
        """`studies` are given by the name and the key under which their surveys are stored."""
        stored_as = {tasks[0].name: name_and_key for name_and_key, tasks in studies.items()}
        orders = [
            Order(name, tasks, sum(task.size for task in tasks))
            for (name, _), tasks in studies.items()
        ]
        total = sum(order.weight for order in orders)
        own_tally = Tally(tally.on_progress, total, part=(0, _SURVEY_SHARE))
        tally.part = (_SURVEY_SHARE, 1)
        for study, survey in self._crew.results(CleaningWorker.survey, orders, own_tally):
            if isinstance(survey, WorkerLostError):
                for task in study:
                    if task.name in self._states.to_do:
                        self._fail(task, survey)
            else:
                row = *stored_as[study[0].name], json.dumps(survey)
                self._job.journal.store("surveys", [row])
                self._keep(*row)
                yield study, survey
        self._job.journal.commit()

    def _keep(self, name: str, key: str, survey: str) -> None:
        self.new_surveys.append((name, key, survey))
        self._job.has_surveys = True
