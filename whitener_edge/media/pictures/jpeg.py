"""Reading and writing JPEG."""

import io
from contextlib import suppress

import av
from PIL import ExifTags, Image, ImageOps, JpegImagePlugin

from whitener_edge.frames.checks import check_size
from whitener_edge.media.pictures.page import FURTHER_PICTURES, PROVENANCE, PicturePage
from whitener_edge.media.pictures.pillow_pages import embedded, image_of, page_of, tags_of

_JPEG_QUALITY = 97
_MPO_PICTURES = 0xB002  # the list of a JPEG's pictures
_COMMENT = "Comment"
_LONGEST_JPEG_COMMENT = 65_000


def read_jpeg(content: bytes) -> PicturePage:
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


def jpeg_of(page: PicturePage) -> bytes:
    tags, file = page.tags, io.BytesIO()
    comment = "\n".join(filter(None, map(tags.text.get, (_COMMENT, PROVENANCE))))
    image_of(page).save(
        file, "JPEG", quality=_JPEG_QUALITY, subsampling="4:4:4",
        comment=comment.encode(errors="surrogateescape")[-_LONGEST_JPEG_COMMENT:],
        **embedded(tags),
    )  # fmt: skip
    return file.getvalue()


def check_jpeg(content: bytes) -> None:
    """libjpeg fills what is corrupt with grey and reports success. FFmpeg can be told to raise."""
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode"}
    with suppress(av.error.PatchWelcomeError):  # a rare kind that only libjpeg reads
        decoder.decode(av.Packet(content))


def _from_cmyk(image: Image.Image) -> Image.Image:
    from PIL import ImageCms

    if not (profile := image.info.pop("icc_profile", None)):
        return image.convert("RGB")
    srgb = ImageCms.createProfile("sRGB")
    converted = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
    assert converted
    converted.info = image.info
    return converted
