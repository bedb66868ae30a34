"""What `clean` needs of a file."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whitener_edge.arrays import Array
from whitener_edge.errors import MediaError, WhitenerError, some_of
from whitener_edge.frames.fields import FieldAxis
from whitener_edge.sdk.provenance import Provenance

Packed = Callable[[], Iterable[bytes]]  # each call reads the packed frames from the start


@dataclass(frozen=True)
class Frame:
    number: int  # from 0
    pixels: Array
    share: float  # of the file, once this frame is done
    seconds: float | None = None
    bits: int | None = None  # if the file states them
    turns: int = 0  # to the left, to show it upright
    field_axis: FieldAxis = None  # if it is interlaced
    inverted: bool = False  # its largest value is black
    unrelated: bool = False  # to every other frame, so it is denoised alone
    origin: Any = None  # for the recording's own use in `pack`


class NoPictureError(MediaError):
    """The file is sound, but is no picture. In a folder it is a stray file."""


class StartOverError(Exception):
    """The frames must be packed another way. The recording knows that when it is opened again."""


class Recording(ABC):
    """Frames are packed one by one, so a job can keep them, and are written together at the end.

    `frames` and `pack` may run on different threads.
    """

    is_still = False
    packing = "frames"  # what was packed under another name is of no use

    def __init__(self) -> None:
        self.problems: list[str] = []  # what the output lacks; complete after `write`

    @abstractmethod
    def frames(self, first: int) -> Iterator[Frame]:
        """Those that can be read, from number `first`."""

    @abstractmethod
    def excerpts(self, count: int, length: int) -> Iterator[list[Frame]]:
        """In place of `frames`: up to `count` runs of up to `length` frames, from end to end."""

    @abstractmethod
    def pack(self, frame: Frame, cleaned: Array) -> list[bytes]:
        """One item comes for each frame, in order, but perhaps from a later call or `flush`."""

    def flush(self) -> list[bytes]:
        return []

    def rehearse(self, provenance: Provenance) -> None:  # noqa: B027
        """Raise now what `write` would raise after all the work."""

    @abstractmethod
    def write(
        self, path: Path, numbers: Sequence[int], packed: Packed, provenance: Provenance
    ) -> None: ...

    @abstractmethod
    def damage(self, numbers: Sequence[int]) -> list[str]:
        """What the input lacks, once all of its frames have been read and gave these numbers."""

    @abstractmethod
    def close(self) -> None: ...


class CountedRecording(Recording):
    """A file that states how many frames it has, and can read any one alone."""

    def __init__(self, path: Path, count: int) -> None:
        super().__init__()
        self._path, self._count = path, count
        self.is_still = count == 1

    @abstractmethod
    def _read(self, number: int) -> Frame: ...

    def _numbers(self) -> Iterable[int]:
        """Of the frames that may be there."""
        return range(self._count)

    def frames(self, first: int) -> Iterator[Frame]:
        failure: WhitenerError | None = MediaError(f"{self._path} is damaged: it holds no frame")
        for number in self._numbers():
            if number < first:
                continue
            try:
                frame = self._read(number)
            except WhitenerError as error:
                failure = failure and error
            else:
                failure = None
                yield frame
        if failure and not first:
            raise failure

    def excerpts(self, count: int, length: int) -> Iterator[list[Frame]]:
        numbers = sorted(self._numbers())
        count = min(count, len(numbers))
        for part in range(count):
            end = len(numbers) * (part + 1) // count
            yield [self._read(number) for number in numbers[max(0, end - length) : end]]

    def damage(self, numbers: Sequence[int]) -> list[str]:
        ends = zip([-1, *numbers], [*numbers, self._count], strict=True)
        runs = [(before + 2, after) for before, after in ends if after - before > 1]
        if not (names := [f"{low}-{high}" if high > low else low for low, high in runs]):
            return []
        return [
            f"{self._path} is damaged: of its {self._count} frames, these cannot be read and "
            f"are missing: {some_of(names)}"
        ]
