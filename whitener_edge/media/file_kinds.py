"""What kind of file an input is, and what its output is called."""

from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

from whitener_edge.errors import WhitenerError
from whitener_edge.media.pictures import files as picture_files
from whitener_edge.media.pictures import formats as picture_formats
from whitener_edge.media.video import encoding as video_encoding
from whitener_edge.media.video import reader as video_reader

Kind = Literal["picture", "video", "dicom"]
FORMATS: dict[str, Kind] = {"png": "picture", "tif": "picture", "mkv": "video", "mp4": "video"}
_USUAL_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", *picture_formats.TIFF_SUFFIXES)
# These can hold signed or floating-point values.
_MAY_NEED_TIFF = (*picture_formats.TIFF_SUFFIXES, ".fit", ".fits", ".im", ".j2k", ".jp2", ".pfm")
_DICOM_SUFFIXES = (".dcm", ".dicom")


def kind_by_name(path: Path) -> Kind | None:
    suffix = path.suffix.lower()
    if suffix in _DICOM_SUFFIXES:
        return "dicom"
    if suffix in video_reader.SUFFIXES:
        return "video"
    return "picture" if picture_files.is_picture_suffix(suffix) else None


def kind_of(path: Path) -> Kind | None:
    if path.exists() and not path.is_file():
        return None
    kind = kind_by_name(path)
    if kind == "picture" and picture_files.is_animated_gif(path):
        return "video"
    if kind in ("video", "dicom") or path.suffix.lower() in _USUAL_PICTURES or not path.exists():
        return kind
    with path.open("rb") as file:  # archives name DICOM files by number, or with any suffix
        return "dicom" if file.read(132)[128:] == b"DICM" else kind


def output_of(name: str, path: Path, kind: Kind, output_format: str | None) -> str:
    suffix = path.suffix.lower()
    if output_format and FORMATS[output_format] == kind:
        if kind == "picture" and _needs_tiff(path):
            output_format = "tif"
        stays = suffix.startswith(f".{output_format}")
    elif kind == "picture":
        stays, output_format = suffix in picture_formats.SUFFIXES, "png"
        if suffix not in _USUAL_PICTURES and _needs_tiff(path):
            stays, output_format = False, "tif"
    else:
        stays, output_format = kind == "dicom" or suffix in video_encoding.SUFFIXES, "mkv"
    return name if stays else f"{name[: -len(suffix)]}.{output_format}"


def _needs_tiff(path: Path) -> bool:
    if path.suffix.lower() not in _MAY_NEED_TIFF:
        return False
    with suppress(WhitenerError), closing(picture_files.PictureFile(path)) as file:
        return file.needs_tiff()
    return False


def is_rare_picture(path: Path) -> bool:
    return picture_files.is_picture(path) and path.suffix.lower() not in _USUAL_PICTURES
