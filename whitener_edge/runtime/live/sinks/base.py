"""The base class of live outputs."""

from abc import ABC, abstractmethod
from typing import Protocol

from whitener_edge.frames.blend import Box
from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.stats import Stats


class Controls(Protocol):
    """The parts of a `Pipeline` that an interactive sink may read and set."""

    strength: float
    chroma_strength: float | None
    temporal_strength: float
    region: Box | None
    bypass: bool

    @property
    def stats(self) -> Stats: ...


class Sink(ABC):
    """Derive from this class to make your own output. Each sink runs on its own thread.

    Attributes:
        backlog: how many frames may wait for the sink. Beyond that, it misses the oldest.
        reconnects: if true, `write` is tried again one second after it raises `OSError`.
    """

    backlog = 1
    reconnects = False
    _draws = False  # set by built-in sinks, which need BGR in every pipeline

    @property
    def name(self) -> str:
        """The output's name in stats and messages."""
        return type(self).__name__

    def attach(self, controls: Controls) -> None:  # noqa: B027
        """Receive the pipeline's controls and `stats`, before the first frame."""

    @abstractmethod
    def write(self, frame: Frame) -> None:
        """Handle one frame. An exception ends this output, and `Pipeline.wait` raises it."""

    def close(self) -> None:  # noqa: B027
        """Release resources. This is called once at the end, even after an error."""
