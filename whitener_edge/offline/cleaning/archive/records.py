"""What is recorded about one finished file."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.offline.dip.stop import Curve

# For each frame: its number in the input, its time or NaN, and the noise that was removed.
FRAME_NOTES = np.dtype([("number", "<i8"), ("seconds", "<f8"), ("noise", "<f4")])


class Fingerprint(NamedTuple):
    """Tells whether a file's content has changed. The file is read only if its stamp has."""

    size: int
    stamp: int  # from the file's times
    digest: str

    @classmethod
    def of_output(cls, path: Path) -> Self:
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns, digest_of(path))

    def renewed(self, path: Path, size: int, stamp: int) -> Self | None:
        """Return this fingerprint with the file's present stamp, or None if the content differs."""
        if size != self.size:
            return None
        if stamp == self.stamp:
            return self
        return self._replace(stamp=stamp) if self.digest == digest_of(path) != "" else None

    def renewed_for_output(self, path: Path) -> Self | None:
        with suppress(OSError):
            status = os.stat(path)
            return self.renewed(path, status.st_size, status.st_mtime_ns)
        return None


def checksum_of(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def digest_of(path: Path) -> str:
    """Return "" for a file that cannot be read. Its error is reported when it is cleaned."""
    with suppress(OSError), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    return ""


class FileRecord(NamedTuple):
    name: str  # of the input, within its folder
    source: Fingerprint
    output: Fingerprint
    maker: str  # the key of the settings that made it
    past: int  # as in `Task`
    is_still: bool
    frames: int
    noise: float  # the mean of what was removed
    problems: list[str]  # with no folder before the input's name
    fitted: list[int]  # frame numbers
    diverged: list[int]

    def as_json(self) -> str:
        return json.dumps(self._asdict())

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        fields = json.loads(text)
        return cls(**fields | {name: Fingerprint(*fields[name]) for name in ("source", "output")})


class FrameRecords(NamedTuple):
    """The large part of a file's record, which only the report and the table read."""

    notes: Array  # of `FRAME_NOTES`
    curves: dict[int, list[Curve]]  # of the fitted frames

    def as_bytes(self) -> bytes:
        return json.dumps(self.curves).encode() + b"\n" + self.notes.tobytes()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        text, _, notes = content.partition(b"\n")
        curves = {int(n): [Curve(*curve) for curve in each] for n, each in json.loads(text).items()}
        return cls(np.frombuffer(notes, FRAME_NOTES), curves)
