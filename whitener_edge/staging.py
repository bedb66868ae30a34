"""Outputs that replace nothing by accident, and appear only when they are whole."""

import itertools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from whitener_edge.errors import ArgumentError, ExistsError, MediaError


def refuse_same_file(*paths: Path) -> None:
    """Raise if two of an input and its outputs are one file, under whatever names."""
    for first, second in itertools.combinations(paths, 2):
        both_exist = first.exists() and second.exists()
        if first.samefile(second) if both_exist else first.resolve() == second.resolve():
            raise ArgumentError(f"{second} is the same as {first}; each output needs its own name")


def refuse_to_replace(target: Path, ignoring: Path | None = None) -> None:
    """Raise unless `target` is free, or is an empty folder."""
    if target.exists() and not (
        target.is_dir() and all(each == ignoring for each in target.iterdir())
    ):
        raise ExistsError(f"{target} already exists; choose another name, or pass --overwrite")


@contextmanager
def staged(target: Path, overwrite: bool) -> Iterator[Path]:
    """Give a path at which to make a file or a flat folder; on success, move it to `target`.

    In a folder that exists already, only the files of the same names are replaced.
    """
    if not overwrite:
        refuse_to_replace(target)
    target = target.resolve()
    # Inside an existing folder, since that may be a mount point, and a move cannot cross one.
    beside = target if target.is_dir() else target.parent
    try:
        beside.mkdir(parents=True, exist_ok=True)
        temporary = tempfile.TemporaryDirectory(prefix=".partial-", dir=beside)
    except OSError as error:
        raise MediaError(f"cannot write {target}: {error.strerror}") from error
    with temporary as scratch:
        partial = Path(scratch, target.name)
        yield partial
        if partial.is_dir() and target.is_dir():
            for file in partial.iterdir():
                os.replace(file, target / file.name)
        else:
            os.replace(partial, target)
