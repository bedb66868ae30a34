"""Writing outputs so that they replace nothing by accident, and appear only when complete."""

import itertools
import os
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from whitener_edge.errors import ArgumentError, ExistsError, MediaError, writing
from whitener_edge.permissions import restrict


def refuse_same_file(*paths: Path) -> None:
    """Raise if any two of the paths are the same file, even under different names."""
    for first, second in itertools.combinations(paths, 2):
        both_exist = first.exists() and second.exists()
        if first.samefile(second) if both_exist else first.resolve() == second.resolve():
            raise ArgumentError(f"{second} is the same as {first}; each output needs its own name")


def refuse_to_replace(target: Path, ignoring: Path | None = None) -> None:
    """Raise if `target` exists, unless it is an empty folder."""
    if target.exists() and not (
        target.is_dir() and all(each == ignoring for each in target.iterdir())
    ):
        raise ExistsError(f"{target} already exists; choose another name, or pass --overwrite")


def check_writable(file: Path) -> None:
    """Raise before the work, and not after it, if the file cannot be made."""
    folder = next(each for each in file.absolute().parents if each.exists())
    if file.is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise MediaError(f"cannot write {file}: it must be a file in a writable folder")


def check_page(file: Path | None, kind: str, *suffixes: str) -> None:
    """Check the name of a report or a table, if one is wanted."""
    if file:
        if file.suffix.lower() not in suffixes or file.is_dir():
            raise ArgumentError(f"cannot write a {kind} to {file}: name it {suffixes[0]}")
        check_writable(file)


def is_device_or_pipe(file: Path) -> bool:
    """Such an output is written in place, with no lock and no change of permissions."""
    return file.exists() and not file.is_file()


def hidden_name(target: Path, suffix: str) -> str:
    """Return a short hidden file name that is unique to `target`."""
    return f".{target.name[:40]}-{zlib.crc32(os.fsencode(target.name)):08x}{suffix}"


@contextmanager
def claimed(file: Path) -> Iterator[None]:
    """Lock a file name, so that no other whitener-edge process writes to it."""
    from filelock import FileLock, Timeout  # slow to load

    real = file.resolve()
    if is_device_or_pipe(real):
        yield
        return
    path = real.with_name(hidden_name(real, ".lock"))
    lock = FileLock(path, timeout=0, thread_local=False)
    with writing(file):
        try:
            lock.acquire()
        except Timeout as error:
            raise ExistsError(f"another clean or run is writing {file}") from error
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()


@contextmanager
def staged(target: Path, overwrite: bool, sources: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a temporary path for a file or a flat folder. On success, move it to `target`.

    If the folder exists already, only files with the same names are replaced. The output gets no
    more permissions than its `sources`, or than the file that it replaces.
    """
    if not overwrite:
        refuse_to_replace(target)
    target = target.resolve()
    # If the target folder exists, stage inside it. It may be a mount point, and a rename cannot
    # cross one.
    beside = target if target.is_dir() else target.parent
    try:
        beside.mkdir(parents=True, exist_ok=True)
        # With `delete`, Python would remove it at exit while a recording's thread still needs it.
        temporary = tempfile.TemporaryDirectory(prefix=".partial-", dir=beside, delete=False)
    except OSError as error:
        raise MediaError(f"cannot write {target}: {error.strerror}") from error
    try:
        partial = Path(temporary.name, target.name)
        yield partial
        for file in partial.iterdir() if partial.is_dir() else ():
            restrict(file, target / file.name, sources)
        restrict(partial, target, sources)
        move_into_place(partial, target)
    finally:
        temporary.cleanup()


def move_into_place(made: Path, target: Path) -> None:
    """Move a file or a folder. An existing folder keeps the files that `made` does not have."""
    if made.is_dir() and target.is_dir():
        for each in list(made.iterdir()):
            move_into_place(each, target / each.name)
    else:
        os.replace(made, target)
