"""How many CPU cores this process may use."""

import cv2


def usable_cores() -> int:
    """Unlike `os.cpu_count`, this heeds the affinity mask and a container's CPU quota."""
    return cv2.getNumberOfCPUs()
