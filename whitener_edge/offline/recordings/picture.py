"""A picture file, of one page or many."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.offline.recordings.base import CountedRecording, Frame, Packed
from whitener_edge.runtime.pictures.files import PictureFile, check_fits
from whitener_edge.runtime.pictures.page import PROVENANCE, Page


class PictureRecording(CountedRecording):
    def __init__(self, path: Path, output: Path) -> None:
        self._file, self._output = PictureFile(path), output
        self._page = lru_cache(1)(self._file.read)
        super().__init__(path, self._file.pages)

    def _read(self, number: int) -> Frame:
        return Frame(number, self._page(number).colours, (number + 1) / self._count, unrelated=True)

    def frames(self, first: int) -> Iterator[Frame]:
        for frame in super().frames(first):
            check_fits(self._output, self._page(frame.number), self._count)
            yield frame

    def pack(self, frame: Frame, cleaned: Array) -> list[bytes]:
        return [cleaned.tobytes()]

    def write(self, path: Path, numbers: Sequence[int], packed: Packed, provenance: str) -> None:
        def cleaned(number: int, content: bytes) -> Page:
            page = self._page(number)
            colours = np.frombuffer(content, page.colours.dtype).reshape(page.colours.shape)
            text = page.tags.text
            made_by = "; ".join(filter(None, [text.get(PROVENANCE), provenance]))
            return Page(colours, page.alpha, replace(page.tags, text=text | {PROVENANCE: made_by}))

        self._file.write_like(path, map(cleaned, numbers, packed()))
        self.problems += self.damage(numbers)

    def damage(self, numbers: Sequence[int]) -> list[str]:
        cut = f"{self._path} is damaged: it is cut off after page {self._count}"
        return super().damage(numbers) + [cut] * self._file.is_cut

    def close(self) -> None:
        self._file.close()
        self._page.cache_clear()
