"""Telling pictures, videos and DICOM files apart."""

from pathlib import Path
from typing import Literal

from whitener_edge.media.pictures import files as picture_files
from whitener_edge.media.pictures import formats as picture_formats
from whitener_edge.media.video import reader as video_reader

FileKind = Literal["picture", "video", "dicom"]
USUAL_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", *picture_formats.TIFF_SUFFIXES)
_DICOM_SUFFIXES = (".dcm", ".dicom")


def kind_by_name(path: Path) -> FileKind | None:
    suffix = path.suffix.lower()
    if suffix in _DICOM_SUFFIXES:
        return "dicom"
    if suffix in video_reader.SUFFIXES:
        return "video"
    return "picture" if picture_files.is_picture_suffix(suffix) else None


def kind_of(path: Path) -> FileKind | None:
    if path.exists() and not path.is_file():
        return None
    kind = kind_by_name(path)
    if kind == "picture" and picture_files.is_animated_gif(path):
        return "video"
    if kind in ("video", "dicom") or path.suffix.lower() in USUAL_PICTURES or not path.exists():
        return kind
    with path.open("rb") as file:  # archives name DICOM files by number, or with any suffix
        return "dicom" if file.read(132)[128:] == b"DICM" else kind


def is_rare_picture(path: Path) -> bool:
    return picture_files.is_picture(path) and path.suffix.lower() not in USUAL_PICTURES
