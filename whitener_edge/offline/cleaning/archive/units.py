"""Cutting a job into units of work, each of which one worker does."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from whitener_edge.offline.cleaning.plan import CleaningPlan, Task, study_of
from whitener_edge.offline.cleaning.spans import first_needed_for, spans_with

# Loose pictures go to a worker in batches, so that a folder of many keeps every worker busy.
_MOST_FILES, _MOST_BYTES = 32, 2_000_000
_STILLS_FOR_DEPTH = 16


@dataclass(frozen=True)
class WorkUnit:
    """One file of many frames, or several stills of one study."""

    tasks: Sequence[Task]  # to be written
    read: Sequence[Task]  # those, and the earlier stills that their stream needs
    for_depth: Sequence[Task] = ()  # stills from all over a sequence, which show its bit depth
    fitted: Mapping[str, frozenset[int]] = field(default_factory=dict)  # frame numbers, by name

    @property
    def size(self) -> int:
        return sum(task.size for task in self.tasks)

    def split(self) -> list["WorkUnit"]:
        """Return one unit for each file. They give the same outputs."""

        def earlier(task: Task) -> Iterator[Task]:
            # Outside a sequence, every still has the number 0.
            return (each for each in self.read if each.number < task.number)

        return [
            WorkUnit([task], [*earlier(task), task], self.for_depth, self.fitted)
            for task in self.tasks
        ]


def studies_of(tasks: Iterable[Task]) -> dict[str, list[Task]]:
    """Only opening a picture or DICOM file shows that it has many frames. Here each is a still."""
    studies = defaultdict(list)
    for task in tasks:
        studies[study_of(task, task.kind != "video")].append(task)
    return studies


def units_of(
    plan: CleaningPlan, wanted: Container[str], fitted: Mapping[str, frozenset[int]]
) -> Iterator[WorkUnit]:
    for study in studies_of(plan.tasks).values():
        tasks = [task for task in study if task.name in wanted]
        if plan.has_sequences:
            for_depth = study[:: math.ceil(len(study) / _STILLS_FOR_DEPTH)]
            parts = (list(part) for _, part in groupby(tasks, lambda t: spans_with(t.number)[0]))
        else:
            for_depth, parts = [], (list(part) for part in batches_of(tasks))
        for part in parts:
            near = study[first_needed_for(part[0].number) : part[-1].number + 1]
            own = {task.name: fitted[task.name] for task in part if task.name in fitted}
            yield WorkUnit(part, near if plan.has_sequences else part, for_depth, own)


def batches_of(tasks: Iterable[Task]) -> Iterator[list[Task]]:
    batch: list[Task] = []
    for task in tasks:
        size = task.size + sum(each.size for each in batch)
        if batch and (len(batch) == _MOST_FILES or size > _MOST_BYTES):
            yield batch
            batch = []
        batch.append(task)
    if batch:
        yield batch
