"""What a worker can do. The same code runs in the client's process, in a pool and on a cluster."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from whitener_edge import media
from whitener_edge.errors import BackendError, DiskError, MediaError, WhitenerError, first_line
from whitener_edge.media.base import MediaFile, StoredFrame
from whitener_edge.media.file_kinds import FileKind
from whitener_edge.offline.cleaning.archive.assignment import Assignment, Watch
from whitener_edge.offline.cleaning.archive.records import FileRecord
from whitener_edge.offline.cleaning.archive.units import WorkUnit
from whitener_edge.offline.cleaning.dip.fits import StoredFits
from whitener_edge.offline.cleaning.dip.survey import Survey, survey_of
from whitener_edge.offline.cleaning.file_cleaner import FileCleaner
from whitener_edge.offline.cleaning.plan import Task
from whitener_edge.offline.cleaning.reporting.measuring import MeasureUnit, measures_of
from whitener_edge.offline.cleaning.reporting.samples import Sample, SampleRequest, samples_of
from whitener_edge.offline.cleaning.stills import cleaned_stills
from whitener_edge.offline.cleaning.treatment import model_input, option_names
from whitener_edge.offline.dip.prior import DeepImagePrior
from whitener_edge.offline.measures import RepeatFinder
from whitener_edge.resources import Resource
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.sdk.loading import ModelInfo
from whitener_edge.sdk.provenance import Provenance
from whitener_edge.sdk.scorer import QualityScorer

FitRuns = tuple[Task, Sequence[Sequence[int]]]  # a file, and runs of its frame numbers
_SECONDS_PER_HEARTBEAT = 0.25
_of_this_thread = threading.local()


class CleaningWorker(Resource):
    """Holds the models of one job. Each method that takes a `Watch` does one unit of work.

    The error of a single file is returned. An error that would fail every file is raised.
    """

    def __init__(self, assignment: Assignment) -> None:
        self.assignment, self._stack = assignment, ExitStack()

    def probe(self, _: None, watch: Watch) -> tuple[ModelInfo, str]:
        """Load the denoiser, and say what `auto` means here."""
        return self.denoiser.info, self._provenance.text

    def estimate(self, pixels: tuple[int, int], watch: Watch) -> float:
        return self.prior.seconds_for(*pixels)

    def survey(self, tasks: Sequence[Task], watch: Watch) -> Survey:
        dip = self.assignment.settings.dip
        assert dip
        return survey_of(tasks, dip.frames, self._input, self.denoiser, watch)

    def save_frames(self, wanted: FitRuns, watch: Watch) -> WhitenerError | None:
        task, runs = wanted
        fits, denoiser = StoredFits(self.assignment.folder.scratch_of(task)), self.denoiser
        left = {number for run in runs for number in run if not fits.has_frame(number)}

        def save() -> None:
            with self._input(task) as file:
                for frame in file.frames(min(left)):
                    watch.note(frame.share)
                    if frame.number in left:
                        given, _ = model_input(frame, denoiser, self.assignment.settings.enhance)
                        fits.save_frame(frame.number, given, frame.field_axis)
                        left.remove(frame.number)
                    if not left:
                        return

        return self._guarded(task, save) if left else None

    def fit(self, wanted: FitRuns, watch: Watch) -> WhitenerError | None:
        task, (run,) = wanted
        fits = StoredFits(self.assignment.folder.scratch_of(task))
        if fits.has_results(run):
            return None
        return self._guarded(task, partial(fits.fit, run, self.prior, watch))

    def clean(self, unit: WorkUnit, watch: Watch) -> dict[str, FileRecord | WhitenerError]:
        """Return the result of each file, by its name."""
        folder, total = self.assignment.folder, unit.size or 1
        # A worker that died in this unit may have finished some of its files.
        results: dict[str, FileRecord | WhitenerError] = {
            task.name: done[0] for task in unit.tasks if (done := folder.load_record(task))
        }
        unit = replace(unit, tasks=[task for task in unit.tasks if task.name not in results])
        cleaner = FileCleaner(self.assignment, unit, self.denoiser, self._provenance)
        size, frames = total - unit.size, 0

        def note(task: Task, frame: StoredFrame) -> None:
            watch.note((size + frame.share * task.size) / total, frames + frame.number + 1)

        with closing(cleaned_stills(unit, cleaner)) as stills:
            for task, still in zip(unit.tasks, stills, strict=True):
                if isinstance(still, Exception):
                    result: FileRecord | WhitenerError = self._failure(task, still)
                else:
                    work = partial(cleaner.clean_sequence, task, partial(note, task))
                    result = still or self._guarded(task, work)
                results[task.name], size = result, size + task.size
                if isinstance(result, FileRecord):
                    frames += result.frames
                    watch.note(size / total, frames)
                else:
                    folder.discard_scratch(task.key)
        return results

    def measure(self, unit: MeasureUnit, watch: Watch) -> dict[str, bytes | WhitenerError]:
        """Return the measures of each file's frames, by its name."""
        of_stills, bit_depth = RepeatFinder(), self.assignment.settings.options.bit_depth

        def measures(task: Task, done: int) -> bytes:
            def note(share: float) -> None:
                watch.note(max(0, done + share) / len(unit.tasks))

            with self._input(task) as source, self._output(task) as output:
                finder = of_stills if source.is_still else RepeatFinder()
                return measures_of(source, output, self._scorer, bit_depth, finder, note).tobytes()

        if unit.before:
            self._guarded(unit.before, partial(measures, unit.before, -1))
        return {
            task.name: self._guarded(task, partial(measures, task, done))
            for done, task in enumerate(unit.tasks)
        }

    def sample(self, request: SampleRequest, watch: Watch) -> list[Sample] | WhitenerError:
        def read() -> list[Sample]:
            with self._input(request.task) as source, self._output(request.task) as output:
                return samples_of(request, source, output, self.assignment.settings.enhance)

        return self._guarded(request.task, read)

    def can_go_on_with(self, later: Assignment) -> bool:
        """A job fixes its backend and precision after its workers have tried `auto`."""
        if later.run != self.assignment.run:
            return False
        if later.chosen == self.assignment.chosen or not later.chosen:
            return True
        info, chosen = self.denoiser.info, later.chosen
        return (info.backend, info.precision) == (chosen.backend, chosen.precision)

    def close(self) -> None:
        self._stack.close()

    @cached_property
    def denoiser(self) -> Denoiser:
        settings, chosen = self.assignment.settings, self.assignment.chosen
        # A fresh copy, since the settings may bring the client's cached identity with them.
        own, wanted = settings.with_absolute_paths().identity, self.assignment.identity
        if differing := [name for name in wanted if own.get(name) != wanted[name]]:
            names = " and ".join(option_names(differing)).replace("--versions", "release")
            raise BackendError(
                f"a worker has another {names}; install the same packages on every machine"
            )
        fixed = {"backend": chosen.backend, "precision": chosen.precision} if chosen else {}
        return self._stack.enter_context(settings.open_denoiser(**fixed))

    @cached_property
    def prior(self) -> DeepImagePrior:
        return self._stack.enter_context(self.assignment.settings.open_prior(self.denoiser))

    @cached_property
    def _scorer(self) -> QualityScorer:
        # In FP32 on the CPU, every worker gives the same scores.
        return self._stack.enter_context(QualityScorer("iqa", "onnxruntime", "fp32", threads=1))

    @cached_property
    def _provenance(self) -> Provenance:
        return self.assignment.settings.provenance(self.denoiser)

    def _input(self, task: Task) -> AbstractContextManager[MediaFile]:
        return self._opened(self.assignment.root / task.name, task.kind)

    def _output(self, task: Task) -> AbstractContextManager[MediaFile]:
        return self._opened(self.assignment.folder.destination_of(task), None)

    @contextmanager
    def _opened(self, path: Path, kind: FileKind | None) -> Iterator[MediaFile]:
        with (
            self.assignment.folder.temporary_folder() as scratch,
            media.open(path, kind, Path(scratch)) as file,
        ):
            yield file

    def _guarded[Result](self, task: Task, work: Callable[[], Result]) -> Result | WhitenerError:
        try:
            return work()
        except Exception as error:
            return self._failure(task, error)

    def _failure(self, task: Task, error: Exception) -> WhitenerError:
        fatal = DiskError, BackendError, sqlite3.Error, MemoryError, CancelledError
        if isinstance(error, fatal):
            raise error
        if isinstance(error, WhitenerError):
            return type(error)(str(error))  # a traceback would keep the file's frames in memory
        return MediaError(f"cannot clean {self.assignment.root / task.name}: {first_line(error)}")


def work_in_pool(assignment: Assignment, method: Callable[..., Any], name: str, unit: Any) -> Any:
    """Do one unit in a pool's process. `name` identifies the unit within the job."""
    worker, folder = _worker_for(assignment), assignment.folder
    watch, ended = Watch(), threading.Event()

    def beat() -> None:
        while not ended.wait(_SECONDS_PER_HEARTBEAT):
            if not folder.is_running(assignment.run):
                watch.abandoned.set()
                return
            folder.note_progress(name, *watch.latest)

    with folder.turn(assignment.run, name):
        (heart := threading.Thread(target=beat, daemon=True)).start()
        try:
            return method(worker, unit, watch)
        except CancelledError as error:
            raise BackendError(f"a worker can no longer read {folder.path}") from error
        finally:
            ended.set()
            heart.join()


def _worker_for(assignment: Assignment) -> CleaningWorker:
    """Keep the models loaded between the units of one run."""
    worker: CleaningWorker | None = getattr(_of_this_thread, "worker", None)
    if worker and not worker.can_go_on_with(assignment):
        worker.close()
        worker = None
    _of_this_thread.worker = worker = worker or CleaningWorker(assignment)
    worker.assignment = assignment
    return worker
