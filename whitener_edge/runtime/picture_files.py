"""Reading and writing still pictures."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import av
import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError, MediaError, NotFoundError

_JPEG = (".jpg", ".jpeg")
SUFFIXES = (".png", *_JPEG, ".bmp", ".tif", ".tiff")
_JPEG_SETTINGS = (
    cv2.IMWRITE_JPEG_QUALITY, 97,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
)  # fmt: skip


def is_picture(path: Path) -> bool:
    """Hidden files are not pictures: macOS leaves a `._name.png` beside each real one."""
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and not path.is_dir()


def list_pictures(folder: Path, recursive: bool = False) -> list[Path]:
    if not folder.is_dir():
        raise NotFoundError(
            f"{folder} is not a folder" if folder.exists() else f"{folder} does not exist"
        )
    entries: Iterable[Path] = folder.rglob("*") if recursive else folder.iterdir()
    pictures = sorted(filter(is_picture, entries))
    if not pictures:
        raise NotFoundError(f"{folder} holds no PNG, JPEG, BMP or TIFF picture")
    return pictures


def read_pages(path: Path) -> list[Array]:
    """Every page of a picture, as grey, BGR or BGRA. A JPEG is turned upright."""
    if not path.exists():
        raise NotFoundError(f"{path} does not exist")
    content = path.read_bytes()
    jpeg = content.startswith(b"\xff\xd8")
    # Only "unchanged" keeps alpha, but it ignores the EXIF orientation.
    flags = cv2.IMREAD_ANYCOLOR if jpeg else cv2.IMREAD_UNCHANGED
    try:
        if jpeg:
            _check_jpeg(content)
        decoded, pages = cv2.imdecodemulti(np.frombuffer(content, np.uint8), flags)
    except (cv2.error, av.InvalidDataError):
        decoded = False
    if not decoded:
        raise MediaError(f"{path} is damaged, or is not a picture")
    return list(pages)


def _check_jpeg(content: bytes) -> None:
    """OpenCV fills what is corrupt with grey and reports success. FFmpeg can be told to raise."""
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode"}
    with suppress(av.error.PatchWelcomeError):  # a rare kind that only OpenCV reads
        decoder.decode(av.Packet(content))


def without_alpha(page: Array) -> Array:
    return page[..., :3] if page.ndim == 3 else page


def write_pages(path: Path, pages: list[Array]) -> None:
    suffix = path.suffix.lower()
    tiff = suffix in (".tif", ".tiff")
    if len(pages) > 1 and not tiff:
        raise ArgumentError(f"{path.name} cannot hold {len(pages)} pages; name it .tif")
    if pages[0].itemsize > 1 and not (tiff or suffix == ".png"):
        raise ArgumentError(f"{path.name} cannot hold 16 bits; name it .png or .tif")
    if pages[0].shape[2:] == (4,) and suffix in _JPEG:
        raise ArgumentError(f"{path.name} cannot hold transparency; name it .png or .tif")
    if len(pages) > 1:
        written = cv2.imwritemulti(str(path), pages)
    else:
        written, content = cv2.imencode(suffix, pages[0], _JPEG_SETTINGS if suffix in _JPEG else ())
        path.write_bytes(content.tobytes())
    if not written:
        raise MediaError(f"cannot write {path.name}")
