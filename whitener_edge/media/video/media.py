"""A video file as frames."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import av

from whitener_edge.errors import reading
from whitener_edge.media.base import MediaFile, StoredFrame
from whitener_edge.media.video.format import Converter
from whitener_edge.media.video.reader import VideoReader


class VideoMedia(MediaFile):
    def __init__(self, path: Path, _scratch: Path | None = None) -> None:
        self.reader = VideoReader(path)

    @cached_property
    def _converter(self) -> Converter:
        return Converter(self.reader.format)

    def frames(self, first: int = 0) -> Iterator[StoredFrame]:
        reader, length = self.reader, self.reader.path.stat().st_size
        # Earlier frames are decoded again. Seeking is not exact in every file, and hides damage.
        with reading(reader.name):
            for number, timed in enumerate(reader.timed_frames()):
                if number >= first:
                    frame = self._frame(number, timed.decoded, min(1, reader.bytes_read / length))
                    yield replace(frame, seconds=float(timed.time), origin=timed)

    def excerpts(self, count: int, length: int) -> Iterator[list[StoredFrame]]:
        """Frames are numbered within their run, since seeking does not give the true number."""
        with reading(self.reader.name):
            for run in self.reader.excerpts(count, length):
                yield [self._frame(number, decoded, 0) for number, decoded in enumerate(run)]

    def damage(self, numbers: Sequence[int]) -> list[str]:
        return [damage] if (damage := self.reader.damage) else []

    def close(self) -> None:
        self.reader.close()

    def _frame(self, number: int, decoded: av.VideoFrame, share: float) -> StoredFrame:
        is_interlaced = self.reader.is_interlaced(decoded)
        return StoredFrame(
            number,
            self._converter.to_pixels(decoded).copy(),  # a writer paints over the decoded frame
            share,
            bits=self.reader.format.stated_bits,
            turns=round(self.reader.rotation / 90),
            field_axis=0 if is_interlaced else None,
            # An output may have less chroma than its input, so this is for 4:2:0 or coarser.
            chroma_pitch=(4 if is_interlaced else 2, max(2, 4 // decoded.format.chroma_width(4))),
        )
