"""A picture file, of one page or many. Each further channel of a page is a frame of its own."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.media.narrowing import Narrowed
from whitener_edge.media.pictures.files import PictureFile
from whitener_edge.media.pictures.formats import check_fits, lost_from_display
from whitener_edge.media.pictures.page import PROVENANCE, Page
from whitener_edge.offline.cleaning.writers.base import CountedRecording, Frame, Packed
from whitener_edge.sdk.provenance import Provenance


class PictureRecording(CountedRecording):
    def __init__(self, path: Path, output: Path) -> None:
        self._file, self._output = PictureFile(path), output
        self._page = lru_cache(1)(self._file.read)
        counts = enumerate(self._file.frames_of_pages)
        # For each frame, its page and its place among that page's frames.
        self._places = [(page, place) for page, count in counts for place in range(count)]
        super().__init__(path, len(self._places))

    def _read(self, number: int) -> Frame:
        page_number, place = self._places[number]
        page = self._page(page_number)
        samples = Narrowed(page.frames[place])
        return Frame(
            number,
            samples.pixels,
            (number + 1) / self._count,
            bits=None if samples.is_rescaled else page.bits,
            unrelated=self._count > 1 or samples.is_rescaled,
            origin=samples,
        )

    def frames(self, first: int) -> Iterator[Frame]:
        for frame in super().frames(first):
            check_fits(self._output, self._page(self._places[frame.number][0]), self._file.pages)
            yield frame

    def pack(self, frame: Frame, cleaned: Array) -> list[bytes]:
        if frame.bits:
            cleaned = cleaned.clip(max=2**frame.bits - 1)
        return [frame.origin.widened(cleaned).tobytes()]

    def write(
        self, path: Path, numbers: Sequence[int], packed: Packed, provenance: Provenance
    ) -> None:
        lost: dict[str, None] = {}

        def cleaned(number: int, contents: Iterable[tuple[int, bytes]]) -> Page:
            page = self._page(number)
            lost.update(dict.fromkeys(lost_from_display(path, page)))
            page = page.with_frames(
                np.frombuffer(content, old.dtype).reshape(old.shape)
                for old, (_, content) in zip(page.frames, contents, strict=True)
            )
            text = page.tags.text | {PROVENANCE: provenance.after(page.tags.text.get(PROVENANCE))}
            return replace(page, tags=replace(page.tags, text=text))

        frames = zip(numbers, packed(), strict=True)
        pages = itertools.groupby(frames, lambda frame: self._places[frame[0]][0])
        self._file.write_like(path, itertools.starmap(cleaned, pages), len(numbers) == self._count)
        self.problems += self.damage(numbers)
        if lost:
            self.problems.append(
                f"{self._path}: {path.name} will look different, since its format cannot hold "
                f"the {' or the '.join(lost)}"
            )

    def damage(self, numbers: Sequence[int]) -> list[str]:
        cut = f"{self._path} is damaged: it is cut off after page {self._file.pages}"
        count = self._file.further_pictures
        more = f"{self._path}: it holds {count} more pictures or smaller copies, which are left out"
        return super().damage(numbers) + [cut] * self._file.is_cut + [more] * bool(count)

    def close(self) -> None:
        self._file.close()
        self._page.cache_clear()
