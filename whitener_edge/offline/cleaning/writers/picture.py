"""Writing a picture file of one page or many."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.media.base import StoredFrame
from whitener_edge.media.pictures.formats import check_fits, lost_from_display
from whitener_edge.media.pictures.media import PictureMedia
from whitener_edge.media.pictures.page import PROVENANCE, PicturePage
from whitener_edge.offline.cleaning.writers.base import Packed, Writer
from whitener_edge.sdk.provenance import Provenance


class PictureWriter(Writer):
    def __init__(self, media: PictureMedia, output: Path, _scratch: Path) -> None:
        self._media, self._output = media, output

    def check(self, frame: StoredFrame) -> None:
        media = self._media
        check_fits(self._output, media.page(media.places[frame.number][0]), media.file.pages)

    def pack(self, frame: StoredFrame, cleaned: Array) -> list[bytes]:
        if frame.bits:
            cleaned = cleaned.clip(max=2**frame.bits - 1)
        return [frame.origin.widened(cleaned).tobytes()]

    def write(
        self, path: Path, numbers: Sequence[int], packed: Packed, provenance: Provenance
    ) -> list[str]:
        lost: dict[str, None] = {}

        def cleaned(number: int, contents: Iterable[tuple[int, bytes]]) -> PicturePage:
            page = self._media.page(number)
            lost.update(dict.fromkeys(lost_from_display(path, page)))
            page = page.with_frames(
                np.frombuffer(content, old.dtype).reshape(old.shape)
                for old, (_, content) in zip(page.frames, contents, strict=True)
            )
            text = page.tags.text | {PROVENANCE: provenance.after(page.tags.text.get(PROVENANCE))}
            return replace(page, tags=replace(page.tags, text=text))

        frames = zip(numbers, packed(), strict=True)
        pages = itertools.groupby(frames, lambda frame: self._media.places[frame[0]][0])
        self._media.file.write_like(
            path, itertools.starmap(cleaned, pages), len(numbers) == self._media.count
        )
        looks_different = (
            f"{self._media.path}: {path.name} will look different, since its format cannot hold "
            f"the {' or the '.join(lost)}"
        )
        return [looks_different] if lost else []
