"""Cleaning a job's stills. Several are read and written at once, and they are denoised in order."""

import math
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from threading import Event

from whitener_edge.media.base import MediaFile
from whitener_edge.offline.cleaning.file_cleaner import FileCleaner, Still
from whitener_edge.offline.cleaning.journal import Done
from whitener_edge.offline.cleaning.plan import CleaningPlan, Task, study_of
from whitener_edge.offline.cleaning.spans import first_needed_for
from whitener_edge.offline.cleaning.stages import treat_and_pack
from whitener_edge.offline.cleaning.treatment import Treated
from whitener_edge.offline.workers import map_ahead
from whitener_edge.runtime.cores import usable_cores

_MOST_AT_ONCE = 6
StillResult = tuple[Done, Treated] | Exception | None  # None for a file of several frames
_Item = tuple[Task, Still | Exception | None]


def cleaned_stills(
    plan: CleaningPlan, remaining: Sequence[Task], cleaner: FileCleaner
) -> Generator[StillResult, None, None]:
    """Yield one result for each of the `remaining` tasks. An error is a result too."""
    wanted, abandoned = {task.name for task in remaining}, Event()
    opened: dict[str, MediaFile] = {}

    def close(task: Task) -> None:
        if file := opened.pop(task.name, None):
            file.close()

    def read(task: Task) -> _Item:
        try:
            if still := cleaner.read_still(task):
                opened[task.name] = still.file
            return task, still
        except Exception as error:
            return task, error

    def treat(item: _Item) -> _Item:
        task, still = item
        try:
            if isinstance(still, Still):
                cleaner.treat_still(still)
            return item
        except Exception as error:
            return task, error
        finally:
            if task.name not in wanted:
                close(task)

    def write(item: _Item) -> StillResult:
        task, still = item
        try:
            return cleaner.write_still(still, abandoned) if isinstance(still, Still) else still
        except Exception as error:
            return error
        finally:
            close(task)

    threads = min(usable_cores() + 1, _MOST_AT_ONCE)
    with ExitStack() as stack:
        stack.callback(lambda: [file.close() for file in opened.values()])
        stills = stack.enter_context(closing(map_ahead(read, _needed(plan, wanted), threads // 2)))
        yield from treat_and_pack(
            stills,
            treat,
            write,
            lambda item: item[0].name in wanted,
            packers=threads,
            abandoned=abandoned,
        )


def _needed(plan: CleaningPlan, wanted: set[str]) -> list[Task]:
    """Return the wanted tasks, and the earlier stills that their streams need."""
    if not plan.has_sequences:
        return [task for task in plan.tasks if task.name in wanted]
    needed: list[Task] = []
    firsts: dict[str, int] = {}  # by study
    for task in reversed(plan.tasks):
        study, may_be_still = study_of(task, True), task.kind != "video"
        if task.name in wanted and may_be_still:
            firsts[study] = first_needed_for(task.number)
        if task.name in wanted or (may_be_still and task.number >= firsts.get(study, math.inf)):
            needed.append(task)
    return needed[::-1]
