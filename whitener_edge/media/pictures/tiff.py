"""Reading TIFF, a page at a time."""

import json
import math
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffFileError, TiffPage

from whitener_edge.arrays import Array
from whitener_edge.errors import FrameError
from whitener_edge.frames.checks import check_size
from whitener_edge.media.pictures.page import PicturePage, Tags

MAGIC = (b"II", b"MM")
ORIENTATION, XMP = 274, 700
# Tags for the document, camera, page, author, IPTC, Photoshop and ImageJ. Tags that hold file
# offsets cannot be copied.
COPIED = (
    269, 271, 272, ORIENTATION, 285, 286, 287, 297, 306, 315, 316, 33432, 33723, 34377,
    50838, 50839,
)  # fmt: skip
_DESCRIPTION, _COLOUR_MAP, _LARGEST_VALUE = 270, 320, 281
_FOR_DISPLAY = {
    291: "tone curve", 301: "tone curve", 318: "white point", 319: "primary colours",
    _COLOUR_MAP: "lookup table", 340: "display range", 341: "display range",
}  # fmt: skip
_ALSO_EXIF = (271, 272, 306, 315, 33432)  # make, model, time, artist and copyright
_DOTS_PER_INCH = {2: 1, 3: 2.54}  # by unit
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_COLOURS = {
    PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3, PHOTOMETRIC.YCBCR: 3,
}  # fmt: skip
_MOST_PAGES, _MOST_CHANNELS = 1_000_000, 256


class Tiff:
    """A TIFF directory describes one page, or a stack of pages whose pixels are contiguous."""

    def __init__(self, path: Path) -> None:
        self.file = TiffFile(path)
        self._places: list[tuple[int, int]] = []  # each page's directory, and its place in that
        self.frames_of_pages: list[int] = []
        self.further_pictures = self.pixel_bytes = 0
        try:
            for number in range(max(1, len(self.file.pages))):
                self._add_pages_of(number)
        except BaseException:
            self.close()
            raise

    @property
    def is_cut(self) -> bool:
        """Whether the last directory that can be found points to a further one."""
        if not self.file.pages:
            return False
        self.file.filehandle.seek(self.file.pages.next_page_offset or 0)
        return any(self.file.filehandle.read(self.file.tiff.offsetsize))

    def read(self, number: int) -> PicturePage:
        directory, place = self._places[number]
        page = self._directory(directory)
        _check(page)
        samples = self._later_in_stack(page, place) if place else page.asarray(maxworkers=1)
        if "S" in page.axes:
            samples = np.moveaxis(samples, page.axes.index("S"), -1)
        return _page_of(samples, page, _tags_of(page, is_first=not place))

    def close(self) -> None:
        self.file.close()

    def _directory(self, number: int) -> TiffPage:
        page = self.file.pages.get(number)
        assert isinstance(page, TiffPage)
        return page

    def _add_pages_of(self, directory: int) -> None:
        pages = frames = 1
        with suppress(TiffFileError, IndexError):  # `read` names what is damaged
            page = self._directory(directory)
            pages, frames = _pages_in(page), 1 + _alphas_of(page).count(False)
            self.further_pictures += len(page.subifds or ())
            is_palette = page.photometric == PHOTOMETRIC.PALETTE  # which may become RGB
            self.pixel_bytes += pages * page.nbytes * (3 if is_palette else 1)
        if len(self._places) + pages > _MOST_PAGES or frames > _MOST_CHANNELS:
            raise FrameError(f"the limits are {_MOST_PAGES:,} pages and {_MOST_CHANNELS} channels")
        self._places += [(directory, place) for place in range(pages)]
        self.frames_of_pages += [frames] * pages

    def _later_in_stack(self, first: TiffPage, place: int) -> Array:
        if not (first.is_final and first.dtype):
            raise FrameError("it is a compressed stack with no list of pages")
        handle, start = self.file.filehandle, first.dataoffsets[0] + place * first.nbytes
        if start + first.nbytes > handle.size:
            raise ValueError("it is cut short")
        handle.seek(start)
        stored = first.dtype.newbyteorder(self.file.byteorder)
        return np.asarray(handle.read_array(stored, first.size), first.dtype).reshape(first.shape)


def _pages_in(page: TiffPage) -> int:
    """Count the pages of one directory, as ImageJ, tifffile or MetaMorph state them."""
    file = page.parent
    if page.is_stk:
        return max(1, page.tags["UIC2tag"].count)
    if page.is_imagej and len(file.pages) == 1:
        return max(1, int((file.imagej_metadata or {}).get("images", 1)))
    if page.is_shaped and '"truncated": true' in page.description:
        return max(1, math.prod(json.loads(page.description)["shape"]) // page.size)
    return 1


def _alphas_of(page: TiffPage) -> list[bool]:
    """For each channel after the grey or the colours, whether it is marked as alpha."""
    count = max(0, page.samplesperpixel - _COLOURS.get(page.photometric, page.samplesperpixel))  # type: ignore[call-overload]
    marks = [each != EXTRASAMPLE.UNSPECIFIED for each in page.extrasamples]
    return ([False] * count + marks)[len(marks) :] if count else []


def _check(page: TiffPage) -> None:
    check_size(page.imagelength, page.imagewidth)
    check_size(page.tilelength or 1, page.tilewidth or 1)
    if page.dtype is None or page.dtype.kind not in "buif":
        raise FrameError(f"its type is {page.dtype}; convert it to integers or floats")
    model = PHOTOMETRIC(page.photometric)
    if (
        page.samplesperpixel < _COLOURS.get(model, math.inf)
        or (model == PHOTOMETRIC.PALETTE and page.samplesperpixel > 1)
        or (model == PHOTOMETRIC.YCBCR and page.compression not in _JPEG)
    ):
        raise FrameError(
            f"it is {model.name} with {page.samplesperpixel} channels; convert it to grey or RGB"
        )
    if page.imagedepth > 1:
        raise FrameError(f"it is a volume of {page.imagedepth} slices; save them as pages")
    ends = np.add(page.dataoffsets, page.databytecounts)
    if not ends.size or ends.max() > page.parent.filehandle.size:
        raise ValueError("it is cut short")


def _page_of(samples: Array, page: TiffPage, tags: Tags) -> PicturePage:
    bits = page.bitspersample
    if samples.dtype == bool:
        samples = samples.astype(np.uint8)
    if page.photometric == PHOTOMETRIC.PALETTE:
        colours = np.asarray(page.colormap).T
        palette = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
        if bits == 8 * samples.itemsize:
            return PicturePage.of_palette(samples, palette, tags)
        return PicturePage.of(palette[samples], tags)
    if bits < 8:  # the models need at least 8 bits
        samples, bits = np.rint(samples * (255 / (2**bits - 1))).astype(np.uint8), 8
    if page.photometric == PHOTOMETRIC.MINISWHITE and samples.dtype.kind == "u":
        np.atleast_3d(samples)[..., 0] ^= samples.dtype.type(2**bits - 1)
    is_packed = samples.dtype.kind == "u" and bits < 8 * samples.itemsize
    return replace(
        PicturePage.of(samples, tags, _alphas_of(page)), bits=bits if is_packed else None
    )


def _tags_of(page: TiffPage, is_first: bool) -> Tags:
    resolution, is_palette = page.get_resolution(), page.photometric == PHOTOMETRIC.PALETTE
    for_display = [code for code in _FOR_DISPLAY if code in page.tags and not is_palette]
    keeps_values = not is_palette and page.bitspersample > 1
    copied = (*COPIED, *for_display, *[_LARGEST_VALUE] * keeps_values)
    has_description = is_first and _DESCRIPTION in page.tags
    native: dict[str, Any] = {
        "description": page.tags[_DESCRIPTION].astuple()[3].rstrip(b"\0")
        if has_description
        else None,
        "resolution": resolution,
        "resolutionunit": page.resolutionunit,
        "extratags": [page.tags[code].astuple()[:4] for code in copied if code in page.tags],
        "subfiletype": page.subfiletype,
    }
    scale, exif = _DOTS_PER_INCH.get(page.resolutionunit), Image.Exif()
    exif.update({code: int(page.tags[code].value) for code in [ORIENTATION] if code in page.tags})
    exif.update({code: str(page.tags[code].value) for code in _ALSO_EXIF if code in page.tags})
    of_imagej = page.is_imagej and (page.parent.imagej_metadata or {})
    display = {
        **{_FOR_DISPLAY[code]: True for code in for_display},
        "pixel aspect": not scale and resolution[0] != resolution[1],
        "premultiplied alpha": EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
        "ImageJ display range": page.is_imagej
        and re.search(r"(?m)^max=(?!255\b)", page.description),
        "ImageJ lookup table": of_imagej and "LUTs" in of_imagej,
    }
    return Tags(
        exif.tobytes() if exif else None,
        page.iccprofile,
        page.tags.valueof(XMP),
        (resolution[0] * scale, resolution[1] * scale) if scale else None,
        {
            key: text
            for key, text in {"Comment": page.description, "Software": page.software}.items()
            if text
        },
        {"tiff": native, "tiff directory": page},
        {name: "tiff" for name, is_there in display.items() if is_there},
    )
