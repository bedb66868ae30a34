"""Reading and writing PNG. Pillow would cut 16-bit colour to 8 bits, so imagecodecs reads that."""

import io
import struct
import zlib
from dataclasses import replace

import numpy as np
from PIL import Image, PngImagePlugin

from whitener_edge.errors import FrameError
from whitener_edge.frames.checks import check_size
from whitener_edge.media.pictures.page import PicturePage, Tags
from whitener_edge.media.pictures.pillow_pages import page_of, per_metre, plainly_saved, tags_of

_SRGB_GAMMA = (45455,)
_SRGB_PRIMARIES = (31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)
_PNG_LOOK = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"sBIT", b"pHYs", b"tIME")
_PNG_DEPTH, _PNG_HEADER_BYTES = 24, 33


def read_png(content: bytes) -> PicturePage:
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


def png_of(page: PicturePage) -> bytes:
    import imagecodecs  # too large to carry to a machine that only trains

    tags = page.tags
    if page.lookup is None:
        # On pictures from a camera, this is both quicker and smaller than a search for repeats.
        content = bytes(imagecodecs.png_encode(page.samples(), level=1, strategy=3, filter=128))
    else:
        content = plainly_saved(page, "PNG")
    chunks = PngImagePlugin.PngInfo()
    for kind, body in tags.native.get("png", ()):
        chunks.add(kind, body)
    if tags.dpi and "png" not in tags.native:
        chunks.add(b"pHYs", struct.pack(">IIB", *per_metre(tags.dpi), 1))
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
