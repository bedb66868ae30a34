"""The integrator's own frames: pulled from an iterable, or pushed into a `Feed`."""

import itertools
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from numbers import Real
from threading import Event, Lock

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError, first_line
from whitener_edge.frames.checks import check_frame, check_type
from whitener_edge.frames.pixel_layouts import DEVICE_FORMATS, GREY, PixelLayout
from whitener_edge.media.video.format import VideoFormat
from whitener_edge.runtime.live.mailbox import Mailbox
from whitener_edge.runtime.live.sources.base import POLL_SECONDS, Captured, Source

OwnFrames = Iterable[Array | tuple[Array, float]]

_log = logging.getLogger("whitener_edge.live")
_MOST_CREDIBLE_AGE = 60.0
_MOST_DISORDER = 1.0  # seconds by which a time may lie in the future, or before the frame before


class Feed:
    """A source that you push frames into, for example from a callback. Use it in one `Pipeline`."""

    def __init__(self) -> None:
        self._newest: Mailbox[tuple[int, Array, float]] = Mailbox(1)
        self._numbers, self._lock = itertools.count(), Lock()
        self._latest = -math.inf
        self._layout: PixelLayout | None = None  # known once a pipeline has started

    def put(self, frame: Array, captured: float | None = None) -> None:
        """Copy a frame into the pipeline. This never waits, and any thread may call it.

        Args:
            frame: a uint8 or uint16 numpy array, as for `Denoiser`, with no fourth channel.
            captured: the capture time in seconds, on the `time.monotonic` clock. The default is
                now.

        Raises:
            FrameError, ArgumentError: the frame or the time is wrong. The pipeline continues
                without that frame.
        """
        captured, pixels = _time_of(captured, self._latest), _copy_of(frame, self._layout)
        with self._lock:
            self._latest = captured
            self._newest.put((next(self._numbers), pixels, captured))

    def close(self) -> None:
        """End the pipeline after the last frame."""
        self._newest.close()


class Own(Source):
    description = "your own frames"

    def __init__(
        self,
        given: Feed | OwnFrames | Callable[[], OwnFrames],
        layout: PixelLayout,
        bit_depth: int | None,
    ) -> None:
        self._given, self._layout = given, layout
        if isinstance(given, Feed):
            given._layout = layout
        self._deep = f"{bit_depth if bit_depth in (10, 12, 14) else 16}le"
        self._pulled: object = None
        self.reconnects = callable(given)

    def frames(self, stopping: Event) -> Iterator[Captured]:
        if isinstance(self._given, Feed):
            yield from self._fed(self._given._newest, stopping)
            return
        self._pulled = pulled = iter(self._given() if callable(self._given) else self._given)
        latest, has_warned = -math.inf, False
        for item in pulled:
            frame, captured = item if isinstance(item, tuple) else (item, None)
            try:
                latest = _time_of(captured, latest)
            except ArgumentError as error:
                if latest == -math.inf:  # the first frame shows that the clock is the wrong one
                    raise
                if not has_warned:
                    _log.warning("%s. Such frames get the time of their arrival.", error)
                latest, has_warned = time.monotonic(), True
            yield self._captured(_copy_of(frame, self._layout), latest)

    def close(self) -> None:
        """Close a generator, so that its `finally` block can release its device."""
        pulled, self._pulled = self._pulled, None
        if close := getattr(pulled, "close", None):
            close()

    def _fed(
        self, newest: Mailbox[tuple[int, Array, float]], stopping: Event
    ) -> Iterator[Captured]:
        expected = 0
        while not (newest.is_spent or stopping.is_set()):
            if item := newest.take(POLL_SECONDS):
                number, pixels, captured = item
                yield self._captured(pixels, captured, number - expected)
                expected = number + 1

    def _captured(self, pixels: Array, captured: float, skipped: int = 0) -> Captured:
        _check_shape(pixels, self._layout)
        is_grey = self._layout.fitted_to(pixels.shape) == GREY
        shallow, deep = ("gray", "gray") if is_grey else ("bgr24", "gbrp")
        video = VideoFormat.plain(shallow if pixels.itemsize == 1 else deep + self._deep)
        return Captured(pixels, captured, video, skipped, layout=self._layout)


def _time_of(captured: object, latest: float) -> float:
    now = time.monotonic()
    if captured is None:
        return now
    earliest = max(now - _MOST_CREDIBLE_AGE, latest - _MOST_DISORDER)
    if not (isinstance(captured, Real) and earliest < float(captured) < now + _MOST_DISORDER):
        raise ArgumentError(
            f"a frame's capture time is {first_line(repr(captured))}, and time.monotonic() is "
            f"{now:.0f}; give seconds on that clock, in order"
        )
    return min(float(captured), now)


def _check_shape(frame: Array, layout: PixelLayout) -> None:
    if layout.name in DEVICE_FORMATS:
        layout.size_of(frame.shape)
    else:
        check_frame(frame)


def _copy_of(frame: Array, layout: PixelLayout | None) -> Array:
    """Copy the frame, since capture libraries reuse their buffers."""
    check_type(frame)
    if layout:
        _check_shape(frame, layout)
    return np.array(
        frame[..., 0] if frame.shape[2:] == (1,) else frame, frame.dtype.type, order="C"
    )
