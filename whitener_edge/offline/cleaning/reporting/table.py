"""The table of `clean`. Each file is measured once, and the ledger keeps the result."""

from collections.abc import Iterator, Mapping
from itertools import groupby, pairwise, zip_longest
from pathlib import Path

import numpy as np

from whitener_edge.errors import WhitenerError
from whitener_edge.media.base import NoPictureError
from whitener_edge.offline.cleaning.archive.crew import Crew, Order
from whitener_edge.offline.cleaning.archive.records import FileRecord
from whitener_edge.offline.cleaning.archive.states import FileStates
from whitener_edge.offline.cleaning.archive.tally import Tally
from whitener_edge.offline.cleaning.archive.units import batches_of, studies_of
from whitener_edge.offline.cleaning.archive.worker import CleaningWorker
from whitener_edge.offline.cleaning.outcome import kept_message
from whitener_edge.offline.cleaning.plan import CleaningPlan, Task
from whitener_edge.offline.cleaning.reporting.measuring import MEASURES, MeasureUnit
from whitener_edge.offline.cleaning.workspace import Workspace
from whitener_edge.offline.table import TableRow, write_table
from whitener_edge.runtime.bundle import Bundle


class FrameTable:
    def __init__(self, plan: CleaningPlan, job: Workspace, states: FileStates) -> None:
        self._plan, self._job, self._states = plan, job, states
        self._scorer = Bundle("iqa").checksum[:12]
        self._studies = list(studies_of(plan.tasks).values())
        self._before = {task.name: last for each in self._studies for last, task in pairwise(each)}

    def sizes(self) -> list[int]:
        """Return the bytes of each unit that will need measuring, as far as is known now."""
        return [sum(task.size for task in unit.tasks) for unit in self._units(with_unfinished=True)]

    def write(
        self, table: Path, crew: Crew, tally: Tally, failures: Mapping[str, WhitenerError]
    ) -> list[str]:
        """Return a message for each file that could not be measured."""
        orders = [
            Order(unit.tasks[0].key, unit, sum(task.size for task in unit.tasks))
            for unit in self._units(with_unfinished=False)
        ]
        problems = []
        for unit, found in crew.results(CleaningWorker.measure, orders, tally):
            for task in unit.tasks:
                result = found if isinstance(found, WhitenerError) else found[task.name]
                if isinstance(result, bytes):
                    self._job.ledger.store("measures", [(task.output, self._key(task), result)])
                else:
                    problems.append(f"the table lacks the measures of {task.name}: {result}")
        with self._job.staged_page(table) as file:
            write_table(file, self._rows(failures))
        return problems

    def _still_before(self, task: Task) -> Task | None:
        before = self._before.get(task.name)
        record = self._states.record_of(before) if before else None
        return before if record and record.is_still else None

    def _key(self, task: Task) -> str:
        """Identifies all that a file's measures depend on."""
        files = filter(None, (task, self._still_before(task)))
        records = filter(None, map(self._states.record_of, files))
        return " ".join([self._scorer, *(r.source.digest + r.output.digest for r in records)])

    def _units(self, with_unfinished: bool) -> Iterator[MeasureUnit]:
        def is_wanted(task: Task) -> bool:
            if self._states.record_of(task):
                return not self._job.ledger.has_cached("measures", task.output, self._key(task))
            return with_unfinished and task.name in self._states.to_do

        for study in self._studies:
            for wanted, tasks in groupby(study, is_wanted):
                for batch in batches_of(tasks) if wanted else ():
                    yield MeasureUnit(batch, self._still_before(batch[0]))

    def _rows(self, failures: Mapping[str, WhitenerError]) -> Iterator[TableRow]:
        def problem(name: str, status: str, text: str) -> TableRow:
            return TableRow(name, None, None, status, problem=self._plan.without_root(text))

        yield from (problem("", "failed", each) for each in self._plan.problems)
        for task in self._plan.tasks:
            name = task.name
            if record := self._states.record_of(task):
                yield from self._frames(task, record)
                yield from (problem(name, "damaged", each) for each in record.problems)
            elif name in self._states.kept:
                yield problem(name, "outdated", kept_message(task.output, self._states.kept[name]))
            elif not isinstance(failures[name], NoPictureError):
                yield problem(name, "failed", str(failures[name]))

    def _frames(self, task: Task, record: FileRecord) -> Iterator[TableRow]:
        ledger = self._job.ledger
        notes = ledger.frames_of(task.output).notes.tolist()
        stored = ledger.cached("measures", task.output, self._key(task)) or b""
        measures = np.frombuffer(stored, MEASURES)[: len(notes)].tolist()
        status = dict.fromkeys(record.fitted, "fitted") | dict.fromkeys(record.diverged, "diverged")
        for note, own in zip_longest(notes, measures):
            number, seconds, _ = note
            yield TableRow(
                task.name, number + 1, seconds, status.get(number, "cleaned"), *own or ()
            )
