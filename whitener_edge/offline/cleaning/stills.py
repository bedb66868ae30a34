"""Taking a job's stills through three stages: read and written side by side, denoised in order."""

import math
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from threading import Event

from whitener_edge.cores import usable_cores
from whitener_edge.offline.cleaning.journal import Done
from whitener_edge.offline.cleaning.plan import Plan, Task, study_of
from whitener_edge.offline.cleaning.spans import first_needed_for
from whitener_edge.offline.cleaning.stages import FileCleaner, Still
from whitener_edge.offline.cleaning.treatment import Treated
from whitener_edge.offline.workers import map_ahead

_MOST_AT_ONCE = 6
Result = tuple[Done, Treated] | Exception | None  # none for a file of several frames
_Read = tuple[Task, Still | Exception | None]
_Treated = tuple[Task, tuple[Still, Treated] | Exception | None]


def cleaned_stills(
    plan: Plan, remaining: Sequence[Task], cleaner: FileCleaner
) -> Generator[Result, None, None]:
    """One result for each of the `remaining` tasks."""
    wanted, abandoned = {task.name for task in remaining}, Event()
    opened: dict[str, Still] = {}

    def close(task: Task) -> None:
        if still := opened.pop(task.name, None):
            still.recording.close()

    def read(task: Task) -> _Read:
        try:
            if still := cleaner.read_still(task):
                opened[task.name] = still
            return task, still
        except Exception as error:
            return task, error

    def treat(given: _Read) -> _Treated:
        task, still = given
        if not isinstance(still, Still):
            return task, still
        try:
            return task, (still, cleaner.treat_still(task, still))
        except Exception as error:
            return task, error
        finally:
            if task.name not in wanted:
                close(task)

    def write(given: _Treated) -> Result:
        task, still = given
        try:
            if not isinstance(still, tuple):
                return still
            return cleaner.write_still(task, *still, abandoned)
        except Exception as error:
            return error
        finally:
            close(task)

    threads = min(usable_cores() + 1, _MOST_AT_ONCE)
    with ExitStack() as stages:
        stages.callback(lambda: [still.recording.close() for still in opened.values()])
        stills = stages.enter_context(closing(map_ahead(read, _needed(plan, wanted), threads // 2)))
        treated = stages.enter_context(closing(map_ahead(treat, stills, 1)))
        new = (each for each in treated if each[0].name in wanted)
        yield from map_ahead(write, new, threads, abandoned)


def _needed(plan: Plan, wanted: set[str]) -> list[Task]:
    """The wanted tasks, and the earlier stills that they draw on."""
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
