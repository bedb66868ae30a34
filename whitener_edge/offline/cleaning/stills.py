"""Cleaning a unit's stills. Several are read and written at once, and denoised in order."""

from collections.abc import Generator
from contextlib import ExitStack, closing

from whitener_edge.media.base import MediaFile
from whitener_edge.offline.cleaning.archive.records import FileRecord
from whitener_edge.offline.cleaning.archive.units import WorkUnit
from whitener_edge.offline.cleaning.file_cleaner import FileCleaner, Still
from whitener_edge.offline.cleaning.plan import Task
from whitener_edge.offline.cleaning.stages import treat_and_pack
from whitener_edge.offline.workers import map_ahead
from whitener_edge.runtime.cores import usable_cores

_MOST_AT_ONCE = 6
StillResult = FileRecord | Exception | None  # None for a file of several frames
_Item = tuple[Task, Still | Exception | None]


def cleaned_stills(unit: WorkUnit, cleaner: FileCleaner) -> Generator[StillResult, None, None]:
    """Yield one result for each task of the unit. An error is a result too."""
    wanted = {task.name for task in unit.tasks}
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
            return cleaner.write_still(still) if isinstance(still, Still) else still
        except Exception as error:
            return error
        finally:
            close(task)

    threads = min(usable_cores() + 1, _MOST_AT_ONCE)
    with ExitStack() as stack:
        stack.callback(lambda: [file.close() for file in opened.values()])
        stills = stack.enter_context(closing(map_ahead(read, unit.read, threads // 2)))
        yield from treat_and_pack(
            stills,
            treat,
            write,
            lambda item: item[0].name in wanted,
            packers=threads,
        )
