"""How a video stores its pictures, and the conversion to and from frames."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from whitener_edge.arrays import Array
from whitener_edge.frames.pixel_layouts import BGR, PixelLayout
from whitener_edge.media.video import frame_probes, yuv
from whitener_edge.media.video.planes import bytes_of

# Repeating chroma on the way in and averaging it on the way out undo each other.
_POINT, _AREA = Interpolation.POINT, Interpolation.AREA
# Without these flags, pictures darken by a level.
_EXACT = Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP | Interpolation.ACCURATE_RND
# From FFmpeg's colour space tags to swscale's matrices. Any other tag means BT.601.
_MATRICES = {
    1: Colorspace.ITU709, 4: Colorspace.FCC, 7: Colorspace.SMPTE240M,
    9: Colorspace.BT2020, 10: Colorspace.BT2020,
}  # fmt: skip
_UNSPECIFIED = 2
_BT601 = 6
_CHROMAS = {
    (4, 4): "444",
    (2, 4): "422",
    (2, 2): "420",
    (4, 2): "440",
    (1, 4): "411",
    (1, 1): "410",
}
_OPAQUE = {"ya8": "gray", "bgra": "bgr0"}
_HIGHEST_RATE = 1000  # a higher guess is only the time base of a variable frame rate


def as_fraction(ratio: Any) -> Fraction | None:
    """PyAV has a type of its own for ratios. FFmpeg gives 0 for one that it does not know."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else None


@dataclass(frozen=True)
class VideoFormat:
    pixel_format: str
    colorspace: int = _BT601
    color_range: int = ColorRange.MPEG
    color_primaries: int = _UNSPECIFIED
    color_trc: int = _UNSPECIFIED
    sample_aspect: Fraction | None = None
    display_matrix: tuple[int, ...] | None = None
    rate: Fraction = Fraction(30)
    field_order: str | None = None  # as FFmpeg spells it, if interlaced
    chroma_location: str = "unspecified"

    @classmethod
    def of(cls, frame: av.VideoFrame, stream: av.VideoStream) -> "VideoFormat":
        matrix = frame.side_data.get("DISPLAYMATRIX")
        full_range = frame.format.name.startswith("yuvj")
        rates = (as_fraction(stream.guessed_rate), as_fraction(stream.average_rate), cls.rate)
        return cls(
            frame.format.name.replace("yuvj", "yuv"),
            frame.colorspace,
            ColorRange.JPEG if full_range else frame.color_range,
            frame.color_primaries,
            frame.color_trc,
            as_fraction(stream.sample_aspect_ratio),
            tuple(np.frombuffer(bytes(matrix), np.int32).tolist()) if matrix else None,
            next(rate for rate in rates if rate and rate <= _HIGHEST_RATE),
            frame_probes.field_order(frame, stream),
            frame_probes.chroma_location(frame),
        )

    @classmethod
    def plain(cls, frame_format: str, rate: Fraction = Fraction(30)) -> "VideoFormat":
        """Return the format of full-range frames that come from no file."""
        return cls(frame_format, color_range=ColorRange.JPEG, rate=rate)

    @property
    def is_rgb(self) -> bool:
        layout = av.VideoFormat(self.pixel_format)
        return layout.is_rgb or layout.has_palette

    @property
    def is_grey(self) -> bool:
        return len(av.VideoFormat(self.pixel_format).components) < 3 and not self.is_rgb

    @property
    def has_alpha(self) -> bool:
        return any(part.is_alpha for part in av.VideoFormat(self.pixel_format).components)

    @property
    def chroma(self) -> str:
        layout = av.VideoFormat(self.pixel_format)
        return _CHROMAS[layout.chroma_width(4), layout.chroma_height(4)]

    @property
    def bits(self) -> int:
        deepest = max(component.bits for component in av.VideoFormat(self.pixel_format).components)
        return next((bits for bits in (8, 10, 12, 14) if deepest <= bits), 16)

    @property
    def stated_bits(self) -> int | None:
        """None for 16-bit formats, which often hold shallower data."""
        return self.bits if self.bits < 16 else None

    @property
    def depth_suffix(self) -> str:
        return "" if self.bits == 8 else f"{self.bits}le"

    @property
    def frame_format(self) -> str:
        """FFmpeg's name for the frames. Deep ones keep their own scale: 10 bits go up to 1023."""
        if self.is_grey:
            return f"gray{self.depth_suffix}"
        return "bgr24" if self.bits == 8 else f"gbrp{self.depth_suffix}"


class Converter:
    """Converts between decoded video frames and numpy frames. Use each from one thread."""

    def __init__(self, video: VideoFormat) -> None:
        self._video = video
        self._reformatter = VideoReformatter()
        self._coding = yuv.coding_of(video.colorspace, video.color_range == ColorRange.JPEG)

    def for_a_model(self, frame: av.VideoFrame) -> tuple[Array, PixelLayout]:
        """Return the frame in its own layout if a model takes that, or else as `to_pixels`."""
        return yuv.in_own_layout(frame, self._coding) or (self.to_pixels(frame), BGR)

    def to_pixels(self, frame: av.VideoFrame) -> Array:
        if not (frame.interlaced_frame and frame.format.chroma_height(4) < 4 <= frame.height):
            return self._pixels_of(frame)
        # Each field has its own rows of chroma, which not every release of swscale respects.
        top = self._pixels_of(_field_of(frame, 0))
        pixels = np.empty((frame.height, *top.shape[1:]), top.dtype)
        pixels[::2] = top
        pixels[1::2] = self._pixels_of(_field_of(frame, 1))
        return pixels

    def _pixels_of(self, frame: av.VideoFrame) -> Array:
        video = self._video
        if video.frame_format == "bgr24" and yuv.can_convert(frame):
            return yuv.to_bgr(frame, self._coding)
        # Grey values are left as stored, whatever their range.
        plain_range = video.color_range if video.is_grey else ColorRange.JPEG
        pixels = self._convert(
            frame, video.frame_format, _POINT, video.color_range, plain_range
        ).to_ndarray()
        return pixels[..., ::-1] if video.frame_format.startswith("gbrp") else pixels

    def to_video(self, pixels: Array, stored: VideoFormat) -> av.VideoFrame:
        video = self._video
        if video.frame_format.startswith("gbrp"):
            pixels = pixels[..., ::-1]
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), video.frame_format)
        plain_range = video.color_range if video.is_grey else ColorRange.JPEG
        return self._convert(frame, stored.pixel_format, _AREA, plain_range, stored.color_range)

    def to_interlaced_video(self, pixels: Array, stored: VideoFormat, order: str) -> av.VideoFrame:
        """Each field gets its own rows of chroma."""
        frame = self.to_video(pixels, stored)
        if frame.format.chroma_height(4) < 4 <= frame.height:
            for rows in (np.s_[::2], np.s_[1::2]):
                field = self.to_video(pixels[rows], stored)
                for whole, part in zip(_colour_planes(frame), _colour_planes(field), strict=True):
                    whole[rows] = part[: len(whole[rows])]
        return frame_probes.flagged_as_interlaced(frame, order)

    def repainted(
        self, frame: av.VideoFrame, before: Array, after: Array, stored: VideoFormat
    ) -> av.VideoFrame:
        """Convert `frame` to the format `stored`, and change its picture from `before` to `after`.

        The frame keeps its flags and alpha. A sample that does not change keeps its stored value,
        even if that lies outside the RGB range.
        """
        video = self._video
        if video.is_rgb and not stored.is_rgb:
            video = replace(video, color_range=ColorRange.JPEG)
        frame = self._convert(
            frame, stored.pixel_format, _AREA, video.color_range, stored.color_range
        )
        frame.make_writable()
        opaque = replace(stored, pixel_format=_OPAQUE.get(stored.pixel_format, stored.pixel_format))
        by_field = frame.interlaced_frame and len(after) > 3
        for rows in (np.s_[::2], np.s_[1::2]) if by_field else (np.s_[:],):
            old, new = (
                _colour_planes(self.to_video(each[rows], opaque)) for each in (before, after)
            )
            for plane, was, now in zip(_colour_planes(frame), old, new, strict=True):
                part = plane[rows]
                moved = (was != now)[: len(part)]
                part[...] = cv2.copyTo(now[: len(part)], moved.view(np.uint8), part.copy())
        return frame

    def _convert(
        self, frame: av.VideoFrame, pixel_format: str, scaling: int, from_range: int, to_range: int
    ) -> av.VideoFrame:
        matrix = _MATRICES.get(self._video.colorspace, Colorspace.ITU601)
        return self._reformatter.reformat(
            frame,
            format=pixel_format,
            src_colorspace=matrix,
            dst_colorspace=matrix,
            interpolation=scaling | _EXACT,
            src_color_range=from_range,
            dst_color_range=to_range,
            threads=1,
        )


def _field_of(frame: av.VideoFrame, first_row: int) -> av.VideoFrame:
    field = av.VideoFrame(frame.width, (frame.height + 1 - first_row) // 2, frame.format.name)
    field.colorspace, field.color_range = frame.colorspace, frame.color_range
    for planes in zip(frame.planes, field.planes, strict=True):
        whole, part = map(bytes_of, planes)
        length = min(whole.shape[1], part.shape[1])
        part[:, :length] = whole[first_row::2, :length].take(range(len(part)), 0, mode="clip")
    return field


def _colour_planes(frame: av.VideoFrame) -> list[Array]:
    """Return views of the frame's colour planes. It must have one of our output formats."""
    kind = np.uint8 if frame.format.components[0].bits == 8 else np.uint16
    planes = [np.frombuffer(plane, kind).reshape(plane.height, -1) for plane in frame.planes[:3]]
    if frame.format.name in ("bgr0", "bgra"):
        return [planes[0][:, colour : 4 * frame.width : 4] for colour in range(3)]
    if frame.format.name == "ya8":
        return [planes[0][:, : 2 * frame.width : 2]]
    return [plane[:, : stated.width] for plane, stated in zip(planes, frame.planes, strict=False)]
