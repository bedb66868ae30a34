"""Telling originals from the outputs of an earlier `clean`, so that none is replaced."""

import os
from collections.abc import Iterable
from pathlib import Path

from whitener_edge.errors import ArgumentError
from whitener_edge.sdk.provenance import CLEANED_MARK

# Every format has its tags near one end of the file.
_BYTES_AT_START, _BYTES_AT_END = 1 << 17, 1 << 14


def is_cleaned(path: Path) -> bool:
    with path.open("rb") as file:
        if CLEANED_MARK.search(file.read(_BYTES_AT_START)):
            return True
        file.seek(max(0, file.seek(0, os.SEEK_END) - _BYTES_AT_END))
        return bool(CLEANED_MARK.search(file.read()))


def refuse_to_replace_inputs(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Compare by inode, since an output folder may hold an input or the target of its link."""
    existing = set(map(_identity, outputs)) - {None}
    for path in inputs if existing else ():
        if _identity(path) in existing:
            raise ArgumentError(f"an output is the same as {path}; name another output")


def refuse_originals_among(outputs: Iterable[Path]) -> None:
    """An output folder that holds the input may hold other originals too. Never replace those."""
    for path in outputs:
        if path.is_file() and not is_cleaned(path):
            raise ArgumentError(f"an output would replace the original {path}; name another output")


def _identity(path: Path) -> tuple[int, int] | None:
    """Return a key that is the same for every name of a file, including links and other mounts."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
