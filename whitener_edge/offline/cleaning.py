"""`clean` from end to end: a file or a folder of studies in, and the same without its noise out."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from whitener_edge.cores import usable_cores
from whitener_edge.errors import (
    BackendError,
    DiskError,
    MediaError,
    WhitenerError,
    first_line,
    writing,
)
from whitener_edge.offline import report as reports
from whitener_edge.offline.file_cleaner import FileCleaner
from whitener_edge.offline.job import Job, open_job
from whitener_edge.offline.journal import Done
from whitener_edge.offline.plan import Plan, Task, plan_for, refuse_inputs_among
from whitener_edge.offline.recordings.base import NoPictureError
from whitener_edge.offline.treatment import Settings, Treated
from whitener_edge.offline.workers import map_ahead
from whitener_edge.sdk.denoiser import DenoiserInfo
from whitener_edge.staging import refuse_same_file

Progress = Callable[[float, int], None]  # the share done, and the frames done
_MOST_STILLS_AT_ONCE = 6
_GOES_ON = "make room, and the same command goes on from here"


@dataclass
class Outcome:
    info: DenoiserInfo
    frames: int = 0
    resumed: int = 0  # of those, done by earlier runs
    skipped: int = 0  # stray files
    problems: list[str] = field(default_factory=list)  # what is missing from the output


def clean(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] = "fast",
    backend: str = "auto",
    precision: str = "auto",
    strength: float = 1.0,
    bit_depth: int | None = None,
    enhance: bool = False,
    format: str | None = None,
    report: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress = lambda share, frames: None,
) -> Outcome:
    """What `whitener-edge clean` does. After any stop, the same call goes on with the job.

    It raises if nothing can be written. Anything less is in the outcome's `problems`: check them.
    """
    source, target = Path(source), Path(target)
    pages = [Path(report)] if report else []
    refuse_same_file(source, target, *pages)
    reports.check_names(pages)
    plan = plan_for(source, target, format)
    settings = Settings(os.fspath(model), backend, precision, float(strength), bit_depth, enhance)
    try:
        with open_job(plan, target) as job:
            refuse_inputs_among(plan, pages, map(job.destination_of, plan.tasks))
            if not overwrite:
                job.refuse_to_replace(*pages, settings=settings)
            with job.open_denoiser(settings) as denoiser:
                cleaner = FileCleaner(plan, job, settings, denoiser)
                outcome = Outcome(denoiser.info, skipped=plan.skipped, problems=[*plan.problems])
                _Run(plan, job, cleaner, outcome, bool(pages), progress).clean_all()
            if not overwrite:  # again, since hours may have passed
                job.refuse_to_replace(*pages, settings=settings)
            with writing(target):
                job.publish()
            for page in pages:
                reports.write(
                    page, source.resolve().name, job, cleaner.provenance, outcome.problems
                )
            job.is_over = True
    except sqlite3.OperationalError as error:
        raise DiskError(f"cannot write {target}: {error}; {_GOES_ON}") from error
    except DiskError as error:
        raise DiskError(f"{error}; {_GOES_ON}") from error
    return outcome


class _Run:
    """Stills go through several threads at once. A file of many frames has threads of its own."""

    def __init__(
        self,
        plan: Plan,
        job: Job,
        cleaner: FileCleaner,
        outcome: Outcome,
        sampling: bool,
        progress: Progress,
    ) -> None:
        self._plan, self._job, self._cleaner, self._outcome = plan, job, cleaner, outcome
        self._sampling, self._progress = sampling, progress
        self._remaining = job.remaining_tasks()
        self._bytes = sum(task.size for task in plan.tasks) or 1
        self._bytes_done = self._bytes - sum(task.size for task in self._remaining)
        self._frames_now = 0
        for _, done in job.finished():
            self._count(done)

    def clean_all(self) -> None:
        first_failure: Exception | None = None
        threads = min(usable_cores() + 1, _MOST_STILLS_AT_ONCE)
        with closing(map_ahead(self._try_still, self._remaining, threads)) as stills:
            for task, still in zip(self._remaining, stills, strict=True):
                done = None
                try:
                    done = self._finished(task, still)
                except Exception as error:
                    failure = self._failure_of(task, error)
                    first_failure = first_failure or failure
                self._job.finish(task, done)
                self._bytes_done += task.size
                if done:
                    self._count(done)
                    self._progress(self._bytes_done / self._bytes, self._outcome.frames)
        if first_failure and not self._outcome.frames:
            raise first_failure
        self._outcome.resumed = max(0, self._outcome.frames - self._frames_now)

    def _try_still(self, task: Task) -> tuple[Done, Treated] | Exception | None:
        try:
            return self._cleaner.clean_still(task)
        except Exception as error:
            return error

    def _finished(self, task: Task, still: tuple[Done, Treated] | Exception | None) -> Done:
        if isinstance(still, Exception):
            raise still
        if still is None:
            return self._cleaner.clean_sequence(task, partial(self._on_frame, task))
        self._frames_now += 1
        if self._sampling:
            reports.offer(self._job.journal, task, still[1], is_still=True)
        return still[0]

    def _on_frame(self, task: Task, treated: Treated) -> None:
        self._frames_now += 1
        if self._sampling:
            reports.offer(self._job.journal, task, treated, is_still=False)
        share = (self._bytes_done + treated.frame.share * task.size) / self._bytes
        try:
            self._progress(share, self._outcome.frames + treated.frame.number + 1)
        except Exception as error:
            raise _CallerError from error

    def _count(self, done: Done) -> None:
        self._outcome.frames += len(done.series)
        self._outcome.problems += done.problems

    def _failure_of(self, task: Task, error: Exception) -> WhitenerError:
        """Raises what is no fault of this file, and so would fail the rest too."""
        if isinstance(error, _CallerError) and error.__cause__:
            raise error.__cause__
        if isinstance(error, DiskError | BackendError | sqlite3.Error | MemoryError):
            raise error
        if not isinstance(error, WhitenerError):
            error = MediaError(f"cannot clean {self._plan.root / task.name}: {first_line(error)}")
        if isinstance(error, NoPictureError):
            self._outcome.skipped += 1
        else:
            self._outcome.problems.append(str(error))
        return error


class _CallerError(Exception):
    """Carries an error of the progress function past the handling of bad files."""
