"""Tags in an MP4 that has a cover picture.

FFmpeg writes a cover only among iTunes tags, and then drops each tag that iTunes does not know.
iTunes keeps such tags in free-form boxes, which FFmpeg reads but does not write.
"""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from whitener_edge.media.video.container import open_container

_PATH_TO_TAGS = (b"moov", b"udta", b"meta", b"ilst")
_UTF8, _NO_FLAGS = struct.pack(">II", 1, 0), bytes(4)


def add_missing_tags(path: Path, tags: Mapping[str, str]) -> None:
    """The file's index must come after its frames, so that no frame moves."""
    with open_container(path, "r") as written:
        known = {key.lower() for key in written.metadata}
    added = b"".join(
        _free_form(key, text) for key, text in tags.items() if key.lower() not in known
    )
    with path.open("rb+") as file:
        for kind in _PATH_TO_TAGS:
            start, size = _find(file, kind)
            file.seek(start)
            file.write(struct.pack(">I", size + len(added)))
            file.seek(start + 8 + len(_NO_FLAGS) * (kind == b"meta"))
        file.seek(start + size)
        rest = file.read()
        file.seek(start + size)
        file.write(added + rest)


def _find(file: BinaryIO, wanted: bytes) -> tuple[int, int]:
    """Return the start and the size of the next box of that kind."""
    while True:
        start = file.tell()
        size, kind = struct.unpack(">I4s", file.read(8))
        if kind == wanted:
            return start, size
        file.seek(start + (int.from_bytes(file.read(8)) if size == 1 else size))


def _free_form(key: str, text: str) -> bytes:
    name, value = (each.encode(errors="surrogateescape") for each in (key, text))
    parts = _box(b"mean", _NO_FLAGS + b"com.apple.iTunes") + _box(b"name", _NO_FLAGS + name)
    return _box(b"----", parts + _box(b"data", _UTF8 + value))


def _box(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I4s", 8 + len(content), kind) + content
