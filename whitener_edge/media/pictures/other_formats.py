"""The rarer still formats: WebP, AVIF, JPEG 2000, Netpbm, and whatever else Pillow reads."""

import io
from dataclasses import replace
from functools import cache
from typing import Any

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from whitener_edge.arrays import Array
from whitener_edge.errors import FrameError
from whitener_edge.frames.checks import check_size
from whitener_edge.media.conversion import swapped
from whitener_edge.media.pictures.page import PROVENANCE, PicturePage
from whitener_edge.media.pictures.pillow_pages import embedded, image_of, page_of, tags_of

# Pillow names these but cannot decode them. For EPS, it would run the file in Ghostscript.
_NOT_DECODED = ("BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF")
_JPEG_2000_START, _JPEG_2000_DEPTH = b"\xff\x4f\xff\x51", 42  # the depth's place after the start


@cache
def readable() -> frozenset[str]:
    """The suffixes of the formats that Pillow decodes."""
    known = Image.registered_extensions().items()
    return frozenset(key for key, name in known if name in Image.OPEN and name not in _NOT_DECODED)


def read(content: bytes) -> PicturePage:
    readable()  # loads the plugins
    try:
        formats = [name for name in Image.ID if name not in _NOT_DECODED]
        image = Image.open(io.BytesIO(content), formats=formats)
    except UnidentifiedImageError as error:
        raise ValueError("it is not a PNG, JPEG, TIFF or other known picture") from error
    check_size(image.height, image.width)
    # A Photoshop file's frames are its layers, and its first picture shows them all.
    if getattr(image, "is_animated", False) and image.format != "PSD":
        raise FrameError(f"it is an animated {image.format}; convert it to a video")
    if image.mode not in ("L", "LA", "P", "RGB", "RGBA"):
        image.info.pop("icc_profile", None)  # it describes colours that the page will not have
    tags = tags_of(image)
    if image.format == "PPM" and image.mode not in ("1", "F"):
        return _read_netpbm(content, image)
    if (samples := _deep_samples(content, image)) is not None:
        bits = _jpeg_2000_bits(content) if image.format == "JPEG2000" else None
        return replace(PicturePage.of(samples, tags), bits=bits)
    return page_of(image, tags)


def _deep_samples(content: bytes, image: Any) -> Array | None:
    """Decode samples of more than 8 bits, which Pillow would cut or rescale."""
    import imagecodecs

    if image.format == "SGI" and content[3] > 1:
        raise FrameError("it is an SGI picture of 16 bits; convert it to PNG or TIFF")
    decode = {"JPEG2000": imagecodecs.jpeg2k_decode, "AVIF": imagecodecs.avif_decode}
    if image.format not in decode or image.mode in ("CMYK", "P", "PA"):
        return None
    samples = np.asarray(decode[image.format](content))  # type: ignore[operator]
    return samples if samples.itemsize > 1 else None


def _jpeg_2000_bits(content: bytes) -> int | None:
    """Read the bit depth from the header, since neither library reports it. None means 16."""
    bits = content[content.index(_JPEG_2000_START) + _JPEG_2000_DEPTH] + 1
    return bits if bits < 16 else None


def _read_netpbm(content: bytes, image: Any) -> PicturePage:
    """Keep the stored values. Pillow would scale them to fill their type."""
    arguments = image.tile[0].args
    white = arguments[-1] if isinstance(arguments[-1], int) else 255 if image.mode != "I" else 65535
    if white <= 255:
        return page_of(image, tags_of(image))
    if (pixels := cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
        raise ValueError("it is cut short")
    return PicturePage(pixels, (), tags_of(image, native={"netpbm": white}))


def netpbm_of(page: PicturePage) -> bytes:
    pixels, comment = page.colours, page.tags.text.get(PROVENANCE, "").replace("\n", " ")
    white = page.tags.native.get("netpbm", np.iinfo(pixels.dtype).max)
    height, width = pixels.shape[:2]
    header = f"P{5 if pixels.ndim == 2 else 6}\n# {comment}\n{width} {height}\n{white}\n"
    return (
        header.encode() + swapped(pixels).clip(max=white).astype(f">u{pixels.itemsize}").tobytes()
    )


def jpeg_2000_of(page: PicturePage) -> bytes:
    import imagecodecs

    content = imagecodecs.jpeg2k_encode(
        page.samples(), level=0, reversible=True, bitspersample=page.bits, codecformat="jp2"
    )
    text = page.tags.text.get(PROVENANCE, "").encode()
    return bytes(content) + (8 + len(text)).to_bytes(4) + b"free" + text  # a box that readers skip


def webp_of(page: PicturePage) -> bytes:
    return _saved(page, "WEBP", lossless=True, exact=True, method=1, quality=25)


def avif_of(page: PicturePage) -> bytes:
    return _saved(page, "AVIF", quality=100, subsampling="4:4:4")


def tga_of(page: PicturePage) -> bytes:
    return _saved(page, "TGA", id_section=page.tags.text.get(PROVENANCE, "").encode()[-255:])


def _saved(page: PicturePage, kind: str, **options: Any) -> bytes:
    note = page.tags.text.get(PROVENANCE, "").replace("--", "- -")
    xmp = (page.tags.xmp or b'<x:xmpmeta xmlns:x="adobe:ns:meta/"/>') + f"<!-- {note} -->".encode()
    image_of(page).save(
        file := io.BytesIO(), kind, **embedded(replace(page.tags, xmp=xmp)), **options
    )
    return file.getvalue()
