"""The table of picture formats with a single page: how each is read and written."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError, FrameError
from whitener_edge.frames.checks import MAX_SIDE
from whitener_edge.media.pictures import bmp, jpeg, other_formats, png
from whitener_edge.media.pictures.page import Extra, PicturePage

TIFF_SUFFIXES = (".tif", ".tiff")
# For each EXIF orientation: the quarter turns to the left, and whether a mirror comes first.
_UPRIGHT = {2: (0, 1), 3: (2, 0), 4: (2, 1), 5: (1, 1), 6: (3, 0), 7: (3, 1), 8: (1, 0)}


class PictureFormat(NamedTuple):
    """A format that holds one page of at least 8 bits. `holds` lists what else it can store."""

    name: str
    encode: Callable[[PicturePage], bytes]
    holds: str  # any of: deep alpha lookup exif icc dpi
    signature: bytes = b""  # the first bytes of a file, if the format has its own `decode`
    decode: Callable[[bytes], PicturePage] = other_formats.read

    def can_hold(self, feature: str) -> bool:
        return feature in self.holds.split()

    def bytes_of(self, page: PicturePage) -> bytes:
        """Encode a page. A lookup table or orientation that cannot be stored is applied."""
        page = page if self.can_hold("lookup") and page.colours.itemsize == 1 else page.in_colour()
        return self.encode(page if self.can_hold("exif") else _upright(page))


_JPEG = PictureFormat("jpeg", jpeg.jpeg_of, "exif icc dpi", b"\xff\xd8", jpeg.read_jpeg)
_NETPBM = PictureFormat("netpbm", other_formats.netpbm_of, "deep")
FORMATS = {
    ".png": PictureFormat(
        "png", png.png_of, "deep alpha lookup exif icc dpi", b"\x89P", png.read_png
    ),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".bmp": PictureFormat("bmp", bmp.bmp_of, "alpha lookup dpi", b"BM", bmp.read_bmp),
    ".webp": PictureFormat("webp", other_formats.webp_of, "alpha exif icc"),
    ".avif": PictureFormat("avif", other_formats.avif_of, "alpha exif icc"),
    ".jp2": PictureFormat("jp2", other_formats.jpeg_2000_of, "deep alpha"),
    ".tga": PictureFormat("tga", other_formats.tga_of, "alpha lookup"),
    **dict.fromkeys((".pgm", ".ppm", ".pnm"), _NETPBM),
}
SUFFIXES = (*FORMATS, *TIFF_SUFFIXES)


def decoded(content: bytes) -> PicturePage:
    """Choose the format by the content, not by the name: a `.png` often holds a JPEG."""
    own = (
        each for each in FORMATS.values() if each.signature and content.startswith(each.signature)
    )
    try:
        return next((each.decode for each in own), other_formats.read)(content)
    except Image.DecompressionBombError as error:  # Pillow's own limit is far above ours
        raise FrameError(f"it is too large: a side may have up to {MAX_SIDE} pixels") from error


def check_picture_name(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise ArgumentError(f"cannot write a picture to {path}: name it {', '.join(SUFFIXES)}")


def check_fits(path: Path, page: PicturePage, pages: int) -> None:
    if not (output := FORMATS.get(path.suffix.lower())):
        return
    if only_in_tiff := what_needs_tiff(page, pages):
        raise ArgumentError(f"{path.name} cannot hold {only_in_tiff}; name it .tif")
    if page.colours.itemsize > 1 and not output.can_hold("deep"):
        raise ArgumentError(f"{path.name} cannot hold 16 bits; name it .png or .tif")
    if page.alpha is not None and not output.can_hold("alpha"):
        raise ArgumentError(f"{path.name} cannot hold transparency; name it .png or .tif")


def what_needs_tiff(page: PicturePage, pages: int) -> str | None:
    if pages > 1:
        return f"{pages} pages"
    if len(page.frames) > 1 or len(page.extras) > 1:
        return f"{np.atleast_3d(page.colours).shape[2] + len(page.extras)} separate channels"
    return None if page.colours.dtype in (np.uint8, np.uint16) else f"{page.colours.dtype} values"


def lost_from_display(path: Path, page: PicturePage) -> list[str]:
    """Return the tags that change how `page` looks, and that `path` cannot store."""
    output, tags = FORMATS.get(path.suffix.lower()), page.tags
    lost = [
        tag for tag, kept in tags.display.items() if kept != (output.name if output else "tiff")
    ]
    # A picture with no profile is shown as sRGB.
    is_srgb = any("sRGB".encode(code) in (tags.icc or b"") for code in ("ascii", "utf-16-be"))
    if output and tags.icc and not (is_srgb or output.can_hold("icc")):
        lost.append("colour profile")
    if output and tags.dpi and tags.dpi[0] != tags.dpi[1] and not output.can_hold("dpi"):
        lost.append("pixel aspect")
    return lost


def _upright(page: PicturePage) -> PicturePage:
    exif = Image.Exif()
    exif.load(page.tags.exif or b"")
    turns, is_mirrored = _UPRIGHT.get(exif.get(ExifTags.Base.Orientation, 1), (0, 0))

    def turned(values: Array) -> Array:
        return np.ascontiguousarray(np.rot90(values[:, ::-1] if is_mirrored else values, turns))

    dpi = page.tags.dpi[::-1] if page.tags.dpi and turns % 2 else page.tags.dpi
    return replace(
        page,
        colours=turned(page.colours),
        extras=tuple(Extra(turned(values), is_alpha) for values, is_alpha in page.extras),
        tags=replace(page.tags, exif=None, dpi=dpi),
    )
