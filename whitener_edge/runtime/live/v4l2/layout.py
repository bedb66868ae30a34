"""How a device lays out a picture, and reading one."""

from dataclasses import dataclass, replace
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorRange

from whitener_edge.arrays import Array
from whitener_edge.frames.pixel_layouts import PixelLayout
from whitener_edge.media.video.container import DECODING
from whitener_edge.media.video.format import Converter, VideoFormat
from whitener_edge.media.video.frame_probes import flagged_as_interlaced
from whitener_edge.media.video.planes import bytes_of
from whitener_edge.runtime.live.v4l2 import raw

# V4L2's names and FFmpeg's, best first: compression smears the noise that the model must see.
FORMATS = {
    "YUYV": "yuyv422", "UYVY": "uyvy422", "YVYU": "yvyu422", "NV16": "nv16", "422P": "yuv422p",
    "NV12": "nv12", "NV21": "nv21", "YU12": "yuv420p", "YV12": "yuv420p",
    "BGR3": "bgr24", "RGB3": "rgb24", "XR24": "bgr0", "AR24": "bgr0", "BGR4": "bgr0",
    "MJPG": "mjpeg", "JPEG": "mjpeg",
    "BA81": "bayer_bggr8", "GBRG": "bayer_gbrg8", "GRBG": "bayer_grbg8", "RGGB": "bayer_rggb8",
    "GREY": "gray", "Y10": "gray10le", "Y12": "gray12le", "Y16": "gray16le",
}  # fmt: skip
# From V4L2's encodings to FFmpeg's colour space tags. Any other encoding is BT.601.
_BY_ENCODING = {2: 1, 4: 1, 6: 9, 7: 10, 8: 7}
_BY_COLOUR_SPACE = {raw.REC709: 1, raw.BT2020: 9, raw.SMPTE240M: 7}


def _field_order(field: int, height: int) -> str | None:
    """Where V4L2 leaves the order to the TV standard, NTSC alone has the bottom field first."""
    by_standard = "bb" if height in (480, 486) else "tt"
    return {raw.INTERLACED: by_standard, raw.TOP_FIRST: "tt", raw.BOTTOM_FIRST: "bb"}.get(field)


def name_of(fourcc: int) -> str:
    return fourcc.to_bytes(4, "little").decode("ascii", "replace").strip()


def fourcc_of(name: str) -> int:
    return int.from_bytes(name.ljust(4).encode(), "little")


@dataclass(frozen=True)
class Layout:
    name: str
    width: int
    height: int
    stride: int
    colorspace: int
    is_full_range: bool
    field_order: str | None = None

    @classmethod
    def of(cls, stated: raw.PixelFormat | raw.PlanesFormat) -> "Layout":
        tags, key = (
            (_BY_ENCODING, stated.ycbcr_enc)
            if stated.ycbcr_enc
            else (_BY_COLOUR_SPACE, stated.colorspace)
        )
        by_default = not stated.quantization and stated.colorspace == raw.JPEG
        return cls(
            name_of(stated.pixelformat),
            stated.width,
            stated.height,
            stated.bytesperline,
            tags.get(key, VideoFormat.colorspace),
            by_default or stated.quantization == raw.FULL_RANGE,
            _field_order(stated.field, stated.height),
        )

    def video_format(self) -> VideoFormat:
        levels = ColorRange.JPEG if self.is_full_range else ColorRange.MPEG
        return VideoFormat(FORMATS[self.name], self.colorspace, levels)


class Unpacker:
    """Converts a driver's buffers to frames that do not share its memory."""

    def __init__(self, layout: Layout, rate: Fraction) -> None:
        self._layout, self._rate = layout, rate
        self._decoder: av.VideoCodecContext | None = None
        if FORMATS[layout.name] == "mjpeg":
            self._decoder = av.CodecContext.create("mjpeg", "r")
            # Otherwise the rest of a cut-off frame is filled from an earlier one.
            self._decoder.options = {**DECODING, "err_detect": "explode"}
        self._converted = ""

    def __call__(self, data: bytes | memoryview) -> tuple[Array, PixelLayout, VideoFormat] | None:
        """Return None for a frame that was cut off or damaged in transfer."""
        frame = self._decoded(self._decoder, data) if self._decoder else self._copied(data)
        if frame is None:
            return None
        if frame.format.name != self._converted:
            self._converted = frame.format.name
            jpeg = VideoFormat(
                frame.format.name.replace("yuvj", "yuv"), color_range=ColorRange.JPEG
            )
            video = jpeg if self._decoder else self._layout.video_format()
            self._converter = Converter(video)
            plain = VideoFormat.plain(video.frame_format, self._rate)
            self._format = replace(plain, field_order=self._layout.field_order)
        if order := self._layout.field_order:
            frame = flagged_as_interlaced(frame, order)
        return *self._converter.for_a_model(frame), self._format

    @staticmethod
    def _decoded(decoder: av.VideoCodecContext, data: bytes | memoryview) -> av.VideoFrame | None:
        try:
            # An empty packet would close the decoder.
            return next(iter(decoder.decode(av.Packet(bytes(data) or b"\0"))), None)
        except av.FFmpegError:
            return None

    def _copied(self, data: bytes | memoryview) -> av.VideoFrame | None:
        layout = self._layout
        frame = av.VideoFrame(layout.width, layout.height, FORMATS[layout.name])
        planes = (
            [frame.planes[place] for place in (0, 2, 1)] if layout.name == "YV12" else frame.planes
        )
        start = 0
        for place, plane in enumerate(planes):
            stride = layout.stride // 2 if place and len(planes) == 3 else layout.stride
            end = start + stride * plane.height
            if end > len(data):
                return None
            rows = np.frombuffer(data[start:end], np.uint8).reshape(plane.height, stride)
            length = min(stride, plane.line_size)
            bytes_of(plane)[:, :length] = rows[:, :length]
            start = end
        return frame
