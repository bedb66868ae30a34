"""JPEG, PNG and BMP. Pillow would cut a PNG of 16-bit colour to 8, so imagecodecs takes those."""

import io
import struct
import zlib
from contextlib import suppress
from dataclasses import replace

import av
import cv2
import numpy as np
from PIL import BmpImagePlugin, ExifTags, Image, ImageOps, JpegImagePlugin, PngImagePlugin

from whitener_edge.errors import FrameError
from whitener_edge.frames.checks import MAX_SIDE, check_size
from whitener_edge.media.pictures import other_formats
from whitener_edge.media.pictures.page import PROVENANCE, PicturePage, Tags
from whitener_edge.media.pictures.pillow_pages import embedded, image_of, page_of, tags_of

FURTHER_PICTURES = "further pictures"  # a native tag: how many the file has beside its first
_JPEG_QUALITY = 97
_MPO_PICTURES = 0xB002  # the list of a JPEG's pictures
_SRGB_GAMMA = (45455,)
_SRGB_PRIMARIES = (31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)
_COMMENT = "Comment"
_LONGEST_JPEG_COMMENT = 65_000
_PNG_LOOK = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"sBIT", b"pHYs", b"tIME")
_PNG_DEPTH, _PNG_HEADER_BYTES = 24, 33
_BMP_RESOLUTION = 38  # its place in the header
_INCHES_PER_METRE = 39.3701


def read(content: bytes) -> PicturePage:
    """By content and not by name: a `.png` often holds a JPEG."""
    readers = {b"\xff\xd8": _read_jpeg, b"\x89P": _read_png, b"BM": _read_bmp}
    try:
        return readers.get(content[:2], other_formats.read)(content)
    except Image.DecompressionBombError as error:  # Pillow's own limit is far past ours
        raise FrameError(f"it is too large: a side may have up to {MAX_SIDE} pixels") from error


def check_jpeg(content: bytes) -> None:
    """libjpeg fills what is corrupt with grey and reports success. FFmpeg can be told to raise."""
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode"}
    with suppress(av.error.PatchWelcomeError):  # a rare kind that only libjpeg reads
        decoder.decode(av.Packet(content))


def _read_jpeg(content: bytes) -> PicturePage:
    image: Image.Image = JpegImagePlugin.jpeg_factory(io.BytesIO(content))
    check_size(image.height, image.width)
    check_jpeg(content)
    entries = getattr(image, "mpinfo", {}).get(_MPO_PICTURES, [])[1:]
    further = sum("Thumbnail" not in each["Attribute"]["MPType"] for each in entries)
    across, down = image.info.get("jfif_density", (1, 1))
    is_stretched = image.info.get("jfif_unit") == 0 and across != down
    if image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8) and "dpi" in image.info:
        image.info["dpi"] = image.info["dpi"][::-1]
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "CMYK":
        image = _from_cmyk(image)
    comment = image.info.get("comment", b"").decode(errors="surrogateescape")
    tags = tags_of(
        image,
        text={_COMMENT: comment} if comment else {},
        native={FURTHER_PICTURES: further},
        display={"pixel aspect": None} if is_stretched else {},
    )
    return page_of(image, tags)


def _from_cmyk(image: Image.Image) -> Image.Image:
    from PIL import ImageCms

    if not (profile := image.info.pop("icc_profile", None)):
        return image.convert("RGB")
    srgb = ImageCms.createProfile("sRGB")
    converted = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
    assert converted
    converted.info = image.info
    return converted


def _read_png(content: bytes) -> PicturePage:
    image = PngImagePlugin.PngImageFile(io.BytesIO(content))
    check_size(image.height, image.width)
    if image.is_animated:
        raise FrameError("it is an animated PNG; convert it to a video")
    page = _png_pixels(content, image)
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
    channels = np.atleast_3d(page.colours).shape[2] + len(page.extras)
    is_whole = page.lookup is None
    look = [each for each in look if each[0] != b"sBIT" or (len(each[1]) == channels and is_whole)]
    display = dict.fromkeys(_png_display(dict(look), "icc_profile" in image.info), "png")
    tags = tags_of(image, text=dict(stream.im_text), native={"png": look}, display=display)
    return replace(page, tags=tags)


def _png_pixels(content: bytes, image: Image.Image) -> PicturePage:
    if content[_PNG_DEPTH] == 16:
        import imagecodecs

        return PicturePage.of(np.asarray(imagecodecs.png_decode(content)), Tags())
    image.verify()  # the checksums, which decoding skips
    return page_of(PngImagePlugin.PngImageFile(io.BytesIO(content)), Tags())


def _png_display(chunks: dict[bytes, bytes], has_profile: bool) -> list[str]:
    """What makes it look other than an sRGB picture with square pixels."""

    def differs(kind: bytes, usual: tuple[int, ...]) -> bool:
        is_in_force = kind in chunks and not has_profile and b"sRGB" not in chunks
        return is_in_force and not np.allclose(np.frombuffer(chunks[kind], ">u4"), usual, 0.01)

    scale = chunks.get(b"pHYs", b"")
    found = {
        "gamma": differs(b"gAMA", _SRGB_GAMMA),
        "primary colours": differs(b"cHRM", _SRGB_PRIMARIES),
        "colour space": chunks.get(b"cICP", b"\1\15")[:2] != b"\1\15",
        "pixel aspect": scale[8:] == b"\0" and scale[:4] != scale[4:8],  # it has no unit
    }
    return [name for name, is_there in found.items() if is_there]


def _read_bmp(content: bytes) -> PicturePage:
    image: Image.Image = BmpImagePlugin.BmpImageFile(io.BytesIO(content))
    check_size(image.height, image.width)
    return page_of(image, tags_of(image))


def jpeg_of(page: PicturePage) -> bytes:
    tags, file = page.tags, io.BytesIO()
    comment = "\n".join(filter(None, map(tags.text.get, (_COMMENT, PROVENANCE))))
    image_of(page).save(
        file, "JPEG", quality=_JPEG_QUALITY, subsampling="4:4:4",
        comment=comment.encode(errors="surrogateescape")[-_LONGEST_JPEG_COMMENT:],
        **embedded(tags),
    )  # fmt: skip
    return file.getvalue()


def png_of(page: PicturePage) -> bytes:
    import imagecodecs  # too large to carry to a machine that only trains

    tags = page.tags
    if page.lookup is None:
        # On pictures from a camera, this is both quicker and smaller than a search for repeats.
        content = bytes(imagecodecs.png_encode(page.samples(), level=1, strategy=3, filter=128))
    else:
        content = _plainly_saved(page, "PNG")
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
    return content[:_PNG_HEADER_BYTES] + file.getvalue() + content[_PNG_HEADER_BYTES:]


def bmp_of(page: PicturePage) -> bytes:
    pixels = page.colours
    if page.alpha is not None:
        pixels = np.dstack(
            [np.broadcast_to(np.atleast_3d(pixels), (*page.alpha.shape, 3)), page.alpha]
        )
    has_table = page.lookup is not None
    content = bytearray(
        _plainly_saved(page, "BMP") if has_table else cv2.imencode(".bmp", pixels)[1].data
    )
    if page.tags.dpi:
        struct.pack_into("<II", content, _BMP_RESOLUTION, *_per_metre(page.tags.dpi))
    # BMP has no place for text, and readers stop at the end of the pixels.
    return bytes(content) + page.tags.text.get(PROVENANCE, "").encode()


def _plainly_saved(page: PicturePage, kind: str) -> bytes:
    image_of(page).save(file := io.BytesIO(), kind)
    return file.getvalue()


def _per_metre(dpi: tuple[float, float]) -> list[int]:
    return [round(float(side) * _INCHES_PER_METRE) for side in dpi]
