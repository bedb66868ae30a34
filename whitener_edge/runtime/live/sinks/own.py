"""The integrator's own outputs."""

from collections.abc import Callable
from dataclasses import replace

from whitener_edge.arrays import Array
from whitener_edge.frames.pixel_layouts import PixelLayout
from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.sinks.base import Controls, Sink


class Null(Sink):
    name = "null"
    backlog = 16  # it is never slow, so it should miss nothing while its thread waits for a core

    def write(self, frame: Frame) -> None:
        """Discard the frame."""


class Callback(Sink):
    def __init__(self, function: Callable[[Array], object]) -> None:
        self._function = function

    @property
    def name(self) -> str:
        return getattr(self._function, "__name__", type(self._function).__name__)

    def write(self, frame: Frame) -> None:
        self._function(frame.pixels.copy())  # a copy, so that the function may draw on it


class InLayout(Sink):
    """Gives a user's sink its frames in the channel order or pixel format of the denoiser."""

    def __init__(self, sink: Sink, layout: PixelLayout) -> None:
        self._sink, self._layout = sink, layout
        self.backlog, self.reconnects = sink.backlog, sink.reconnects

    @property
    def name(self) -> str:
        return self._sink.name

    def attach(self, controls: Controls) -> None:
        self._sink.attach(controls)

    def write(self, frame: Frame) -> None:
        self._sink.write(replace(frame, _read_as=self._layout))

    def close(self) -> None:
        self._sink.close()
