"""The memory of a decoded frame."""

import numpy as np
from av.video.plane import VideoPlane

from whitener_edge.arrays import Array


def bytes_of(plane: VideoPlane) -> Array:
    """Return a view of the plane's rows, including their padding."""
    rows: Array = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)
    return rows
