"""How many CPU cores this process may use, and which threads have priority on them."""

import os
import sys
from contextlib import suppress
from pathlib import Path

_BACKGROUND_NICENESS = 5
_CGROUP = "/sys/fs/cgroup"
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))  # versions 2 and 1


_own_share: int | None = None


def usable_cores() -> int:
    """Return how many threads this process should keep busy."""
    return _own_share or machine_cores()


def share_cores(cores: int) -> None:
    """Limit `usable_cores`, in a worker that shares its machine with others."""
    global _own_share
    _own_share = cores


def machine_cores() -> int:
    """Unlike `os.cpu_count`, this respects the affinity mask and a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    # OpenCV and joblib do the same, but the core install must stay small and start fast.
    for files in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # with no quota, the file is missing or says "max"
            quota, period = map(int, " ".join(Path(_CGROUP, f).read_text() for f in files).split())
            if quota > 0:
                cores = min(cores, max(1, quota // period))
    return cores


def give_way() -> None:
    """Lower the priority of this thread, and of the threads that it starts."""
    if sys.platform == "linux":  # on other systems, `nice` slows the whole process
        os.nice(_BACKGROUND_NICENESS)
