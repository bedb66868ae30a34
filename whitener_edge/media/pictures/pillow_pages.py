"""Converting between Pillow's images and pages."""

import io
from typing import Any

import numpy as np
from PIL import Image

from whitener_edge.arrays import Array
from whitener_edge.media.pictures.page import PicturePage, Tags

_INCHES_PER_METRE = 39.3701
_MEASURED_MODES = ("I", "F", "I;16", "I;16L", "I;16B")  # converting these would lose their depth


def tags_of(image: Image.Image, **more: Any) -> Tags:
    info = image.info
    dpi = info["dpi"] if all(side > 0 for side in info.get("dpi", [0])) else None
    exif = info.get("exif") and b"Exif\0\0" + info["exif"].removeprefix(b"Exif\0\0")
    return Tags(exif, info.get("icc_profile"), info.get("xmp"), dpi, **more)


def page_of(image: Image.Image, tags: Tags) -> PicturePage:
    if image.mode in _MEASURED_MODES:
        samples = np.asarray(image)
        return PicturePage(samples.astype(samples.dtype.type), (), tags)
    if image.mode == "P" and not image.has_transparency_data:
        given, palette = np.array(image.getpalette(), np.uint8), np.zeros((256, 3), np.uint8)
        palette.flat[: given.size] = given
        return PicturePage.of_palette(np.asarray(image), palette, tags)
    colours = "L" if image.mode in ("1", "L", "LA") else "RGB"
    mode = colours + "A" * image.has_transparency_data
    return PicturePage.of(np.asarray(image if image.mode == mode else image.convert(mode)), tags)


def image_of(page: PicturePage) -> Image.Image:
    """The page must have 8 bits per sample."""
    samples: Array = page.samples()
    image = Image.fromarray(samples)
    if page.lookup is not None:
        image.putpalette(page.lookup[:256].tobytes())
    return image


def embedded(tags: Tags) -> dict[str, Any]:
    """Return Pillow's save options for the tags that most formats share."""
    options = {"exif": tags.exif, "icc_profile": tags.icc, "xmp": tags.xmp, "dpi": tags.dpi}
    return {name: value for name, value in options.items() if value}


def plainly_saved(page: PicturePage, kind: str) -> bytes:
    image_of(page).save(file := io.BytesIO(), kind)
    return file.getvalue()


def per_metre(dpi: tuple[float, float]) -> list[int]:
    return [round(float(side) * _INCHES_PER_METRE) for side in dpi]
