"""Reading and writing BMP."""

import io
import struct

import cv2
import numpy as np
from PIL import BmpImagePlugin, Image

from whitener_edge.frames.checks import check_size
from whitener_edge.media.pictures.page import PROVENANCE, PicturePage
from whitener_edge.media.pictures.pillow_pages import page_of, per_metre, plainly_saved, tags_of

_BMP_RESOLUTION = 38  # its place in the header


def read_bmp(content: bytes) -> PicturePage:
    image: Image.Image = BmpImagePlugin.BmpImageFile(io.BytesIO(content))
    check_size(image.height, image.width)
    return page_of(image, tags_of(image))


def bmp_of(page: PicturePage) -> bytes:
    pixels = page.colours
    if page.alpha is not None:
        pixels = np.dstack(
            [np.broadcast_to(np.atleast_3d(pixels), (*page.alpha.shape, 3)), page.alpha]
        )
    has_table = page.lookup is not None
    content = bytearray(
        plainly_saved(page, "BMP") if has_table else cv2.imencode(".bmp", pixels)[1].data
    )
    if page.tags.dpi:
        struct.pack_into("<II", content, _BMP_RESOLUTION, *per_metre(page.tags.dpi))
    # BMP has no place for text, and readers stop at the end of the pixels.
    return bytes(content) + page.tags.text.get(PROVENANCE, "").encode()
