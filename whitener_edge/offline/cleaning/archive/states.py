"""What each file of a job needs: nothing, cleaning, or the user's leave to replace its output."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

from whitener_edge.offline.cleaning.archive.ledger import Ledger
from whitener_edge.offline.cleaning.archive.records import FileRecord
from whitener_edge.offline.cleaning.archive.work_folder import WorkFolder
from whitener_edge.offline.cleaning.plan import CleaningPlan, Task
from whitener_edge.offline.cleaning.treatment import CleaningSettings


@dataclass
class FileStates:
    """Each task's name is in one of the first four."""

    to_do: dict[str, str] = field(default_factory=dict)  # "new", "changed" or "outdated"
    staged: dict[str, FileRecord] = field(default_factory=dict)  # done, and not yet published
    current: dict[str, FileRecord] = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)  # why its output is not replaced
    restamped: list[Task] = field(default_factory=list)  # current, but with new file times

    def record_of(self, task: Task) -> FileRecord | None:
        return self.staged.get(task.name) or self.current.get(task.name)

    def redo(self, task: Task) -> None:
        was_current = self.current.pop(task.name, None)
        self.staged.pop(task.name, None)
        self.to_do[task.name] = "changed" if was_current else "new"


class OutputJudge:
    """Compares the files in the output with the ledger, the inputs and the settings."""

    def __init__(
        self,
        plan: CleaningPlan,
        folder: WorkFolder,
        ledger: Ledger | None,
        settings: CleaningSettings,
        overwrite: bool,
    ) -> None:
        self._plan, self._folder, self._overwrite = plan, folder, overwrite
        self._records = ledger.records() if ledger else {}
        self._changes: Callable[[str], Sequence[str]] = cache(
            lambda maker: settings.changes_from(ledger.fact(maker) if ledger else None)
        )

    def states(self, use_staged: bool = True, redo_all: bool = False) -> FileStates:
        states = FileStates()
        recorded = self._folder.recorded_keys() if use_staged else set()
        for task in self._plan.tasks:
            staged = self._staged(task) if recorded and task.key in recorded else None
            own, obstacle = self._existing(task, staged)
            if obstacle and not self._overwrite:
                states.kept[task.name] = obstacle
            elif staged:
                states.staged[task.name] = staged
            elif own and not redo_all and (current := self._current(task, own)):
                states.current[task.name] = current
                if current != self._records[task.output]:
                    states.restamped.append(task)
            else:
                states.to_do[task.name] = "outdated" if obstacle else "changed" if own else "new"
        return states

    def obstacle(self, task: Task, staged: FileRecord) -> str:
        """Say why the staged output may not be moved to its place, if that is so."""
        return "" if self._overwrite else self._existing(task, staged)[1]

    def _staged(self, task: Task) -> FileRecord | None:
        record, _ = self._folder.load_record(task) or (None, None)
        if not record or (record.is_still and record.past != task.past):
            return None
        # After a power cut, a file can be empty. After a stop, it can be at its destination.
        places = self._folder.output_of(task), self._folder.destination_of(task)
        return record if any(map(record.output.renewed_for_output, places)) else None

    def _existing(self, task: Task, staged: FileRecord | None) -> tuple[FileRecord | None, str]:
        """Return the record of an output with these settings, or else what is in the way."""
        path = self._folder.destination_of(task)
        record = self._records.get(task.output)
        if not (output := record and record.output.renewed_for_output(path)):
            if not os.path.lexists(path) or (staged and staged.output.renewed_for_output(path)):
                return None, ""
            return None, "was changed after it was written" if record else "has no record"
        assert record
        if record.name != task.name:
            return None, f"was made from {record.name}"
        if changes := self._changes(record.maker):
            return None, f"was made with another {' and '.join(changes)}"
        return record._replace(output=output), ""

    def _current(self, task: Task, record: FileRecord) -> FileRecord | None:
        if record.is_still and record.past != task.past:
            return None
        source = record.source.renewed(self._plan.root / task.name, task.size, task.stamp)
        return source and record._replace(source=source)
