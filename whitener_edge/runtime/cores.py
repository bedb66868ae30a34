"""How many CPU cores this process may use, and which threads have priority on them."""

import os
import sys

import cv2

_BACKGROUND_NICENESS = 5


def usable_cores() -> int:
    """Unlike `os.cpu_count`, this respects the affinity mask and a container's CPU quota."""
    return cv2.getNumberOfCPUs()


def give_way() -> None:
    """Lower the priority of this thread, and of the threads that it starts."""
    if sys.platform == "linux":  # on other systems, `nice` slows the whole process
        os.nice(_BACKGROUND_NICENESS)
