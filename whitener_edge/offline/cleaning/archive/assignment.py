"""What every worker of a job is told, and how a worker answers while it works."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

from whitener_edge.offline.cleaning.archive.work_folder import WorkFolder
from whitener_edge.offline.cleaning.treatment import CleaningSettings
from whitener_edge.sdk.loading import ModelInfo


@dataclass(frozen=True)
class Assignment:
    run: str  # is new for each call of `clean`
    root: Path  # the folder that holds the inputs
    folder: WorkFolder
    settings: CleaningSettings
    identity: dict[str, object]  # of the settings, as the client sees them
    chosen: ModelInfo | None  # the backend and precision for all workers, once they are known
    maker: str = ""  # the key under which the ledger has the settings


@dataclass
class Watch:
    """Follows one unit of work, and can stop it."""

    on_progress: Callable[[float, int], None] = lambda share, frames: None
    abandoned: Event = field(default_factory=Event)
    latest: tuple[float, int] = (0, 0)

    def note(self, share: float, frames: int = 0) -> None:
        """Give the share of the unit that is done, and its cleaned frames so far."""
        if self.abandoned.is_set():
            raise CancelledError
        self.latest = share, frames
        self.on_progress(share, frames)
