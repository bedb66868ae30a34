"""Keeping an output as private as its inputs, and as the file that it replaces."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_OWNER, _GROUP, _OTHERS = stat.S_IRWXU, stat.S_IRWXG, stat.S_IRWXO
_READ = stat.S_IRGRP | stat.S_IROTH
_ACCESS_LIST = "system.posix_acl_access"


def restrict(output: Path, destination: Path, sources: Iterable[Path] = ()) -> None:
    """Remove each permission from `output` that a source, or the file at `destination`, lacks.

    `destination` is where `output` is, or will be moved to. The owner's permissions do not change.
    """
    status, destination = output.stat(), destination.resolve()
    # A source inside a private folder is private too. A folder that also holds the output protects
    # the output equally, so it needs no check.
    allowed, judged = _GROUP | _OTHERS, set(destination.parents)
    for source in (*sources, destination):
        with suppress(FileNotFoundError):
            source = source.resolve()
            granted = _granted(source, status.st_gid)
            # Read permission on a file implies permission to enter its output folder.
            allowed &= granted | (granted & _READ) >> 2
            for folder in set(source.parents) - judged:
                entering = _granted(folder, status.st_gid)
                allowed &= _GROUP * bool(entering & stat.S_IXGRP) | _OTHERS * (entering & 1)
                judged.add(folder)
    _take_away(output, (_GROUP | _OTHERS) & ~allowed)


def make_private_folder(folder: Path) -> None:
    folder.mkdir(_OWNER, parents=True, exist_ok=True)
    _take_away(folder, _GROUP | _OTHERS)


def _granted(path: Path, group: int) -> int:
    """Return the permissions on `path` for members of `group`, and for all other users."""
    status = path.stat()
    others = status.st_mode & _OTHERS
    # With an access list, the group's bits are an upper limit and not a permission.
    is_for_group = status.st_gid == group and not _has_access_list(path)
    return (status.st_mode & _GROUP if is_for_group else others << 3) | others


def _has_access_list(path: Path) -> bool:
    with suppress(AttributeError, OSError):  # only Linux has the call, and not for every disk
        return _ACCESS_LIST in os.listxattr(path)
    return False


def _take_away(path: Path, permissions: int) -> None:
    mode = stat.S_IMODE(path.stat().st_mode)
    if mode & permissions:
        with suppress(PermissionError):  # a FAT disk has no permissions to set
            path.chmod(mode & ~permissions)
