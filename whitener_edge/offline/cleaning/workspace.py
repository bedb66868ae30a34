"""A job as its client sees it: the lock on the output, the earlier work, and publishing."""

import os
import shutil
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from whitener_edge.errors import ExistsError, MediaError, writing
from whitener_edge.media.listing import LEDGER_NAME
from whitener_edge.offline.cleaning.archive.ledger import Ledger
from whitener_edge.offline.cleaning.archive.records import digest_of
from whitener_edge.offline.cleaning.archive.states import FileStates, OutputJudge
from whitener_edge.offline.cleaning.archive.work_folder import WorkFolder
from whitener_edge.offline.cleaning.originals import is_cleaned
from whitener_edge.offline.cleaning.plan import CleaningPlan, Task
from whitener_edge.offline.cleaning.treatment import CleaningSettings, option_names
from whitener_edge.permissions import make_private_folder, restrict
from whitener_edge.sdk.loading import ModelInfo
from whitener_edge.staging import claimed, hidden_name, move_into_place, refuse_to_replace, staged

RESTART = "pass --restart to discard it"
_JOURNAL, _LOCK = "job.sqlite", "lock"
_PAGES_REMEMBERED = 100


class Workspace:
    """Open one with `open_workspace`. For a dry run, it writes nothing."""

    def __init__(
        self, plan: CleaningPlan, folder: WorkFolder, stack: ExitStack, dry_run: bool
    ) -> None:
        self._plan, self.folder, self._stack, self._dry_run = plan, folder, stack, dry_run
        self._journal = self._open(folder.path / _JOURNAL, create=not dry_run)
        self._published = self._open(folder.target / LEDGER_NAME) if plan.is_folder else None
        self.is_over = self.has_surveys = False

    @property
    def journal(self) -> Ledger:
        """The facts of this job. It is deleted when the job is over."""
        assert self._journal
        return self._journal

    @property
    def ledger(self) -> Ledger:
        """The records of the published outputs. Only a folder keeps them after the job."""
        return self._published or self.journal

    def judge(self, settings: CleaningSettings, overwrite: bool) -> OutputJudge:
        return OutputJudge(self._plan, self.folder, self._published, settings, overwrite)

    def inputs(self) -> list[Path]:
        return [self._plan.root / task.name for task in self._plan.tasks]

    def destinations(self) -> Iterator[Path]:
        return map(self.folder.destination_of, self._plan.tasks)

    def earlier_choice(self, settings: CleaningSettings) -> ModelInfo | None:
        """Return what an unfinished job began with. Raise if any setting has changed since."""
        if not (self._journal and self.folder.holds_work()):
            return None
        if changed := self._changes(settings):
            raise ExistsError(
                f"an unfinished job for {self.folder.target} has another {' and '.join(changed)}; "
                f"resume it with its own command and release, or {RESTART}"
            )
        return ModelInfo(*self.journal.fact("chosen"))

    def begin(self, settings: CleaningSettings, info: ModelInfo) -> None:
        chosen = [info.model, info.backend, info.device, info.precision]
        self.journal.set_facts(asked=settings.identity, chosen=chosen, source=str(self._source))

    def refuse_foreign_target(self, states: FileStates) -> None:
        """A folder may be added to only if `clean` has written there before."""
        target = self.folder.target
        if not self._plan.is_folder:
            if states.kept:
                refuse_to_replace(target)
        elif not (self._published or states.staged or self._has_earlier_outputs()):
            refuse_to_replace(target, ignoring=self.folder.path)

    def refuse_foreign_pages(self, pages: Sequence[Path]) -> None:
        """A report or a table is replaced only if it is still as an earlier run wrote it."""
        ledger = self._published or self._journal
        ours = (ledger and ledger.fact("pages")) or []
        for page in pages:
            if digest_of(page) not in ours:
                refuse_to_replace(page)

    @contextmanager
    def staged_page(self, page: Path) -> Iterator[Path]:
        with writing(page), staged(page, overwrite=True, sources=self.inputs()) as file:
            yield file
            ours = [digest_of(file), *(self.ledger.fact("pages") or [])]
            self.ledger.set_facts(pages=list(dict.fromkeys(ours))[:_PAGES_REMEMBERED])

    def discard_stale_work(self, states: FileStates) -> None:
        """Delete the work on files that have changed or gone, and records that no longer hold."""
        if recorded := self.folder.recorded_keys():
            for task in self._plan.tasks:
                if task.name in states.to_do and task.key in recorded:
                    self.folder.discard_record(task.key)
        if begun := self.folder.begun_keys():
            waiting = (states.to_do, states.kept)
            wanted = {t.key for t in self._plan.tasks if any(t.name in each for each in waiting)}
            for key in begun - wanted:
                self.folder.discard_scratch(key)

    def publish(self, states: FileStates, judge: OutputJudge, facts: dict[str, object]) -> None:
        """Move the staged outputs into place, and then record them. A stop between is harmless."""
        folder = self.folder
        tasks = [task for task in self._plan.tasks if task.name in states.staged]
        for task in tasks:  # again, since hours may have passed
            if obstacle := judge.obstacle(task, states.staged[task.name]):
                states.kept[task.name] = obstacle
                del states.staged[task.name]
        if not self._plan.is_folder:
            self.refuse_foreign_target(states)
        tasks = [task for task in tasks if task.name in states.staged]
        self._move([task for task in tasks if folder.output_of(task).exists()], states)
        if self._plan.is_folder and tasks and not self._published:
            self._published = self._new_ledger()
        if tasks:
            self.ledger.set_facts(**facts)
        for task in tasks:
            if loaded := folder.load_record(task):
                self.ledger.add(task.output, *loaded)
        for task in states.restamped:
            if record := states.current.get(task.name):
                self.ledger.add(task.output, record)
        self.ledger.commit()

    def end(self, states: FileStates, has_lost_workers: bool) -> None:
        """The work stays if some of it could not be published."""
        begun = self.folder.begun_keys() | self.folder.recorded_keys() if states.kept else ()
        is_held_back = any(t.name in states.kept and t.key in begun for t in self._plan.tasks)
        self.is_over = not (is_held_back or has_lost_workers)

    def _has_earlier_outputs(self) -> bool:
        return any(path.is_file() and is_cleaned(path) for path in self.destinations())

    def _move(self, tasks: Sequence[Task], states: FileStates) -> None:
        folder, root = self.folder, self._plan.root
        for task in tasks:
            restrict(folder.output_of(task), folder.destination_of(task), [root / task.name])
        if not self._plan.is_folder:
            for task in tasks:
                os.replace(folder.output_of(task), folder.target)
        elif tasks:
            names = {os.path.dirname(task.output) for task in tasks}
            for each in {each for name in names for each in (Path(name), *Path(name).parents)}:
                restrict(folder.outputs / each, folder.target / each, [root / each])
            held_back = {task.output for task in self._plan.tasks if task.name in states.kept}
            with folder.holding_back(held_back):
                self._drop_outputs_except({task.output for task in tasks})
                move_into_place(folder.outputs, folder.target)

    def _drop_outputs_except(self, wanted: set[str]) -> None:
        for folder, _, names in os.walk(self.folder.outputs, topdown=False):
            within = Path(folder).relative_to(self.folder.outputs)
            for name in names:
                if (within / name).as_posix() not in wanted:
                    Path(folder, name).unlink()
            with suppress(OSError):
                os.rmdir(folder)  # if it is empty

    def _new_ledger(self) -> Ledger:
        (self.folder.target / LEDGER_NAME).touch()
        ledger = self._open(self.folder.target / LEDGER_NAME)
        assert ledger
        return ledger

    def _open(self, path: Path, create: bool = False) -> Ledger | None:
        if not (create or path.exists()):
            return None
        if path.name == LEDGER_NAME and not self._dry_run:  # it names the files of every folder
            folders = {os.path.dirname(task.name) for task in self._plan.tasks}
            restrict(path, path, (self._plan.root / each for each in folders))
        return self._stack.enter_context(closing(Ledger(path, read_only=self._dry_run)))

    def _changes(self, settings: CleaningSettings) -> list[str]:
        """Return the names of the settings that differ from the job's first run."""
        asked, now = self.journal.fact("asked") or {}, settings.identity
        if asked.get("versions") != now["versions"]:
            return ["release"]
        changed = option_names(name for name in now if asked[name] != now[name])
        source = Path(self.journal.fact("source"))
        # If the first input has gone, this one may be the same at a new place.
        return changed + ["input"] * (source != self._source and source.exists())

    @property
    def _source(self) -> Path:
        plan = self._plan
        return (plan.root if plan.is_folder else plan.root / plan.tasks[0].name).resolve()


@contextmanager
def open_workspace(
    plan: CleaningPlan, target: Path, run: str, restart: bool, dry_run: bool
) -> Iterator[Workspace]:
    """The hidden folder is removed at the end, unless it holds work that a later run can use."""
    target = target.resolve()
    name = hidden_name(target, ".partial")
    # If the target folder exists, work inside it. It may be a mount point, and a rename cannot
    # cross one.
    beside = target.parent / name
    path = target / name if target.is_dir() and not beside.exists() else beside
    folder = WorkFolder(path, target, plan.is_folder)
    with ExitStack() as stack:
        if dry_run:
            yield Workspace(plan, folder, stack, dry_run)
            return
        if not plan.is_folder:
            stack.enter_context(claimed(target))
        with writing(target):
            make_private_folder(path)
        try:
            stack.enter_context(FileLock(path / _LOCK, timeout=0))
        except Timeout as error:
            raise ExistsError(f"another clean is writing {target}") from error
        with writing(target):
            folder.begin_run(run)
        if restart:
            folder.discard_all()
            for file in path.glob(f"{_JOURNAL}*"):
                file.unlink()
        job = None
        try:
            with ExitStack() as databases:
                job = Workspace(plan, folder, databases, dry_run)
                yield job
        except sqlite3.OperationalError:
            raise  # a disk error, which the caller reports
        except sqlite3.DatabaseError as error:
            raise MediaError(
                f"the unfinished work is damaged; delete {path}, or {RESTART}"
            ) from error
        finally:
            folder.end_run()
            is_stopped = isinstance(sys.exception(), KeyboardInterrupt)
            holds_work = folder.holds_work() or (is_stopped and job and job.has_surveys)
            if (job and job.is_over) or not holds_work:
                _remove_while_locked(path, stack)


def _remove_while_locked(path: Path, lock: ExitStack) -> None:
    """Empty the folder under its lock, so that a job that starts now loses nothing."""
    for each in path.iterdir():
        if each.is_dir():
            shutil.rmtree(each, ignore_errors=True)
        elif each.name != _LOCK:
            each.unlink()
    with suppress(OSError):  # Windows cannot delete an open file
        (path / _LOCK).unlink()
    lock.close()
    with suppress(OSError):
        path.rmdir()
