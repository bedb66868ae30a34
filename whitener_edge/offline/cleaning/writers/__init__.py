"""The writers of `clean`, one for each kind of file that `media` reads."""

from pathlib import Path
from pkgutil import resolve_name

from whitener_edge.media.base import MediaFile
from whitener_edge.media.file_kinds import FileKind
from whitener_edge.offline.cleaning.writers.base import Writer

# A writer's module is imported only when it is needed, since DICOM is an extra.
_WRITERS: dict[FileKind, str] = {
    "picture": "picture:PictureWriter",
    "video": "video:VideoWriter",
    "dicom": "dicom:dicom_writer",
}


def writer_for(kind: FileKind, media: MediaFile, output: Path, scratch: Path) -> Writer:
    writer: Writer = resolve_name(f"{__name__}.{_WRITERS[kind]}")(media, output, scratch)
    return writer
