"""A DICOM file as frames: one picture, many pictures, or an encapsulated video."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydicom import uid
from pydicom.pixels.processing import apply_color_lut

from whitener_edge.errors import FrameError, reading, writing
from whitener_edge.media.base import CountedFile, MediaFile, StoredFrame
from whitener_edge.media.conversion import swapped
from whitener_edge.media.dicom.codecs import FrameDecoder
from whitener_edge.media.dicom.file import DicomFile
from whitener_edge.media.dicom.header import frame_count, frame_seconds, is_video, padding_in
from whitener_edge.media.narrowing import Narrowed
from whitener_edge.media.video.media import VideoMedia
from whitener_edge.media.video.reader import VideoReader

_MOST_FRAMES = 1_000_000


def open_dicom(path: Path, scratch: Path | None) -> MediaFile:
    with reading(path), ExitStack() as unless_opened:
        file = unless_opened.enter_context(closing(DicomFile(path)))
        is_mpeg = file.syntax in uid.MPEGTransferSyntaxes
        media = DicomVideoMedia(path, file, scratch) if is_mpeg else DicomMedia(path, file)
        unless_opened.pop_all()
    return media


class DicomVideoMedia(VideoMedia):
    def __init__(self, path: Path, file: DicomFile, scratch: Path | None) -> None:
        self.file, self._path, self._scratch = file, path, scratch
        self._opened = ExitStack()
        self._opened.callback(file.close)

    @cached_property
    def reader(self) -> VideoReader:  # type: ignore[override]
        """FFmpeg cannot read DICOM, so the video is first copied to a file of its own."""
        folder = self._scratch or Path(self._opened.enter_context(TemporaryDirectory()))
        with writing(stream := folder / "stream"), stream.open("wb") as target:
            self.file.copy_stream(target)
        return self._opened.enter_context(closing(VideoReader(stream, self._path)))

    def close(self) -> None:
        self._opened.close()


class DicomMedia(CountedFile):
    def __init__(self, path: Path, file: DicomFile) -> None:
        self.file, header = file, file.header
        self.stated_count = count = frame_count(header)
        if not 0 < count <= _MOST_FRAMES:
            raise FrameError(f"it claims {count:,} frames; the limit is {_MOST_FRAMES:,}")
        if header.SamplesPerPixel not in (1, 3):
            raise FrameError(f"it has {header.SamplesPerPixel} colours; 1 or 3 are needed")
        self._decoded = FrameDecoder(file)
        self.places = file.places(count)
        super().__init__(path, max(count, max(self.places, default=0) + 1))
        self._seconds = frame_seconds(header, self.count)
        self.is_palette = header.PhotometricInterpretation == "PALETTE COLOR"
        self.is_colour = self.is_palette or header.SamplesPerPixel == 3
        self.bits = 8 if self.is_palette else header.get("BitsStored", header.BitsAllocated)
        self._is_video = is_video(header)

    def _numbers(self) -> Iterable[int]:
        return self.places

    def _read(self, number: int) -> StoredFrame:
        header = self.file.header
        with reading(self.path):
            stored = self._decoded(self.file.stored_frame(*self.places[number]))
            if self.is_palette:
                colours = apply_color_lut(stored, header)[..., :3]
                stored = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
            is_padding = None if self.is_colour else padding_in(stored, header)
        samples = Narrowed(swapped(stored), is_padding)
        return StoredFrame(
            number,
            samples.pixels,
            (number + 1) / self.count,
            self._seconds[number] if self._seconds else None,
            max(8, self.bits) if self.bits < 16 and not samples.is_rescaled else None,
            inverted=header.PhotometricInterpretation == "MONOCHROME1",
            # Frames with no times may be slices through the body.
            unrelated=samples.is_rescaled or not (self._is_video or self.is_still),
            origin=samples,
        )

    def damage(self, numbers: Sequence[int]) -> list[str]:
        stated, more = self.stated_count, self.file.unstated_frames
        left_out = (
            f"{self.path} is damaged: it states {stated} frames and holds {stated + more}; "
            f"the last {more} are left out"
        )
        return super().damage(numbers) + [left_out] * bool(more)

    def close(self) -> None:
        self.file.close()
