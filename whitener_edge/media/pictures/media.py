"""A picture file as frames. Each page is a frame, and so is each extra channel of a page."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from whitener_edge.media.base import CountedFile, StoredFrame
from whitener_edge.media.narrowing import Narrowed
from whitener_edge.media.pictures.files import PictureFile


class PictureMedia(CountedFile):
    def __init__(self, path: Path, _scratch: Path | None = None) -> None:
        self.file = PictureFile(path)
        self.page = lru_cache(1)(self.file.read)
        counts = enumerate(self.file.frames_of_pages)
        # For each frame: its page, and its position among that page's frames.
        self.places = [(page, place) for page, count in counts for place in range(count)]
        super().__init__(path, len(self.places))

    def damage(self, numbers: Sequence[int]) -> list[str]:
        cut = f"{self.path} is damaged: it is cut off after page {self.file.pages}"
        return super().damage(numbers) + [cut] * self.file.is_cut

    def problems(self, numbers: Sequence[int]) -> list[str]:
        count = self.file.further_pictures
        more = f"{self.path}: it holds {count} more pictures or smaller copies, which are left out"
        return self.damage(numbers) + [more] * bool(count)

    def _read(self, number: int) -> StoredFrame:
        page_number, place = self.places[number]
        page = self.page(page_number)
        samples = Narrowed(page.frames[place])
        return StoredFrame(
            number,
            samples.pixels,
            (number + 1) / self.count,
            bits=None if samples.is_rescaled else page.bits,
            unrelated=self.count > 1 or samples.is_rescaled,
            origin=samples,
        )

    def close(self) -> None:
        self.file.close()
        self.page.cache_clear()
