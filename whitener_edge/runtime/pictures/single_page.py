"""JPEG, PNG and BMP. Pillow would cut a PNG of 16-bit colour to 8, so imagecodecs takes those."""

import io
import struct
import zlib
from contextlib import suppress
from typing import Any

import av
import cv2
import numpy as np
from PIL import BmpImagePlugin, ExifTags, Image, ImageOps, JpegImagePlugin, PngImagePlugin

from whitener_edge.arrays import Array
from whitener_edge.errors import FrameError
from whitener_edge.runtime.frames import MAX_SIDE, check_size
from whitener_edge.runtime.pictures.page import PROVENANCE, Page, Tags

_JPEG_QUALITY = 97
_COMMENT = "Comment"
_LONGEST_JPEG_COMMENT = 65_000
_PNG_LOOK = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"sBIT", b"pHYs", b"tIME")
_PNG_DEPTH, _PNG_HEADER_BYTES = 24, 33
_BMP_RESOLUTION = 38  # its place in the header
_INCHES_PER_METRE = 39.3701


def read(content: bytes) -> Page:
    """By content and not by name: a `.png` often holds a JPEG."""
    reader = {b"\xff\xd8": _read_jpeg, b"\x89P": _read_png, b"BM": _read_bmp}.get(content[:2])
    if reader is None:
        raise ValueError("it is no PNG, JPEG, BMP or TIFF")
    try:
        return reader(content)
    except Image.DecompressionBombError as error:  # Pillow's own limit is far past ours
        raise FrameError(f"it is too large: a side may have up to {MAX_SIDE} pixels") from error


def check_jpeg(content: bytes) -> None:
    """libjpeg fills what is corrupt with grey and reports success. FFmpeg can be told to raise."""
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode"}
    with suppress(av.error.PatchWelcomeError):  # a rare kind that only libjpeg reads
        decoder.decode(av.Packet(content))


def _tags_of(image: Image.Image, **more: Any) -> Tags:
    info = image.info
    dpi = info["dpi"] if all(side > 0 for side in info.get("dpi", [0])) else None
    return Tags(info.get("exif"), info.get("icc_profile"), info.get("xmp"), dpi, **more)


def _read_jpeg(content: bytes) -> Page:
    image: Image.Image = JpegImagePlugin.JpegImageFile(io.BytesIO(content))
    check_size(image.height, image.width)
    check_jpeg(content)
    if image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8) and "dpi" in image.info:
        image.info["dpi"] = image.info["dpi"][::-1]
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "CMYK":
        image = image.convert("RGB")
        image.info.pop("icc_profile", None)
    comment = image.info.get("comment", b"").decode(errors="surrogateescape")
    return Page.of(np.asarray(image), _tags_of(image, text={_COMMENT: comment} if comment else {}))


def _read_png(content: bytes) -> Page:
    image = PngImagePlugin.PngImageFile(io.BytesIO(content))
    check_size(image.height, image.width)
    if image.is_animated:
        raise FrameError("it is an animated PNG; convert it to a video")
    samples = _png_samples(content, image)
    # Pillow keeps only some of these chunks, and reads those at the end only with the pixels.
    stream, look = PngImagePlugin.PngStream(file := io.BytesIO(content)), []
    place = 8
    while place + 12 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, place)
        file.seek(place + 8)
        if kind in _PNG_LOOK:
            look.append((kind, file.read(length)))
        elif kind in (b"tEXt", b"zTXt", b"iTXt", b"eXIf"):
            stream.call(kind, place + 8, length)
        place = len(content) if kind == b"IEND" else place + length + 12
    image.info.update(stream.im_info)
    # sBIT has a value for each channel, and a palette or a transparent colour adds channels.
    look = [each for each in look if each[0] != b"sBIT" or len(each[1]) == samples[0, 0].size]
    return Page.of(samples, _tags_of(image, text=dict(stream.im_text), native={"png": look}))


def _png_samples(content: bytes, image: Image.Image) -> Array:
    if content[_PNG_DEPTH] == 16:
        import imagecodecs

        return np.asarray(imagecodecs.png_decode(content))
    image.verify()  # the checksums, which decoding skips
    image = PngImagePlugin.PngImageFile(io.BytesIO(content))
    colours = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.asarray(image.convert(colours + "A" * image.has_transparency_data))


def _read_bmp(content: bytes) -> Page:
    image: Image.Image = BmpImagePlugin.BmpImageFile(io.BytesIO(content))
    check_size(image.height, image.width)
    image = image.convert({"P": "RGB", "1": "L"}.get(image.mode, image.mode))
    return Page.of(np.asarray(image), _tags_of(image))


def jpeg_of(page: Page) -> bytes:
    tags, file = page.tags, io.BytesIO()
    comment = "\n".join(filter(None, map(tags.text.get, (_COMMENT, PROVENANCE))))
    kept = {"exif": tags.exif, "icc_profile": tags.icc, "xmp": tags.xmp, "dpi": tags.dpi}
    Image.fromarray(page.samples()).save(
        file, "JPEG", quality=_JPEG_QUALITY, subsampling="4:4:4",
        comment=comment.encode(errors="surrogateescape")[-_LONGEST_JPEG_COMMENT:],
        **{name: value for name, value in kept.items() if value},
    )  # fmt: skip
    return file.getvalue()


def png_of(page: Page) -> bytes:
    import imagecodecs  # too large to carry to a machine that only trains

    tags = page.tags
    # On pictures from a camera, this is both quicker and smaller than a search for repeats.
    content = imagecodecs.png_encode(page.samples(), level=1, strategy=3, filter=128)
    chunks = PngImagePlugin.PngInfo()
    for kind, body in tags.native.get("png", ()):
        chunks.add(kind, body)
    if tags.dpi and "png" not in tags.native:
        chunks.add(b"pHYs", struct.pack(">IIB", *_per_metre(tags.dpi), 1))
    if tags.icc:
        chunks.add(b"iCCP", b"ICC profile\0\0" + zlib.compress(tags.icc))
    if tags.exif:
        chunks.add(b"eXIf", tags.exif.removeprefix(b"Exif\0\0"))
    if tags.xmp and "png" not in tags.native:
        chunks.add_itxt("XML:com.adobe.xmp", tags.xmp)
    for key, text in tags.text.items():
        chunks.add_text(key, text.encode(errors="replace").decode())
    file = io.BytesIO()
    for kind, body, _ in chunks.chunks:
        PngImagePlugin.putchunk(file, kind, body)
    return bytes(content[:_PNG_HEADER_BYTES] + file.getvalue() + content[_PNG_HEADER_BYTES:])


def bmp_of(page: Page) -> bytes:
    pixels = page.colours
    if page.alpha is not None:
        pixels = np.dstack(
            [np.broadcast_to(np.atleast_3d(pixels), (*page.alpha.shape, 3)), page.alpha]
        )
    content = bytearray(cv2.imencode(".bmp", pixels)[1].data)
    if page.tags.dpi:
        struct.pack_into("<II", content, _BMP_RESOLUTION, *_per_metre(page.tags.dpi))
    # BMP has no place for text, and readers stop at the end of the pixels.
    return bytes(content) + page.tags.text.get(PROVENANCE, "").encode()


def _per_metre(dpi: tuple[float, float]) -> list[int]:
    return [round(float(side) * _INCHES_PER_METRE) for side in dpi]
