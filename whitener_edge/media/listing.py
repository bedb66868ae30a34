"""Finding the pictures, videos and DICOM files at a path, in natural order."""

import os
import re
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from whitener_edge.errors import MediaError, NotFoundError, WhitenerError, reading
from whitener_edge.extras import require_extra
from whitener_edge.media.file_kinds import FileKind, kind_of

# What `clean` keeps in an output folder is not the user's, so it is not named as skipped.
LEDGER_NAME, _WORK_FOLDER = ".whitener-edge.sqlite", re.compile(r"\..*-[0-9a-f]{8}\.partial")


class ListedFile(NamedTuple):
    name: str  # relative to the listing's root
    kind: FileKind
    status: os.stat_result


@dataclass
class Listing:
    root: Path
    is_folder: bool
    files: list[ListedFile] = field(default_factory=list)
    folders: set[str] = field(default_factory=set)  # relative to the root
    skipped: list[str] = field(default_factory=list)  # hidden, or of no known kind
    problems: list[str] = field(default_factory=list)  # what could not be read


def list_media(source: Path, recursive: bool = True) -> Listing:
    """List one file, or a folder with its subfolders. Raise if there is nothing to read."""
    if not source.exists():
        raise NotFoundError(f"{source} does not exist")
    listing = Listing(source, True) if source.is_dir() else Listing(source.parent, False)
    if listing.is_folder:
        _add_folder(listing, "", set(), recursive)
    else:
        with reading(source):
            if not stat.S_ISREG((status := source.stat()).st_mode):
                raise MediaError(f"{source} is not a file or a folder; for a camera, use `run`")
            listing.files.append(ListedFile(source.name, kind_of(source) or "video", status))
    if not listing.files:
        if listing.problems:
            raise MediaError(listing.problems[0])
        raise NotFoundError(f"{source} holds no PNG, JPEG or other picture, video or DICOM")
    if any(file.kind == "dicom" for file in listing.files):
        require_extra("dicom", "DICOM")
    return listing


def _add_folder(listing: Listing, prefix: str, parents: set[str], recursive: bool) -> None:
    """`parents` are the real paths of the folders above, to which a link could lead back."""
    folder, subfolders = listing.root / prefix, []
    if (real := os.path.realpath(folder)) in parents:
        return
    try:
        names = sorted(os.listdir(folder), key=natural_order)
    except OSError as error:
        listing.problems.append(f"cannot read {folder}: {error.strerror}")
        return
    for name in names:
        path = folder / name
        try:
            with reading(path):
                if name == LEDGER_NAME or _WORK_FOLDER.fullmatch(name):
                    continue
                if name.startswith("."):
                    listing.skipped.append(prefix + name)
                elif path.is_dir():
                    subfolders.append(prefix + name)
                elif kind := kind_of(path):
                    listing.files.append(ListedFile(prefix + name, kind, path.stat()))
                else:
                    listing.skipped.append(prefix + name)
        except WhitenerError as error:
            listing.problems.append(str(error))
    listing.folders.update(subfolders)
    for name in subfolders if recursive else ():
        _add_folder(listing, f"{name}/", parents | {real}, recursive)


def natural_order(name: str) -> tuple[str, str]:
    """frame2 comes before frame10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()), name
