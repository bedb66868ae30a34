"""A DICOM object: single frames, many, or encapsulated video."""

import copy
import hashlib
import io
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import imagecodecs
import numpy as np
from pydicom import dcmwrite, uid
from pydicom.pixels.processing import apply_color_lut

from whitener_edge.arrays import Array
from whitener_edge.errors import FrameError, reading, writing
from whitener_edge.frames.checks import swapped
from whitener_edge.media.dicom.codecs import FrameDecoder
from whitener_edge.media.dicom.file import (
    CHUNK_BYTES,
    MOST_FRAGMENT_BYTES,
    DicomFile,
    write_dicom,
)
from whitener_edge.media.narrowing import Narrowed
from whitener_edge.offline.cleaning.writers.base import CountedRecording, Frame, Packed, Recording
from whitener_edge.offline.cleaning.writers.video import VideoRecording
from whitener_edge.sdk.provenance import Provenance

_MOST_PLAIN_BYTES = 2**31 - 2  # some readers take a length for a signed number
_MOST_STATED_BYTES = 2**32 - 2
_MOST_FRAMES = 1_000_000
_LEVEL_41_PIXELS_A_SECOND = 1920 * 1088 * 30


def open_dicom(path: Path, scratch: Path | None) -> Recording | None:
    """Encapsulated video needs `scratch`."""
    with reading(path):
        file = DicomFile(path)
    try:
        if file.syntax not in uid.MPEGTransferSyntaxes:
            with reading(path):
                return DicomFrames(path, file)
        if scratch:
            return DicomVideo(path, file, scratch)
    except BaseException:
        file.close()
        raise
    file.close()
    return None


class DicomFrames(CountedRecording):
    def __init__(self, path: Path, file: DicomFile) -> None:
        self._file, header = file, file.header
        count = dicom_header.frame_count(header)
        if not 0 < count <= _MOST_FRAMES:
            raise FrameError(f"it claims {count:,} frames; the limit is {_MOST_FRAMES:,}")
        if header.SamplesPerPixel not in (1, 3):
            raise FrameError(f"it has {header.SamplesPerPixel} colours; 1 or 3 are needed")
        self._decoded = FrameDecoder(file)
        self._places = file.places(count)
        super().__init__(path, max(count, max(self._places, default=0) + 1))
        self._stated_count = count
        self._seconds = dicom_header.frame_seconds(header, self._count)
        self._is_palette = header.PhotometricInterpretation == "PALETTE COLOR"
        self._is_colour = self._is_palette or header.SamplesPerPixel == 3
        self._bits = 8 if self._is_palette else header.get("BitsStored", header.BitsAllocated)
        self._is_video = dicom_header.is_video(header)
        sample_bytes = 1 if self._is_palette else header.BitsAllocated // 8
        self._frame_bytes = (
            header.Rows * header.Columns * (3 if self._is_colour else 1) * sample_bytes
        )
        length = self._frame_bytes * len(self._places)
        if sample_bytes > 2 and length > _MOST_STATED_BYTES:
            raise FrameError(f"its {length:,} bytes of pixels do not fit one DICOM file")
        if sample_bytes <= 2 and length > _MOST_PLAIN_BYTES:
            self._syntax = uid.JPEGLSLossless
        elif file.syntax.is_encapsulated or file.syntax.is_deflated:
            self._syntax = uid.ExplicitVRLittleEndian
        else:
            self._syntax = file.syntax

    def _numbers(self) -> Iterable[int]:
        return self._places

    def _read(self, number: int) -> Frame:
        header = self._file.header
        with reading(self._path):
            stored = self._decoded(self._file.stored_frame(*self._places[number]))
            if self._is_palette:
                colours = apply_color_lut(stored, header)[..., :3]
                stored = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
            is_padding = None if self._is_colour else dicom_header.padding_in(stored, header)
        samples = Narrowed(swapped(stored), is_padding)
        return Frame(
            number,
            samples.pixels,
            (number + 1) / self._count,
            self._seconds[number] if self._seconds else None,
            max(8, self._bits) if self._bits < 16 and not samples.is_rescaled else None,
            inverted=header.PhotometricInterpretation == "MONOCHROME1",
            # Frames with no times may be slices through the body.
            unrelated=samples.is_rescaled or not (self._is_video or self.is_still),
            origin=samples,
        )

    def pack(self, frame: Frame, cleaned: Array) -> list[bytes]:
        samples = swapped(frame.origin.widened(cleaned))
        if samples.dtype.kind != "f" and self._bits < 8 * samples.itemsize:
            lowest = -(2 ** (self._bits - 1)) if samples.dtype.kind == "i" else 0
            samples = samples.clip(lowest, lowest + 2**self._bits - 1)
        if self._syntax.is_encapsulated:
            return [bytes(imagecodecs.jpegls_encode(samples.astype(f"u{samples.itemsize}")))]
        order: Literal["<", ">"] = "<" if self._syntax.is_little_endian else ">"
        return [samples.astype(samples.dtype.newbyteorder(order)).tobytes()]

    def rehearse(self, provenance: Provenance) -> None:
        _rehearse(self._file, self._syntax, provenance)

    def write(
        self, path: Path, numbers: Sequence[int], packed: Packed, provenance: Provenance
    ) -> None:
        header = self._file.header
        dicom_header.note_first_coding(header, self._file.pixel_bytes)
        if self._is_colour:
            dicom_header.describe_as_rgb(header)
        if len(numbers) != self._stated_count:
            dicom_header.keep_frames(header, numbers, self._count)
        _write(path, self._file, self._syntax, provenance, packed, self._frame_bytes * len(numbers))
        self.problems += self.damage(numbers)

    def damage(self, numbers: Sequence[int]) -> list[str]:
        stated, more = self._stated_count, self._file.unstated_frames
        left_out = (
            f"{self._path} is damaged: it states {stated} frames and holds {stated + more}; "
            f"the last {more} are left out"
        )
        return super().damage(numbers) + [left_out] * bool(more)

    def close(self) -> None:
        self._file.close()


class DicomVideo(VideoRecording):
    def __init__(self, path: Path, file: DicomFile, scratch: Path) -> None:
        self._file, self._scratch = file, scratch
        stream = scratch / "stream"
        with writing(stream), stream.open("wb") as target:
            file.copy_stream(target)
        hevc = file.syntax in (uid.HEVCMP51, uid.HEVCM10P51)
        super().__init__(stream, Path("cleaned.mp4"), scratch, hevc, name=path)

    def rehearse(self, provenance: Provenance) -> None:
        super().rehearse(provenance)
        _rehearse(self._file, self._file.syntax, provenance)

    def write(
        self, path: Path, numbers: Sequence[int], packed: Packed, provenance: Provenance
    ) -> None:
        video, header = self._scratch / "cleaned.mp4", self._file.header
        super().write(video, numbers, packed, provenance)
        header.NumberOfFrames, syntax = len(numbers), self._file.syntax
        dicom_header.note_first_coding(header, self._file.pixel_bytes)
        if not self._hevc:
            is_fast = (
                header.Rows * header.Columns * self.reader.format.rate > _LEVEL_41_PIXELS_A_SECOND
            )
            syntax = uid.MPEG4HP422D if is_fast else uid.MPEG4HP41
            if video.stat().st_size > MOST_FRAGMENT_BYTES:
                syntax = uid.MPEG4HP422DF if is_fast else uid.MPEG4HP41F
        dicom_header.note_coding(header, syntax, video.stat().st_size)
        _write(
            path, self._file, syntax, provenance, partial(_chunks_of, video), video.stat().st_size
        )

    def close(self) -> None:
        super().close()
        self._file.close()


def _rehearse(file: DicomFile, syntax: uid.UID, provenance: Provenance) -> None:
    """A damaged element shows only when the header is written."""
    header = copy.deepcopy(file.header)
    dicom_header.derive(header, syntax, provenance, "")
    dcmwrite(io.BytesIO(), header, enforce_file_format=True)


def _write(
    path: Path, file: DicomFile, syntax: uid.UID, provenance: Provenance, parts: Packed, length: int
) -> None:
    checksum = hashlib.sha256()
    for part in parts():
        checksum.update(part)
    dicom_header.derive(file.header, syntax, provenance, checksum.hexdigest())
    write_dicom(path, file.header, parts(), length, file.trailer(), file.pixel_tag)


def _chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, CHUNK_BYTES), b"")
