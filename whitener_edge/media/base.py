"""What every kind of file offers to a reader: numbered frames, and a list of what is damaged."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whitener_edge.arrays import Array
from whitener_edge.errors import MediaError, WhitenerError, some_of
from whitener_edge.frames.fields import FieldAxis
from whitener_edge.media.narrowing import Narrowed
from whitener_edge.resources import Resource


@dataclass(frozen=True)
class StoredFrame:
    """One frame of a file. `pixels` are grey or BGR, in uint8 or uint16."""

    number: int  # from 0
    pixels: Array
    share: float  # how much of the file has been read, including this frame
    seconds: float | None = None
    bits: int | None = None  # the bit depth, if the file states it
    turns: int = 0  # quarter turns to the left that show it upright
    field_axis: FieldAxis = None  # set if it is interlaced
    chroma_pitch: tuple[int, int] = (1, 1)  # the rows and columns that share their chroma
    inverted: bool = False  # its largest value is shown as black
    unrelated: bool = False  # it is not part of a video, so it is denoised alone
    origin: Any = None  # the frame as it was decoded, for the writer of the same kind of file

    @property
    def is_rescaled(self) -> bool:
        """Whether the file holds signed, 32-bit or float samples, which were scaled to uint16."""
        return isinstance(self.origin, Narrowed) and self.origin.is_rescaled


class NoPictureError(MediaError):
    """The file is valid but holds no picture. In a folder, such a file is skipped."""


class MediaFile(Resource):
    """An open file. Read it once, with `frames`, `whole_frames` or `excerpts`."""

    is_still = False  # it holds exactly one frame

    @abstractmethod
    def frames(self, first: int = 0) -> Iterator[StoredFrame]:
        """Yield the frames from number `first` on. Damaged frames are left out."""

    @abstractmethod
    def excerpts(self, count: int, length: int) -> Iterator[list[StoredFrame]]:
        """Yield about `count` runs of up to `length` frames, spread over the whole file."""

    @abstractmethod
    def damage(self, numbers: Sequence[int]) -> list[str]:
        """Describe what is damaged. `numbers` are those of all the frames that could be read."""

    def problems(self, numbers: Sequence[int]) -> list[str]:
        """Describe what is damaged, and anything else in the file that was not read."""
        return self.damage(numbers)

    def whole_frames(self) -> Iterator[StoredFrame]:
        """Yield every frame, and then raise `MediaError` if the file was damaged."""
        numbers = []
        for frame in self.frames():
            numbers.append(frame.number)
            yield frame
        if damage := self.damage(numbers):
            raise MediaError(damage[0])


class CountedFile(MediaFile):
    """A file that states how many frames it has, and in which any frame can be read alone."""

    def __init__(self, path: Path, count: int) -> None:
        self.path, self.count = path, count
        self.is_still = count == 1

    @abstractmethod
    def _read(self, number: int) -> StoredFrame: ...

    def _numbers(self) -> Iterable[int]:
        """Return the numbers of the frames that the file may hold."""
        return range(self.count)

    def frames(self, first: int = 0) -> Iterator[StoredFrame]:
        failure: WhitenerError | None = MediaError(f"{self.path} is damaged: it holds no frame")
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

    def excerpts(self, count: int, length: int) -> Iterator[list[StoredFrame]]:
        numbers = sorted(self._numbers())
        count = min(count, len(numbers))
        for part in range(count):
            end = len(numbers) * (part + 1) // count
            yield [self._read(number) for number in numbers[max(0, end - length) : end]]

    def damage(self, numbers: Sequence[int]) -> list[str]:
        ends = zip([-1, *numbers], [*numbers, self.count], strict=True)
        runs = [(before + 2, after) for before, after in ends if after - before > 1]
        if not (names := [f"{low}-{high}" if high > low else low for low, high in runs]):
            return []
        return [
            f"{self.path} is damaged: of its {self.count} frames, these cannot be read and "
            f"are missing: {some_of(names)}"
        ]
