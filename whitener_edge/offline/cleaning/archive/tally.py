"""The progress of a job."""

from collections.abc import Callable
from dataclasses import dataclass

OnProgress = Callable[[float, int], None]  # the share done, and the frames done


@dataclass
class Tally:
    """The progress of a job, which fills a part of the bar."""

    on_progress: OnProgress
    total: float
    done: float = 0
    frames: int = 0
    part: tuple[float, float] = (0, 1)

    def show(self, weight: float = 0, frames: int = 0) -> None:
        """The arguments count the units that are under way."""
        (low, high), share = self.part, min(1, (self.done + weight) / (self.total or 1))
        self.on_progress(low + (high - low) * share, self.frames + frames)
