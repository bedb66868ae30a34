"""What the output of each input is called."""

from contextlib import closing, suppress
from pathlib import Path

from whitener_edge.errors import WhitenerError
from whitener_edge.media.file_kinds import USUAL_PICTURES, FileKind
from whitener_edge.media.pictures import formats as picture_formats
from whitener_edge.media.pictures.files import PictureFile
from whitener_edge.media.video import encoding as video_encoding

OUTPUT_FORMATS: dict[str, FileKind] = {
    "png": "picture",
    "tif": "picture",
    "mkv": "video",
    "mp4": "video",
}


# These can hold signed or floating-point values.
_MAY_NEED_TIFF = (*picture_formats.TIFF_SUFFIXES, ".fit", ".fits", ".im", ".j2k", ".jp2", ".pfm")


def output_of(name: str, path: Path, kind: FileKind, output_format: str | None) -> str:
    suffix = path.suffix.lower()
    if output_format and OUTPUT_FORMATS[output_format] == kind:
        if kind == "picture" and _needs_tiff(path):
            output_format = "tif"
        stays = suffix.startswith(f".{output_format}")
    elif kind == "picture":
        stays, output_format = suffix in picture_formats.SUFFIXES, "png"
        if suffix not in USUAL_PICTURES and _needs_tiff(path):
            stays, output_format = False, "tif"
    else:
        stays, output_format = kind == "dicom" or suffix in video_encoding.SUFFIXES, "mkv"
    return name if stays else f"{name[: -len(suffix)]}.{output_format}"


def _needs_tiff(path: Path) -> bool:
    if path.suffix.lower() not in _MAY_NEED_TIFF:
        return False
    with suppress(WhitenerError), closing(PictureFile(path)) as file:
        return file.needs_tiff()
    return False
