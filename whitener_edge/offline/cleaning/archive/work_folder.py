"""The files in a job's hidden folder. The client and all of its workers use them."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from whitener_edge.errors import BackendError, writing
from whitener_edge.offline.cleaning.archive.records import FileRecord, FrameRecords
from whitener_edge.offline.cleaning.plan import Task

_OUTPUTS, _SCRATCH, _RECORDS = "outputs", "scratch", "records"
_LOCKS, _PROGRESS, _RUN, _HELD = "locks", "progress", "run", "held"


@dataclass(frozen=True)
class WorkFolder:
    """Each file has one writer at a time, so the folder can be on a network drive."""

    path: Path
    target: Path
    is_for_folder: bool

    @property
    def outputs(self) -> Path:
        return self.path / _OUTPUTS

    def output_of(self, task: Task) -> Path:
        return self.path / _OUTPUTS / task.output

    def destination_of(self, task: Task) -> Path:
        return self.target / task.output if self.is_for_folder else self.target

    def scratch_of(self, task: Task) -> Path:
        return self.path / _SCRATCH / task.key

    def temporary_folder(self) -> TemporaryDirectory[str]:
        """Return a temporary folder inside this one, so that it is equally private."""
        return TemporaryDirectory(dir=self.path)

    def begun_keys(self) -> set[str]:
        return _names_in(self.path / _SCRATCH)

    def recorded_keys(self) -> set[str]:
        return _names_in(self.path / _RECORDS)

    def save_record(self, task: Task, record: FileRecord, frames: FrameRecords) -> None:
        """Mark the file as done, and delete the work that led to it."""
        path = self.path / _RECORDS / task.key
        has_scratch = bool(not record.is_still or record.fitted)
        with writing(self.destination_of(task)):
            path.parent.mkdir(exist_ok=True)
            with path.open("wb") as file:
                file.write(record.as_json().encode() + b"\n" + frames.as_bytes())
                if has_scratch:
                    file.flush()
                    os.fsync(file)
        if has_scratch:
            self.discard_scratch(task.key)

    def load_record(self, task: Task) -> tuple[FileRecord, FrameRecords] | None:
        # After a kill or a power cut, the record can be cut short.
        with suppress(FileNotFoundError, ValueError):
            first, _, rest = (self.path / _RECORDS / task.key).read_bytes().partition(b"\n")
            record, frames = FileRecord.from_json(first), FrameRecords.from_bytes(rest)
            return (record, frames) if len(frames.notes) == record.frames else None
        return None

    def discard_record(self, key: str) -> None:
        (self.path / _RECORDS / key).unlink(missing_ok=True)

    def discard_scratch(self, key: str) -> None:
        shutil.rmtree(self.path / _SCRATCH / key, ignore_errors=True)

    def discard_all(self) -> None:
        for name in (_RECORDS, _OUTPUTS, _SCRATCH):
            shutil.rmtree(self.path / name, ignore_errors=True)

    def holds_work(self) -> bool:
        has_outputs = any(names for *_, names in os.walk(self.outputs))
        return has_outputs or bool(self.begun_keys() or self.recorded_keys())

    @contextmanager
    def holding_back(self, outputs: Iterable[str]) -> Iterator[None]:
        """Keep these staged outputs out of the way while the others are published."""
        held = [name for name in outputs if (self.outputs / name).exists()]
        for name in held:
            os.renames(self.outputs / name, self.path / _HELD / name)
        try:
            yield
        finally:
            for name in held:
                os.renames(self.path / _HELD / name, self.outputs / name)

    def begin_run(self, run: str) -> None:
        """Tell the workers of any earlier run to stop, and wait until they have.

        A cluster's workers go on when their client is killed.
        """
        (self.path / _RUN).write_text(run)
        for name in _names_in(self.path / _LOCKS):
            with FileLock(self.path / _LOCKS / name):
                pass
        shutil.rmtree(self.path / _PROGRESS, ignore_errors=True)
        for name in (_LOCKS, _PROGRESS):
            (self.path / name).mkdir(exist_ok=True)

    def end_run(self) -> None:
        (self.path / _RUN).unlink(missing_ok=True)

    def is_running(self, run: str) -> bool:
        with suppress(OSError):
            return (self.path / _RUN).read_text() == run
        return False

    @contextmanager
    def turn(self, run: str, unit: str) -> Iterator[None]:
        """Hold the lock of a unit of work, unless the run is over."""

        def check() -> None:
            if not self.is_running(run):
                raise BackendError(
                    f"a worker cannot read {self.path}; every worker needs the input and the "
                    "output at the same paths as this command, and must run as the same user"
                )

        check()  # or the lock would make a deleted folder again
        with FileLock(self.path / _LOCKS / unit):
            check()
            try:
                yield
            finally:
                (self.path / _PROGRESS / unit).unlink(missing_ok=True)

    def note_progress(self, unit: str, share: float, frames: int) -> None:
        # The text has a fixed length and is written in place, so a reader never finds it empty.
        with suppress(OSError), open(self.path / _PROGRESS / unit, "wb", opener=_in_place) as file:
            file.write(f"{share:8.6f} {frames:12}".encode())

    def progress(self) -> Iterator[tuple[str, float, int]]:
        """Yield the name, share and frames of each unit that is under way."""
        for unit in _names_in(self.path / _PROGRESS):
            with suppress(OSError, ValueError):
                share, frames = (self.path / _PROGRESS / unit).read_text().split()
                yield unit, float(share), int(frames)


def _in_place(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_TRUNC, 0o600)


def _names_in(folder: Path) -> set[str]:
    return set(os.listdir(folder)) if folder.is_dir() else set()
