"""The base class of live sources, and the mode of a camera."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from threading import Event
from typing import NamedTuple

import numpy as np

from whitener_edge.arguments import AnyPath, checked_count, checked_number
from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError
from whitener_edge.frames.checks import check_size
from whitener_edge.frames.fields import FieldAxis
from whitener_edge.frames.pixel_layouts import BGR, PixelLayout
from whitener_edge.media.video.format import VideoFormat

STALL_SECONDS = 5.0  # a source that has sent nothing for this long is opened again
POLL_SECONDS = 0.1  # how soon a waiting source sees that the run is stopping


class Captured(NamedTuple):
    pixels: Array  # in `layout`; no other code holds this array
    time: float  # on the `time.monotonic` clock, or on a recorded source's own
    format: VideoFormat
    skipped: int = 0  # frames since the last one that the source passed over, or lost
    field_axis: FieldAxis = None  # if it is interlaced
    breaks: int = 0  # counts the gaps in the video; after one, the earlier frames must not be used
    layout: PixelLayout = BGR  # BGR includes grey


class Source(ABC):
    description: str  # for logs and stats, so without secrets
    is_recorded = False  # its frames must be held back until they are due
    reconnects = True

    def connect(self, stopping: Event) -> None:  # noqa: B027
        """This is called before `frames`, and again after `close` to reconnect."""

    @abstractmethod
    def frames(self, stopping: Event) -> Iterator[Captured]:
        """Ends when the source has ended, or soon after `stopping` is set. Raises if it is lost."""

    def close(self) -> None:  # noqa: B027
        """It may be closed already."""


@dataclass(frozen=True)
class Camera:
    """A camera as a source, with the mode to request. A mode that it lacks is an error.

    Args:
        device: a number, a path or "csi://N". None takes the first device that captures.
        size: width and height.
        fps: frames per second.
        pixel_format: "yuyv", "mjpeg", "nv12", "grey", or another V4L2 code.

    Raises:
        ArgumentError, FrameError: `size` or `fps` is out of range.
    """

    device: int | AnyPath | None = None
    size: tuple[int, int] | None = None
    fps: float | None = None
    pixel_format: str | None = None

    def __post_init__(self) -> None:
        if self.size is not None:
            if np.shape(self.size) != (2,):
                raise ArgumentError(f"size is {self.size!r}; it must be a width and a height")
            width, height = (checked_count("a side", side, 0) or 0 for side in self.size)
            check_size(height, width)
        if self.fps is not None:
            checked_number("fps", self.fps, 0.1, 1000)

    @property
    def rate(self) -> Fraction | None:
        """`fps` as an exact fraction, such as 30000/1001 for 29.97."""
        if not self.fps:
            return None
        ntsc = Fraction(1000 * round(self.fps), 1001)
        is_ntsc = math.isclose(self.fps, ntsc, rel_tol=2e-4)
        return ntsc if is_ntsc else Fraction(self.fps).limit_denominator(1000)

    def accepts(self, width: int, height: int, rate: Fraction | None) -> bool:
        """Return whether a mode with this size and frame rate meets the request."""
        is_fast_enough = not self.fps or math.isclose(self.fps, rate or 0, rel_tol=0.01)
        return is_fast_enough and tuple(self.size or (width, height)) == (width, height)


def describe_mode(width: int, height: int, rate: Fraction | None) -> str:
    return f"{width}x{height}" + (f" at {float(rate):.4g} fps" if rate else "")
