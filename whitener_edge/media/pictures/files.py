"""Finding, reading and writing picture files."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from PIL import GifImagePlugin

from whitener_edge.errors import NotFoundError, reading
from whitener_edge.media.pictures import formats, other_formats, tiff, tiff_writing
from whitener_edge.media.pictures.page import FURTHER_PICTURES, PicturePage


def is_picture_suffix(suffix: str) -> bool:
    return suffix in formats.SUFFIXES or (bool(suffix) and suffix in other_formats.readable())


def is_animated_gif(path: Path) -> bool:
    """An animated GIF is read as a video."""
    if path.suffix.lower() == ".gif":
        with suppress(OSError, SyntaxError), GifImagePlugin.GifImageFile(path) as image:
            return image.is_animated
    return False


def is_picture(path: Path) -> bool:
    """Hidden files are not pictures: macOS leaves a `._name.png` beside each real one."""
    is_named_so = not path.name.startswith(".") and is_picture_suffix(path.suffix.lower())
    return is_named_so and not (path.is_dir() or is_animated_gif(path))


def list_pictures(folder: Path, recursive: bool = False) -> list[Path]:
    if not folder.is_dir():
        raise NotFoundError(
            f"{folder} is not a folder" if folder.exists() else f"{folder} does not exist"
        )
    entries: Iterable[Path] = folder.rglob("*") if recursive else folder.iterdir()
    pictures = sorted(filter(is_picture, entries))
    if not pictures:
        raise NotFoundError(f"{folder} holds no PNG, JPEG or other picture")
    return pictures


class PictureFile:
    """Reads one page at a time. A JPEG is rotated upright."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with reading(path), path.open("rb") as file:
            self._tiff = tiff.Tiff(path) if file.read(2) in tiff.MAGIC else None
        self.frames_of_pages = self._tiff.frames_of_pages if self._tiff else [1]
        self.pages = len(self.frames_of_pages)
        self.is_cut = self._tiff is not None and self._tiff.is_cut
        # Extra pictures in the file, such as reduced copies. The count is known once a page has
        # been read.
        self.further_pictures = self._tiff.further_pictures if self._tiff else 0

    def read(self, number: int) -> PicturePage:
        with reading(self._path if self.pages == 1 else f"page {number + 1} of {self._path}"):
            if self._tiff:
                return self._tiff.read(number)
            page = formats.decoded(self._path.read_bytes())
        self.further_pictures = page.tags.native.get(FURTHER_PICTURES, 0)
        return page

    def needs_tiff(self) -> bool:
        return self.pages > 1 or bool(formats.what_needs_tiff(self.read(0), 1))

    def write_like(self, path: Path, pages: Iterable[PicturePage], is_whole: bool) -> None:
        """Write `pages` with this file's layout. They must have passed `check_fits`."""
        if output := formats.FORMATS.get(path.suffix.lower()):
            (page,) = pages
            path.write_bytes(output.bytes_of(page))
        else:
            tiff_writing.write(path, pages, self._tiff, is_whole)

    def close(self) -> None:
        if self._tiff:
            self._tiff.close()
