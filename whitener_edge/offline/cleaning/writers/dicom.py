"""Writing a DICOM file: one frame, many frames, or an encapsulated video."""

import copy
import hashlib
import io
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import imagecodecs
from pydicom import dcmwrite, uid

from whitener_edge.arrays import Array
from whitener_edge.errors import FrameError
from whitener_edge.media.base import StoredFrame
from whitener_edge.media.conversion import swapped
from whitener_edge.media.dicom.file import CHUNK_BYTES, MOST_FRAGMENT_BYTES, DicomFile, write_dicom
from whitener_edge.media.dicom.media import DicomMedia, DicomVideoMedia
from whitener_edge.offline.cleaning.writers import dicom_header
from whitener_edge.offline.cleaning.writers.base import Packed, Writer
from whitener_edge.offline.cleaning.writers.video import VideoWriter
from whitener_edge.sdk.provenance import Provenance

_MOST_PLAIN_BYTES = 2**31 - 2  # some readers take a length for a signed number
_MOST_STATED_BYTES = 2**32 - 2
_LEVEL_41_PIXELS_A_SECOND = 1920 * 1088 * 30


class DicomWriter(Writer):
    def __init__(self, media: DicomMedia, _output: Path, _scratch: Path) -> None:
        self._media, self._file = media, media.file
        file, header = media.file, media.file.header
        sample_bytes = 1 if self._media.is_palette else header.BitsAllocated // 8
        self._frame_bytes = (
            header.Rows * header.Columns * (3 if self._media.is_colour else 1) * sample_bytes
        )
        length = self._frame_bytes * len(self._media.places)
        if sample_bytes > 2 and length > _MOST_STATED_BYTES:
            raise FrameError(
                f"{media.path}: its {length:,} bytes of pixels do not fit one DICOM file"
            )
        if sample_bytes <= 2 and length > _MOST_PLAIN_BYTES:
            self._syntax = uid.JPEGLSLossless
        elif file.syntax.is_encapsulated or file.syntax.is_deflated:
            self._syntax = uid.ExplicitVRLittleEndian
        else:
            self._syntax = file.syntax

    def pack(self, frame: StoredFrame, cleaned: Array) -> list[bytes]:
        samples = swapped(frame.origin.widened(cleaned))
        if samples.dtype.kind != "f" and self._media.bits < 8 * samples.itemsize:
            lowest = -(2 ** (self._media.bits - 1)) if samples.dtype.kind == "i" else 0
            samples = samples.clip(lowest, lowest + 2**self._media.bits - 1)
        if self._syntax.is_encapsulated:
            return [bytes(imagecodecs.jpegls_encode(samples.astype(f"u{samples.itemsize}")))]
        order: Literal["<", ">"] = "<" if self._syntax.is_little_endian else ">"
        return [samples.astype(samples.dtype.newbyteorder(order)).tobytes()]

    def rehearse(self, provenance: Provenance) -> None:
        _rehearse(self._file, self._syntax, provenance)

    def write(
        self, path: Path, numbers: Sequence[int], packed: Packed, provenance: Provenance
    ) -> list[str]:
        header = self._file.header
        dicom_header.note_first_coding(header, self._file.pixel_bytes)
        if self._media.is_colour:
            dicom_header.describe_as_rgb(header)
        if len(numbers) != self._media.stated_count:
            dicom_header.keep_frames(header, numbers, self._media.count)
        _write(path, self._file, self._syntax, provenance, packed, self._frame_bytes * len(numbers))
        return []


class DicomVideoWriter(VideoWriter):
    def __init__(self, media: DicomVideoMedia, _output: Path, scratch: Path) -> None:
        self._file, self._scratch = media.file, scratch
        hevc = media.file.syntax in (uid.HEVCMP51, uid.HEVCM10P51)
        super().__init__(media, Path("cleaned.mp4"), scratch, hevc)

    def rehearse(self, provenance: Provenance) -> None:
        super().rehearse(provenance)
        _rehearse(self._file, self._file.syntax, provenance)

    def write(
        self, path: Path, numbers: Sequence[int], packed: Packed, provenance: Provenance
    ) -> list[str]:
        video, header = self._scratch / "cleaned.mp4", self._file.header
        problems = super().write(video, numbers, packed, provenance)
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
        return problems


def _rehearse(file: DicomFile, syntax: uid.UID, provenance: Provenance) -> None:
    """Write the header to memory, since a damaged element raises only when it is written."""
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


def dicom_writer(media: DicomMedia | DicomVideoMedia, output: Path, scratch: Path) -> Writer:
    if isinstance(media, DicomVideoMedia):
        return DicomVideoWriter(media, output, scratch)
    return DicomWriter(media, output, scratch)
