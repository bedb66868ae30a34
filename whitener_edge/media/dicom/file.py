"""A DICOM file as a header, stored frames and trailing elements. Frames are read on demand."""

import io
import itertools
import re
import struct
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, cast

from pydicom import Dataset, dcmread, dcmwrite, uid
from pydicom.datadict import keyword_for_tag
from pydicom.encaps import generate_fragments, itemize_fragment, parse_basic_offsets
from pydicom.filebase import DicomFileLike
from pydicom.filereader import read_dataset
from pydicom.filewriter import write_dataset
from pydicom.tag import BaseTag, Tag

from whitener_edge.errors import FrameError
from whitener_edge.frames.checks import check_size
from whitener_edge.media.base import NoPictureError

_PIXEL_DATA = Tag(0x7FE0, 0x0010)
_FLOAT_PIXELS = {Tag(0x7FE0, 0x0008): b"OF", Tag(0x7FE0, 0x0009): b"OD"}  # with their VRs
_UNDEFINED = 0xFFFFFFFF
_ITEM, _END = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff")  # of JPEG and of JPEG 2000
_NEXT_FRAME = re.compile(re.escape(_ITEM) + b".{4}(%b)" % b"|".join(_STARTS), re.DOTALL)
CHUNK_BYTES = 1 << 22
MOST_FRAGMENT_BYTES = 2**32 - CHUNK_BYTES


class DicomFile:
    def __init__(self, path: Path) -> None:
        self._opened = path.open("rb")
        try:
            self._read_header(path)
        except BaseException:
            self.close()
            raise

    def _read_header(self, path: Path) -> None:
        self.header = header = dcmread(self._opened, stop_before_pixels=True, force=True)
        # A deflated file is read from its inflated buffer.
        self._file = file = cast(BinaryIO, header.buffer or self._opened)
        if "SOPClassUID" not in header and "MediaStorageSOPClassUID" not in header.file_meta:
            raise ValueError("it has no DICOM header")
        if "Rows" not in header:
            kind = uid.UID(
                header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID", "")
            )
            is_known = kind.is_valid and (kind.is_private or kind.type == "SOP Class")
            if "Image Storage" in kind.name or not is_known or file.read(1):
                raise ValueError("its header does not state the picture's size")
            raise NoPictureError(f"{path} holds no picture")
        check_size(header.Rows, header.Columns)
        self._implicit, self._little = map(bool, header.original_encoding)
        self.syntax: uid.UID = header.file_meta.get("TransferSyntaxUID") or (
            uid.ImplicitVRLittleEndian if self._implicit else uid.ExplicitVRLittleEndian
        )
        element = file.read(8)
        self.pixel_vr = "OW"
        if element[4:6] in (b"OB", b"OW", b"OF", b"OD", b"UN"):  # whatever the syntax claims
            self.pixel_vr, element = element[4:6].decode(), element + file.read(4)
        order = "<" if self._little else ">"
        if len(element) < 8:
            raise ValueError("it ends before its pixels")
        self.pixel_tag = Tag(struct.unpack_from(f"{order}HH", element))
        self.pixel_keyword = keyword_for_tag(self.pixel_tag)
        if self.pixel_tag not in (_PIXEL_DATA, *_FLOAT_PIXELS):
            raise ValueError("it has no pixels")
        for needed in ("BitsAllocated", "SamplesPerPixel", "PhotometricInterpretation"):
            if not header.get(needed):
                raise ValueError(f"its header has no {needed}")
        if header.BitsAllocated == 1:
            raise FrameError("it is a mask of 1 bit, which denoising would only damage")
        if header.BitsAllocated not in (8, 16, 32, 64):
            raise FrameError(f"its samples have {header.BitsAllocated} bits; use 8, 16, 32 or 64")
        # In big-endian 16-bit words, each pair of 8-bit samples is swapped.
        self._is_swapped = not self._little and (self.pixel_vr, header.BitsAllocated) == ("OW", 8)
        if self._is_swapped:
            self.pixel_vr = "OB"  # as `stored_frame` gives them
        (self._length,) = struct.unpack(f"{order}I", element[-4:])
        self._start = file.tell()
        self._size = file.seek(0, io.SEEK_END)
        self._end = self._start + self._length
        self.unstated_frames = 0  # `places` counts them

    def places(self, count: int) -> dict[int, tuple[int, int]]:
        """Return the start and end offset of each frame that the file holds."""
        if self.syntax.is_encapsulated:
            return self._find_frames(count)
        header = self.header
        samples = (
            2 if header.PhotometricInterpretation == "YBR_FULL_422" else header.SamplesPerPixel
        )
        step = header.Rows * header.Columns * samples * header.BitsAllocated // 8
        held = self.pixel_bytes // step
        # The last byte may only be there to make the length even.
        self.unstated_frames = max(0, held - count - (step == 1))
        whole = min(count, held)
        return {n: (self._start + n * step, self._start + (n + 1) * step) for n in range(whole)}

    def stored_frame(self, start: int, end: int) -> bytes:
        if self._is_swapped:
            skipped = (start - self._start) % 2
            self._file.seek(start - skipped)
            words = array("H", self._file.read(end - start + skipped + (end - self._start) % 2))
            words.byteswap()
            return words.tobytes()[skipped : skipped + end - start]
        self._file.seek(start)
        content = self._file.read(end - start)
        return b"".join(generate_fragments(content)) if self.syntax.is_encapsulated else content

    def copy_stream(self, target: BinaryIO) -> None:
        """Copy the encapsulated video to `target`."""
        for start, end, _ in itertools.islice(self._items(), 1, None):
            for place in range(start + 8, end, CHUNK_BYTES):
                self._file.seek(place)
                target.write(self._file.read(min(CHUNK_BYTES, end - place)))

    @property
    def pixel_bytes(self) -> int:
        """The stored size of the pixels. It is known once the frames have been found."""
        return min(self._end, self._size) - self._start

    def trailer(self) -> Dataset:
        """Return the elements after the pixels, except padding and signatures."""
        self._file.seek(min(self._end, self._size))
        return read_dataset(self._file, self._implicit, self._little)[0x7FE10000:0xFFFA0000]

    def close(self) -> None:
        self._opened.close()

    def _items(self) -> Iterator[tuple[int, int, bool]]:
        """Yield each item's start, its end, and whether it follows damage.

        The first item is the offset table.
        """
        place, after_damage = self._start, False
        while place + 8 <= self._size:
            self._file.seek(place)
            tag, length = struct.unpack("<4sI", self._file.read(8))
            if tag == _END:
                self._end = place + 8
                return
            end = place + 8 + length
            if tag == _ITEM and (end <= self._size or self.syntax in uid.MPEGTransferSyntaxes):
                yield place, min(end, self._size), after_damage
                place, after_damage = end, False
            else:
                place, after_damage = self._next_frame(place + 1), True

    def _next_frame(self, start: int) -> int:
        for place in range(start, self._size, CHUNK_BYTES):
            self._file.seek(place)
            if found := _NEXT_FRAME.search(self._file.read(CHUNK_BYTES + 16)):
                return place + found.start()
        return self._size

    def _find_frames(self, count: int) -> dict[int, tuple[int, int]]:
        """Find the frames even in a file that is cut off or has a hole, where pydicom gives up."""
        items = self._items()
        _, first, _ = next(items)
        self._file.seek(self._start)
        listed = {first + offset: n for n, offset in enumerate(parse_basic_offsets(self._file))}
        frames: list[tuple[int, int]] = []
        gap, has_ended = None, True
        for start, end, after_damage in items:
            self._file.seek(start + 8)
            if has_ended or self._file.read(3) in _STARTS or start in listed:
                gap = len(frames) if after_damage and gap is None else gap
                frames.append((start, end))
            else:
                frames[-1] = (frames[-1][0], end)
            self._file.seek(end - 3)
            has_ended = self.syntax == uid.RLELossless or b"\xff\xd9" in self._file.read(3)
        if all(start in listed for start, _ in frames):
            return {listed[start]: (start, end) for start, end in frames}
        lost = max(0, count - len(frames))
        return {n + lost * (gap is not None and n >= gap): each for n, each in enumerate(frames)}


def write_dicom(
    path: Path,
    header: Dataset,
    parts: Iterable[bytes],
    length: int,
    trailer: Dataset,
    pixel_tag: BaseTag = _PIXEL_DATA,
) -> None:
    """`parts` are frames, or a video in chunks. Compressed frames need no total `length`."""
    syntax = header.file_meta.TransferSyntaxUID
    with path.open("wb") as file:
        dcmwrite(file, header, enforce_file_format=True)
        stream = DicomFileLike(cast(Any, file))
        stream.is_little_endian, stream.is_implicit_VR = (
            syntax.is_little_endian,
            syntax.is_implicit_VR,
        )
        stream.write_tag(pixel_tag)
        if not syntax.is_implicit_VR:
            whole = b"OB" if syntax.is_encapsulated or header.BitsAllocated == 8 else b"OW"
            file.write(_FLOAT_PIXELS.get(pixel_tag, whole) + bytes(2))
        if syntax.is_encapsulated:
            stream.write_UL(_UNDEFINED)
            file.write(itemize_fragment(b""))  # no table of offsets
            if syntax in uid.MPEGTransferSyntaxes:
                _write_stream(file, parts, length)
            else:
                file.writelines(itemize_fragment(part + bytes(len(part) % 2)) for part in parts)
            file.write(_END + bytes(4))
        else:
            stream.write_UL(length + length % 2)
            file.writelines(parts)
            file.write(bytes(length % 2))
        write_dataset(stream, trailer)


def _write_stream(file: BinaryIO, chunks: Iterable[bytes], length: int) -> None:
    """Write a video in as few fragments as possible."""
    for number, chunk in enumerate(chunks):
        if (place := number * CHUNK_BYTES) % MOST_FRAGMENT_BYTES == 0:
            file.write(
                _ITEM + struct.pack("<I", min(MOST_FRAGMENT_BYTES, length + length % 2 - place))
            )
        file.write(chunk)
    file.write(bytes(length % 2))
