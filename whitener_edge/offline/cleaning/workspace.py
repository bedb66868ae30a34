"""The hidden folder in which `clean` keeps its work until the output is complete."""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from whitener_edge.errors import BackendError, ExistsError, MediaError, writing
from whitener_edge.offline.cleaning.journal import Done, JobJournal
from whitener_edge.offline.cleaning.plan import CleaningPlan, Task
from whitener_edge.offline.cleaning.treatment import CleaningSettings
from whitener_edge.permissions import make_private_folder, restrict
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.staging import claimed, hidden_name, move_into_place, refuse_to_replace

_JOURNAL, _LOCK, _OUTPUTS, _SCRATCH = "job.sqlite", "lock", "outputs", "scratch"
_RESTART = "pass --restart to discard it"


class Workspace:
    def __init__(self, plan: CleaningPlan, target: Path, folder: Path, journal: JobJournal) -> None:
        self.journal = journal
        self._plan, self._target, self._folder = plan, target, folder
        self._outputs, self._scratch = folder / _OUTPUTS, folder / _SCRATCH
        self.is_over = False

    def open_denoiser(self, settings: CleaningSettings) -> Denoiser:
        """Open the same denoiser that the job began with. Raise if any setting has changed."""
        if not self.holds_work():
            denoiser = settings.open_denoiser()
            self.journal.clear()
            info = denoiser.info
            self.journal.set_facts(
                asked=json.dumps(settings.identity),
                chosen=json.dumps([info.backend, info.precision]),
                device=info.device,
                source=json.dumps(str(self._source)),
            )
            return denoiser
        if changed := self._changes(settings):
            raise ExistsError(
                f"an unfinished job for {self._target} has another {' and '.join(changed)}; "
                f"resume it with its own command and release, or {_RESTART}"
            )
        backend, precision = json.loads(self.journal.fact("chosen") or "")
        device = self.journal.fact("device")
        began = f"this job began with {precision} on {backend} ({device})"
        try:
            denoiser = settings.open_denoiser(backend=backend, precision=precision)
        except BackendError as error:
            raise BackendError(f"{began}, and {error}; {_RESTART}") from error
        if denoiser.info.device != device:
            denoiser.close()
            raise BackendError(f"{began}, and this is {denoiser.info.device}; {_RESTART}")
        return denoiser

    def _changes(self, settings: CleaningSettings) -> list[str]:
        """Return the names of the settings that differ from the job's first run."""
        asked, now = json.loads(self.journal.fact("asked") or "{}"), settings.identity
        if asked.get("versions") != now["versions"]:
            return ["release"]
        changed = [f"--{name.replace('_', '-')}" for name in now if asked[name] != now[name]]
        source = Path(json.loads(self.journal.fact("source") or ""))
        # If the first input has gone, this one may be the same at a new place.
        return changed + ["input"] * (source != self._source and source.exists())

    @property
    def _source(self) -> Path:
        plan = self._plan
        return (plan.root if plan.is_folder else plan.root / plan.tasks[0].name).resolve()

    def inputs(self) -> list[Path]:
        return [self._plan.root / task.name for task in self._plan.tasks]

    def _is_publishing(self) -> bool:
        """Return whether this job was stopped while it moved its outputs to the target."""
        stated = self.journal.fact("publishing")
        return stated is not None and stated == self._plan.checksum()

    def remaining_tasks(self) -> list[Task]:
        """Return the unfinished tasks, and delete work on files that have changed or gone."""
        tasks, publishing = self._plan.tasks, self._is_publishing()
        remaining = [task for task in tasks if not self._is_done(task, publishing)]
        if begun := set(self._scratch.glob("*")):
            for folder in begun.difference(map(self.scratch_of, remaining)):
                _remove(folder)
        self.journal.keep_samples_of(tasks)
        return remaining

    def _is_done(self, task: Task, publishing: bool) -> bool:
        if done := self.journal.done(task):
            # After a power cut, a file that the journal lists can be empty.
            for path in [self.output_of(task), *[self.destination_of(task)] * publishing]:
                if path.is_file() and path.stat().st_size == done.output_bytes:
                    return True
            self.journal.forget(task)
        return False

    def output_of(self, task: Task) -> Path:
        return self._outputs / task.output

    def destination_of(self, task: Task) -> Path:
        return self._target / task.output if self._plan.is_folder else self._target

    def scratch_of(self, task: Task) -> Path:
        return self._scratch / task.key

    def finish(self, task: Task, done: Done | None) -> None:
        """`done` is None if the task has failed."""
        if done:
            self.journal.add(task, done)
        if not (done and done.is_still):
            self.journal.commit()
            _remove(self.scratch_of(task))

    def forget(self, task: Task) -> None:
        self.journal.forget(task)
        self.journal.forget_fits(task)
        _remove(self.scratch_of(task))

    def temporary_folder(self) -> TemporaryDirectory[str]:
        """Return a temporary folder inside the workspace, so that it is equally private."""
        return TemporaryDirectory(dir=self._folder)

    def finished(self) -> Iterator[tuple[Task, Done]]:
        return ((task, done) for task in self._plan.tasks if (done := self.journal.done(task)))

    def refuse_to_replace(self, *others: Path, settings: CleaningSettings) -> None:
        if not (self._is_publishing() and not self._changes(settings)):
            for path in (self._target, *others):
                refuse_to_replace(path, ignoring=self._folder)

    def publish(self) -> None:
        self._drop_unfinished_outputs()
        outputs = [task for task, _ in self.finished() if self.output_of(task).exists()]
        for task in outputs:
            restrict(self.output_of(task), self.destination_of(task), [self._plan.root / task.name])
        self.journal.set_facts(publishing=self._plan.checksum())
        if not self._plan.is_folder:
            for task in outputs:
                os.replace(self.output_of(task), self._target)
        elif outputs:
            for folder in {each for task in outputs for each in Path(task.output).parents}:
                restrict(self._outputs / folder, self._target / folder, [self._plan.root / folder])
            move_into_place(self._outputs, self._target)

    def _drop_unfinished_outputs(self) -> None:
        wanted = {task.output for task, _ in self.finished()}
        for folder, _, names in os.walk(self._outputs, topdown=False):
            within = Path(folder).relative_to(self._outputs)
            for name in names:
                if (within / name).as_posix() not in wanted:
                    Path(folder, name).unlink()
            with suppress(OSError):
                os.rmdir(folder)  # if it is empty

    def holds_work(self) -> bool:
        return not self.is_over and (self.journal.has_files() or any(self._scratch.glob("*")))


@contextmanager
def open_workspace(plan: CleaningPlan, target: Path, restart: bool) -> Iterator[Workspace]:
    """The folder is removed at the end, unless it holds work that a later run can use."""
    target = target.resolve()
    name = hidden_name(target, ".partial")
    # If the target folder exists, work inside it. It may be a mount point, and a rename cannot
    # cross one.
    beside = target.parent / name
    folder = target / name if target.is_dir() and not beside.exists() else beside
    with ExitStack() as stack:
        if not plan.is_folder:
            stack.enter_context(claimed(target))
        with writing(target):
            make_private_folder(folder)
        try:
            stack.enter_context(FileLock(folder / _LOCK, timeout=0))
        except Timeout as error:
            raise ExistsError(f"another clean is writing {target}") from error
        if restart:
            for work in (_OUTPUTS, _SCRATCH):
                _remove(folder / work)
            for file in folder.glob(f"{_JOURNAL}*"):
                file.unlink()
        try:
            job = Workspace(
                plan, target, folder, stack.enter_context(closing(JobJournal(folder / _JOURNAL)))
            )
            try:
                yield job
            finally:
                if not job.holds_work():
                    stack.close()
                    _remove(folder)
        except sqlite3.OperationalError:
            raise  # a disk error, which the caller reports
        except sqlite3.DatabaseError as error:
            raise MediaError(
                f"the unfinished work is damaged; delete {folder}, or {_RESTART}"
            ) from error


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
