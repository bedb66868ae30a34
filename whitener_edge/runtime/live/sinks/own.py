"""The integrator's own outputs."""

from collections.abc import Callable
from dataclasses import replace

from whitener_edge.arrays import Array
from whitener_edge.frames.checks import swapped
from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.sinks.base import Controls, Sink


class Null(Sink):
    name = "null"
    backlog = 16  # it is never slow, so it should miss nothing while its thread waits for a core

    def write(self, frame: Frame) -> None:
        """Discard the frame."""


class Callback(Sink):
    def __init__(self, function: Callable[[Array], object], rgb: bool) -> None:
        self._function, self._rgb = function, rgb

    @property
    def name(self) -> str:
        return getattr(self._function, "__name__", type(self._function).__name__)

    def write(self, frame: Frame) -> None:
        # A copy, so that the function may draw on it.
        pixels = frame.pixels.copy()
        self._function(swapped(pixels) if self._rgb else pixels)


class InRgb(Sink):
    """Converts frames to RGB for a user's sink, if the denoiser was made with that order."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self.backlog, self.reconnects = sink.backlog, sink.reconnects

    @property
    def name(self) -> str:
        return self._sink.name

    def attach(self, controls: Controls) -> None:
        self._sink.attach(controls)

    def write(self, frame: Frame) -> None:
        raw = swapped(frame.raw) if frame._rgb_raw is None else frame._rgb_raw
        self._sink.write(replace(frame, pixels=swapped(frame.pixels), raw=raw))

    def close(self) -> None:
        self._sink.close()
