"""What a sink is."""

from abc import ABC, abstractmethod
from typing import Protocol

from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.stats import Stats


class Controls(Protocol):
    """What a sink with a user in front of it may see and set."""

    strength: float
    bypass: bool

    @property
    def stats(self) -> Stats: ...


class Sink(ABC):
    """An output. `write` and `close` are called on a thread of its own."""

    backlog = 1  # frames that may wait for it; beyond that, the oldest is missed
    reconnects = False  # after an OSError, `write` is tried again a second later
    _draws = False  # one of ours, which needs BGR whatever order the integrator works in

    @property
    def name(self) -> str:
        return type(self).__name__

    def attach(self, controls: Controls) -> None:  # noqa: B027
        """Called once, before the first frame."""

    @abstractmethod
    def write(self, frame: Frame) -> None: ...

    def close(self) -> None:  # noqa: B027
        """Called once, whatever has failed."""
