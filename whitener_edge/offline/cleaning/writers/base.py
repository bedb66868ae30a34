"""The interface of a writer of `clean`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from whitener_edge.arrays import Array
from whitener_edge.media.base import StoredFrame
from whitener_edge.sdk.provenance import Provenance

Packed = Callable[[], Iterable[bytes]]  # each call reads the packed frames from the start


class StartOverError(Exception):
    """The frames must be packed with another encoding. A new writer will choose that encoding."""


class Writer(ABC):
    """Writes the cleaned copy of one open file, in the same kind of file.

    Frames are first packed (encoded) one by one, so that a job can keep them and resume. They are
    written together at the end. `check` and `pack` may run on different threads.
    """

    packing = "frames"  # names the encoding; frames that were packed under another are not reused

    def check(self, frame: StoredFrame) -> None:  # noqa: B027
        """Raise if the output cannot hold the frame that has just been read."""

    def rehearse(self, provenance: Provenance) -> None:  # noqa: B027
        """Raise now what `write` would raise after all the work."""

    @abstractmethod
    def pack(self, frame: StoredFrame, cleaned: Array) -> list[bytes]:
        """Return one item per frame, in order. An item may come from a later call or `flush`."""

    def flush(self) -> list[bytes]:
        return []

    @abstractmethod
    def write(
        self, path: Path, numbers: Sequence[int], packed: Packed, provenance: Provenance
    ) -> list[str]:
        """Write the packed frames with these numbers. Return what the output could not keep."""
