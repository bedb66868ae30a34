"""Choosing where a job runs, and how many workers it gets."""

import math
from collections.abc import Sequence
from dataclasses import replace
from multiprocessing import current_process

from whitener_edge.offline.cleaning.archive.assignment import Assignment
from whitener_edge.offline.cleaning.archive.crew import Crew, OwnProcess, PoolCrew
from whitener_edge.offline.pools import DaskPool, LocalPool
from whitener_edge.runtime.backends.cuda_driver import visible_gpus
from whitener_edge.runtime.cores import usable_cores

# Under both of these, a job ends sooner than other processes could start.
_FEW_UNITS, _FEW_BYTES = 8, 16_000_000
_MEMORY_PER_WORKER = 1_500_000_000
_CORES_PER_GPU_WORKER, _MOST_WORKERS_PER_GPU = 4, 4


def open_crew(
    assignment: Assignment, jobs: int | None, scheduler: str | None, sizes: Sequence[int]
) -> Crew:
    """`sizes` are the bytes of the units that are known so far."""
    if scheduler:
        settings = assignment.settings.with_absolute_paths()
        located = replace(assignment, root=assignment.root.absolute(), settings=settings)
        return PoolCrew(located, DaskPool(scheduler))
    is_small = len(sizes) < _FEW_UNITS and sum(sizes) < _FEW_BYTES
    # The worker of a user's own pool may not start processes.
    if not sizes or jobs == 1 or (is_small and not jobs) or current_process().daemon:
        return OwnProcess(assignment)
    gpus = [] if assignment.settings.options.backend == "onnxruntime" else visible_gpus()
    count = jobs or _useful_workers(sizes, len(gpus))
    if not assignment.settings.dip:  # DIP's fits are further units
        count = min(count, len(sizes))
    return PoolCrew(assignment, LocalPool(count, gpus)) if count > 1 else OwnProcess(assignment)


def _useful_workers(sizes: Sequence[int], gpus: int) -> int:
    import psutil  # slow to load

    count = usable_cores()
    if gpus:  # a worker needs several cores to decode and encode as fast as a GPU denoises
        count = gpus * max(1, min(count // (gpus * _CORES_PER_GPU_WORKER), _MOST_WORKERS_PER_GPU))
    # If one study is much of the work, fewer workers with more cores each end sooner.
    balanced = math.floor(sum(sizes) / (max(sizes) or 1) + 0.25)
    fitting = int(psutil.virtual_memory().available) // _MEMORY_PER_WORKER
    return max(1, min(count, balanced, fitting))
