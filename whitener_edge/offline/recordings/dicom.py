"""A DICOM object: single frames, many, or encapsulated video."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels.processing import apply_color_lut

from whitener_edge.arrays import Array
from whitener_edge.errors import FrameError, reading, writing
from whitener_edge.offline.recordings import dicom_header
from whitener_edge.offline.recordings.base import CountedRecording, Frame, Packed, Recording
from whitener_edge.offline.recordings.dicom_codecs import FrameDecoder
from whitener_edge.offline.recordings.dicom_file import (
    CHUNK_BYTES,
    MOST_FRAGMENT_BYTES,
    DicomFile,
    write_dicom,
)
from whitener_edge.offline.recordings.video import VideoRecording
from whitener_edge.runtime.frames import swapped

_MOST_PLAIN_BYTES = 2**31 - 2  # some readers take a length for a signed number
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
        count = int(header.get("NumberOfFrames") or 1)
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
        self._bits = 8 if self._is_palette else header.BitsStored
        self._is_signed = bool(header.PixelRepresentation)
        sample_bytes = 1 if self._is_palette else header.BitsAllocated // 8
        self._frame_bytes = (
            header.Rows * header.Columns * (3 if self._is_colour else 1) * sample_bytes
        )
        if self._frame_bytes * len(self._places) > _MOST_PLAIN_BYTES:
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
        # The denoiser takes no values below zero.
        pixels = (stored - stored.dtype.type(min(0, stored.min()))).astype(f"u{stored.itemsize}")
        return Frame(
            number,
            swapped(pixels),
            (number + 1) / self._count,
            self._seconds[number] if self._seconds else None,
            max(8, self._bits) if self._bits < 16 else None,
            inverted=header.PhotometricInterpretation == "MONOCHROME1",
            origin=stored,
        )

    def pack(self, frame: Frame, cleaned: Array) -> list[bytes]:
        source: Array = frame.origin
        samples = swapped(cleaned)
        if self._is_signed or self._bits != 8 * samples.itemsize:
            lowest = -(2 ** (self._bits - 1)) if self._is_signed else 0
            shifted = samples.astype(np.int32) + min(0, int(source.min()))
            samples = shifted.clip(lowest, lowest + 2**self._bits - 1).astype(source.dtype)
        if isinstance(padding := self._file.header.get("PixelPaddingValue"), int):
            samples = np.where(source == padding, source, samples)
        if self._syntax.is_encapsulated:
            return [bytes(imagecodecs.jpegls_encode(samples.astype(f"u{samples.itemsize}")))]
        order = "<" if self._syntax.is_little_endian else ">"
        return [samples.astype(f"{order}u{samples.itemsize}").tobytes()]

    def write(self, path: Path, numbers: Sequence[int], packed: Packed, provenance: str) -> None:
        header = self._file.header
        if self._is_colour:
            dicom_header.describe_as_rgb(header)
        if len(numbers) != self._stated_count:
            dicom_header.keep_frames(header, numbers, self._count)
        _write(path, self._file, self._syntax, provenance, packed, self._frame_bytes * len(numbers))
        self.problems += self.damage(numbers)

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

    def write(self, path: Path, numbers: Sequence[int], packed: Packed, provenance: str) -> None:
        video, header = self._scratch / "cleaned.mp4", self._file.header
        super().write(video, numbers, packed, provenance)
        header.NumberOfFrames, syntax = len(numbers), self._file.syntax
        if not self._hevc:
            is_fast = (
                header.Rows * header.Columns * self.reader.format.rate > _LEVEL_41_PIXELS_A_SECOND
            )
            syntax = uid.MPEG4HP422D if is_fast else uid.MPEG4HP41
            if video.stat().st_size > MOST_FRAGMENT_BYTES:
                syntax = uid.MPEG4HP422DF if is_fast else uid.MPEG4HP41F
        _write(
            path, self._file, syntax, provenance, partial(_chunks_of, video), video.stat().st_size
        )

    def close(self) -> None:
        super().close()
        self._file.close()


def _write(
    path: Path, file: DicomFile, syntax: uid.UID, provenance: str, parts: Packed, length: int
) -> None:
    checksum = hashlib.sha256()
    for part in parts():
        checksum.update(part)
    dicom_header.derive(file.header, syntax, provenance, checksum.hexdigest())
    write_dicom(path, file.header, parts(), length, file.trailer())


def _chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, CHUNK_BYTES), b"")
