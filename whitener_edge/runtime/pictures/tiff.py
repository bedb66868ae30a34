"""TIFF, a page at a time."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage, TiffWriter

from whitener_edge.errors import FrameError
from whitener_edge.runtime.frames import check_size
from whitener_edge.runtime.pictures.page import PROVENANCE, Page, Tags

MAGIC = (b"II", b"MM")
_ORIENTATION, _SOFTWARE, _XMP, _ICC = 274, 305, 700, 34675
# The document, the camera, the page, the author, IPTC, Photoshop and ImageJ. Tags that hold places
# in the file cannot be copied.
_COPIED = (
    269, 271, 272, _ORIENTATION, 285, 286, 287, 297, 306, 315, 316, 33432, 33723, 34377,
    50838, 50839,
)  # fmt: skip
_ALSO_EXIF = (271, 272, 306, 315, 33432)  # make, model, time, artist and copyright
_DOTS_PER_INCH = {2: 1, 3: 2.54}  # by unit
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_MOST_CLASSIC_BYTES = 2**32 - 2**28


def read(file: TiffFile, number: int) -> Page:
    page = file.pages.get(number)
    assert isinstance(page, TiffPage)
    _check(page)
    if (
        len(file.pages) == 1
        and file.is_imagej
        and (file.imagej_metadata or {}).get("images", 1) > 1
    ):
        raise FrameError("it is an ImageJ stack with no list of pages; save it as a BigTIFF")
    samples = page.asarray(maxworkers=1)
    if "S" in page.axes:
        samples = np.moveaxis(samples, page.axes.index("S"), -1)
    if page.photometric == PHOTOMETRIC.PALETTE:
        colours = np.asarray(page.colormap).T
        samples = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)[samples]
    elif page.bitspersample < 8:
        samples = samples.astype(np.uint8) * (255 // (2**page.bitspersample - 1))
    elif page.bitspersample not in (8, 16):
        samples <<= 16 - page.bitspersample
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        grey = np.atleast_3d(samples)[..., 0]
        np.invert(grey, out=grey)
    return Page.of(samples, tags_of(page))


def _check(page: TiffPage) -> None:
    check_size(page.imagelength, page.imagewidth)
    check_size(page.tilelength or 1, page.tilewidth or 1)
    if page.dtype not in (np.bool_, np.uint8, np.uint16):
        raise FrameError(f"its type is {page.dtype}; convert it to uint8 or uint16")
    channels = {
        PHOTOMETRIC.MINISBLACK: (1, 2), PHOTOMETRIC.MINISWHITE: (1, 2), PHOTOMETRIC.RGB: (3, 4),
        PHOTOMETRIC.PALETTE: (1,), PHOTOMETRIC.YCBCR: (3,) if page.compression in _JPEG else (),
    }  # fmt: skip
    if (
        page.samplesperpixel not in channels.get(PHOTOMETRIC(page.photometric), ())
        or page.imagedepth > 1
    ):
        raise FrameError(
            f"it is {PHOTOMETRIC(page.photometric).name} with {page.samplesperpixel} channels; "
            "convert it to grey or RGB"
        )
    ends = np.add(page.dataoffsets, page.databytecounts)
    if not ends.size or ends.max() > page.parent.filehandle.size:
        raise ValueError("it is cut short")


def tags_of(page: TiffPage) -> Tags:
    resolution = page.get_resolution()
    native = {
        "description": page.tags[270].astuple()[3].rstrip(b"\0") if 270 in page.tags else None,
        "resolution": resolution,
        "resolutionunit": page.resolutionunit,
        "extratags": [page.tags[code].astuple()[:4] for code in _COPIED if code in page.tags],
        "extrasamples": page.extrasamples or None,
        "subfiletype": page.subfiletype,
    }
    scale, exif = _DOTS_PER_INCH.get(page.resolutionunit), Image.Exif()
    exif.update({code: int(page.tags[code].value) for code in [_ORIENTATION] if code in page.tags})
    exif.update({code: str(page.tags[code].value) for code in _ALSO_EXIF if code in page.tags})
    return Tags(
        exif.tobytes() if exif else None,
        page.iccprofile,
        page.tags.valueof(_XMP),
        (resolution[0] * scale, resolution[1] * scale) if scale else None,
        {
            key: text
            for key, text in {"Comment": page.description, "Software": page.software}.items()
            if text
        },
        {"tiff": native},
    )


def write(path: Path, pages: Iterable[Page], source: TiffFile | None) -> None:
    # Copied tags are in their source's byte order.
    order, size = (source.byteorder, _total_bytes(source)) if source else ("<", 0)
    with TiffWriter(path, bigtiff=size > _MOST_CLASSIC_BYTES, byteorder=order) as writer:
        for page in pages:
            _write_page(writer, page)


def _write_page(writer: TiffWriter, page: Page) -> None:
    tags, samples = page.tags, page.samples()
    settings: dict[str, Any] = tags.native.get("tiff") or _from_another_format(page)
    more: Sequence[Any] = [(_XMP, 1, len(tags.xmp), tags.xmp)] if tags.xmp else []
    software = "; ".join(filter(None, map(tags.text.get, ("Software", PROVENANCE))))
    settings = settings | {"extratags": [*settings["extratags"], *more]}
    # Not compressed: ImageJ's description promises that, and deflate would halve the speed.
    writer.write(
        samples,
        photometric="rgb" if page.colours.ndim == 3 else "minisblack",
        planarconfig="contig" if samples.ndim == 3 else None,
        iccprofile=tags.icc,
        software=software.encode(errors="replace"),
        metadata=None,
        **settings,
    )


def _from_another_format(page: Page) -> dict[str, Any]:
    exif = Image.Exif()
    exif.load(page.tags.exif or b"")
    texts = {code: value for code, value in exif.items() if isinstance(value, str)}
    extratags: list[Any] = [
        (code, 2, 0, texts[code].encode(errors="replace")) for code in _COPIED if code in texts
    ]
    if _ORIENTATION in exif:
        extratags.append((_ORIENTATION, 3, 1, exif[_ORIENTATION]))
    return {
        "description": page.tags.text.get("Comment", "").encode(errors="replace") or None,
        "resolution": page.tags.dpi and tuple(map(float, page.tags.dpi)),
        "extratags": extratags,
        "extrasamples": None if page.alpha is None else ["unassalpha"],
    }


def is_cut(file: TiffFile) -> bool:
    """Whether the last page that can be found points to a further one."""
    if not file.pages:
        return False
    file.filehandle.seek(file.pages.next_page_offset or 0)
    return any(file.filehandle.read(file.tiff.offsetsize))


def _total_bytes(file: TiffFile) -> int:
    """Once written, if all pages are like the first. A palette becomes RGB."""
    first = file.pages.first
    return len(file.pages) * first.nbytes * (3 if first.photometric == PHOTOMETRIC.PALETTE else 1)
