"""How many CPU cores this process may use, and who goes first on them."""

import os
import sys

import cv2

_BACKGROUND_NICENESS = 5


def usable_cores() -> int:
    """Unlike `os.cpu_count`, this heeds the affinity mask and a container's CPU quota."""
    return cv2.getNumberOfCPUs()


def give_way() -> None:
    """Let this thread, and those that it starts, have a busy core less often than others."""
    if sys.platform == "linux":  # elsewhere, this would hold back the whole process
        os.nice(_BACKGROUND_NICENESS)
