"""Finding, reading and writing picture files."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from tifffile import TiffFile

from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError, NotFoundError, reading
from whitener_edge.runtime.pictures import single_page, tiff
from whitener_edge.runtime.pictures.page import Page

_ENCODERS = {
    ".png": single_page.png_of,
    ".jpg": single_page.jpeg_of,
    ".jpeg": single_page.jpeg_of,
    ".bmp": single_page.bmp_of,
}
TIFF_SUFFIXES = (".tif", ".tiff")
SUFFIXES = (*_ENCODERS, *TIFF_SUFFIXES)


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


class PictureFile:
    """Reads a page when it is asked for. A JPEG is turned upright."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with reading(path), path.open("rb") as file:
            self._tiff = TiffFile(path) if file.read(2) in tiff.MAGIC else None
            self.pages = 1 if self._tiff is None else max(1, len(self._tiff.pages))
            self.is_cut = self._tiff is not None and tiff.is_cut(self._tiff)

    def read(self, number: int) -> Page:
        with reading(self._path if self.pages == 1 else f"page {number + 1} of {self._path}"):
            if self._tiff is None:
                return single_page.read(self._path.read_bytes())
            return tiff.read(self._tiff, number)

    def write_like(self, path: Path, pages: Iterable[Page]) -> None:
        """`pages` stand for this file's own, and have passed `check_fits`."""
        if encode := _ENCODERS.get(path.suffix.lower()):
            (page,) = pages
            path.write_bytes(encode(page))
        else:
            tiff.write(path, pages, self._tiff)

    def close(self) -> None:
        if self._tiff is not None:
            self._tiff.close()


def read_frames(path: Path) -> Iterator[Array]:
    """Each page, as grey or BGR."""
    with closing(PictureFile(path)) as file:
        for number in range(file.pages):
            yield file.read(number).colours


def check_fits(path: Path, page: Page, pages: int) -> None:
    suffix = path.suffix.lower()
    if pages > 1 and suffix not in TIFF_SUFFIXES:
        raise ArgumentError(f"{path.name} cannot hold {pages} pages; name it .tif")
    if page.colours.itemsize > 1 and suffix not in (".png", *TIFF_SUFFIXES):
        raise ArgumentError(f"{path.name} cannot hold 16 bits; name it .png or .tif")
    if page.alpha is not None and suffix in (".jpg", ".jpeg"):
        raise ArgumentError(f"{path.name} cannot hold transparency; name it .png or .tif")
