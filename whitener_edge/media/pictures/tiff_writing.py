"""Writing TIFF. Pages from a TIFF keep their layout and their values."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffPage, TiffWriter

from whitener_edge.arrays import Array
from whitener_edge.media.pictures.page import PROVENANCE, PicturePage
from whitener_edge.media.pictures.tiff import COPIED, ORIENTATION, XMP, Tiff

_MOST_CLASSIC_BYTES = 2**32 - 2**28


def write(path: Path, pages: Iterable[PicturePage], source: Tiff | None, is_whole: bool) -> None:
    """`is_whole` says that no page of `source` is missing."""
    order = source.file.byteorder if source else "<"  # copied tags are in their source's order
    is_imagej = source is not None and source.file.is_imagej
    # ImageJ reads no BigTIFF. A large stack of its own has one directory, and the pixels after it.
    is_one_directory = source is not None and is_imagej and is_whole and len(source.file.pages) == 1
    is_big = source is not None and source.pixel_bytes > _MOST_CLASSIC_BYTES
    pages = iter(pages)
    with TiffWriter(path, bigtiff=is_big and not is_one_directory, byteorder=order) as writer:
        for page in pages:
            # ImageJ assumes that the pixels of all pages are contiguous.
            _write_page(writer, page, contiguous=is_imagej)
            if is_one_directory:
                break
    with path.open("ab") as file:
        for page in pages:
            samples = _stored(page)[0]
            file.write(samples.astype(samples.dtype.newbyteorder(order)).data)


def _write_page(writer: TiffWriter, page: PicturePage, contiguous: bool) -> None:
    tags, (samples, layout) = page.tags, _stored(page)
    settings: dict[str, Any] = tags.native.get("tiff") or _from_another_format(page)
    more: Sequence[Any] = [(XMP, 1, len(tags.xmp), tags.xmp)] if tags.xmp else []
    software = "; ".join(filter(None, map(tags.text.get, ("Software", PROVENANCE))))
    settings = settings | layout | {"extratags": [*settings["extratags"], *more]}
    if settings["description"]:  # each page gets a directory of its own
        settings["description"] = settings["description"].replace(b', "truncated": true', b"")
    pixels: Any = samples
    if bits := layout.get("bitspersample"):
        pixels = iter([_packed(samples, bits)])
        settings |= {"shape": samples.shape, "dtype": samples.dtype, "rowsperstrip": len(samples)}
    # No compression: ImageJ's description requires plain pixels, and deflate would halve the speed.
    writer.write(
        pixels,
        iccprofile=tags.icc,
        software=software.encode(errors="replace"),
        metadata=None,
        contiguous=contiguous and not bits,
        **settings,
    )


def _stored(page: PicturePage) -> tuple[Array, dict[str, Any]]:
    """Return the samples as the file will store them, and the tags that describe that layout."""
    samples, source = page.samples(), page.tags.native.get("tiff directory")
    is_premultiplied = source and EXTRASAMPLE.ASSOCALPHA in source.extrasamples
    alpha = "assocalpha" if is_premultiplied else "unassalpha"
    layout: dict[str, Any] = {
        "photometric": "rgb" if page.colours.ndim == 3 else "minisblack",
        "extrasamples": [alpha if each.is_alpha else "unspecified" for each in page.extras] or None,
        "planarconfig": "contig" if samples.ndim == 3 else None,
    }
    if page.lookup is not None:
        colours = source.colormap if source else page.lookup.T * np.uint16(257)
        return samples, layout | {"photometric": "palette", "colormap": colours}
    if not isinstance(source, TiffPage) or source.photometric == PHOTOMETRIC.PALETTE:
        return samples, layout
    bits, is_unsigned = source.bitspersample, samples.dtype.kind == "u"
    if bits == 1:  # denoising makes shades, which one bit cannot hold
        return samples, layout
    if bits < 8:
        samples = np.rint(samples * ((2**bits - 1) / 255)).astype(np.uint8)
    if source.photometric == PHOTOMETRIC.MINISWHITE:
        layout["photometric"] = "miniswhite"
        if is_unsigned:
            samples = samples.copy()
            np.atleast_3d(samples)[..., 0] ^= samples.dtype.type(2**bits - 1)
    if is_unsigned and bits < 8 * samples.itemsize:
        layout["bitspersample"] = bits
    elif page.colours.ndim < samples.ndim and source.planarconfig == PLANARCONFIG.SEPARATE:
        # Readers give such channels as the first axis, and programs rely on that.
        samples, layout["planarconfig"] = np.moveaxis(samples, 2, 0).copy(), "separate"
    return samples, layout


def _packed(samples: Array, bits: int) -> bytes:
    """Pack samples into `bits` each. The imagecodecs release for numpy 1 cannot do this."""
    in_bytes = samples.astype(f">u{samples.itemsize}").reshape(len(samples), -1, 1).view(np.uint8)
    rows = np.unpackbits(in_bytes, axis=2)[..., -bits:].reshape(len(samples), -1)
    return np.packbits(rows, axis=1).tobytes()


def _from_another_format(page: PicturePage) -> dict[str, Any]:
    exif = Image.Exif()
    exif.load(page.tags.exif or b"")
    texts = {code: value for code, value in exif.items() if isinstance(value, str)}
    extratags: list[Any] = [
        (code, 2, 0, texts[code].encode(errors="replace")) for code in COPIED if code in texts
    ]
    if ORIENTATION in exif:
        extratags.append((ORIENTATION, 3, 1, exif[ORIENTATION]))
    return {
        "description": page.tags.text.get("Comment", "").encode(errors="replace") or None,
        "resolution": page.tags.dpi and tuple(map(float, page.tags.dpi)),
        "extratags": extratags,
    }
