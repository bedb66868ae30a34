"""Reading pictures, video and DICOM. `open` takes any of them."""

import logging
import warnings
from pathlib import Path
from pkgutil import resolve_name

from whitener_edge.errors import reading
from whitener_edge.extras import require_extra
from whitener_edge.media.base import MediaFile
from whitener_edge.media.file_kinds import FileKind, kind_of

# For each kind of file, the function that opens it. Its module is imported only when it is needed.
_OPENERS: dict[FileKind, str] = {
    "picture": "pictures.media:PictureMedia",
    "video": "video.media:VideoMedia",
    "dicom": "dicom.media:open_dicom",
}


def open(path: Path, kind: FileKind | None = None, scratch: Path | None = None) -> MediaFile:
    """Open a file for reading.

    Args:
        path: a file of any kind. If its name and first bytes say nothing, it is read as a video.
        kind: the kind of file, if that is already known.
        scratch: a private folder, into which a video inside a DICOM file is unpacked.
    """
    with reading(path):
        kind = kind or kind_of(path) or "video"
    if kind == "dicom":
        require_extra("dicom", "DICOM")
    opened: MediaFile = resolve_name(f"{__name__}.{_OPENERS[kind]}")(path, scratch)
    return opened


def quiet_parsers() -> None:
    """Silence the file libraries' warnings. A job reports the real problems itself."""
    warnings.simplefilter("ignore")
    logging.getLogger("tifffile").disabled = True
