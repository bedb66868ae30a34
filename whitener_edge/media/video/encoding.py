"""Which codec and pixel format a video is written in, so that it looks like its source."""

from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.video.reformatter import ColorRange

from whitener_edge.errors import ArgumentError
from whitener_edge.media.video.format import VideoFormat
from whitener_edge.media.video.frame_probes import is_top_first

SUFFIXES = (".mkv", ".mp4", ".mov")
_VISUALLY_LOSSLESS = "14"  # the rate factor


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise ArgumentError(f"cannot write video to {path}: name it .mkv (lossless), .mp4 or .mov")


_X264_THREADS = 4  # its pixels depend on this number, so it must not follow the machine


@dataclass(frozen=True)
class Encoding:
    """No codec here reorders frames, so encoding can stop after any packet and resume."""

    codec: str
    options: dict[str, str]
    stored: VideoFormat
    size: tuple[int, ...]
    tick: Fraction

    @classmethod
    def choose(
        cls,
        path: Path,
        video: VideoFormat,
        size: tuple[int, ...],
        tick: Fraction,
        *,
        live: bool = False,
        resizing: bool = False,
        hevc: bool = False,
    ) -> "Encoding":
        """Set `resizing` if later frames may have another size."""
        check_video_name(path)
        preset = "ultrafast" if live else "veryfast"
        if path.suffix.lower() != ".mkv":
            # With B-frames, MP4 also gets the length of a variable-rate video wrong.
            codec = "libx265" if hevc else "libx264"
            options = {"crf": _VISUALLY_LOSSLESS, "preset": preset, "bf": "0"}
            # A crash would lose any frames that the encoder holds back.
            options |= {"tune": "zerolatency"} if live else {}
            options |= {"x265-params": "log-level=none:open-gop=0"} if hevc else {}
        elif video.sample_aspect in (None, 1) and not resizing:
            codec, options = "ffv1", {"level": "3", "g": "1"}
        else:
            # PyAV cannot tell Matroska a pixel aspect, but H.264 carries its own, and its size.
            codec = "libx264rgb" if video.is_rgb and video.bits == 8 else "libx264"
            options = {"qp": "0", "preset": preset, "bf": "0"}
        options["chroma_sample_location"], rows_together = video.chroma_location, 1
        if video.field_order:
            options["field_order"] = video.field_order
            if codec.startswith("libx264") and size[0] % 2 == 0:
                options["flags"], rows_together = "+ildct+ilme", 2
                if not is_top_first(video.field_order):  # or x264 flags its first frame top first
                    options["x264-params"] = "bff=1"
        odd = codec != "ffv1" and bool(size[0] % (2 * rows_together) or size[1] % 2)
        return cls(codec, options, _storable(video, codec, odd, live), size, tick)

    def add_to(self, container: OutputContainer) -> av.VideoStream:
        stream = container.add_stream(self.codec, self.stored.rate)
        assert isinstance(stream, av.VideoStream)
        self._configure(stream.codec_context)
        stream.time_base = self.tick
        if self.stored.display_matrix:
            stream.set_display_matrix(self.stored.display_matrix)
        return stream

    def new_encoder(self) -> av.VideoCodecContext:
        """Return an encoder whose packets fit any stream from `add_to`."""
        encoder = av.CodecContext.create(self.codec, "w")
        assert isinstance(encoder, av.VideoCodecContext)
        encoder.framerate = self.stored.rate
        if self.codec == "libx264":
            encoder.thread_count = _X264_THREADS
        self._configure(encoder)
        return encoder

    def _configure(self, encoder: av.VideoCodecContext) -> None:
        encoder.options = dict(self.options)
        encoder.height, encoder.width = self.size
        encoder.pix_fmt, encoder.time_base = self.stored.pixel_format, self.tick
        for tag in ("colorspace", "color_range", "color_primaries", "color_trc"):
            setattr(encoder, tag, getattr(self.stored, tag))
        if self.stored.sample_aspect:
            encoder.sample_aspect_ratio = self.stored.sample_aspect


def _storable(video: VideoFormat, codec: str, odd: bool, live: bool) -> VideoFormat:
    """Keep the source's pixel format if the codec takes it, or else lose no resolution."""
    supported = {layout.name for layout in av.Codec(codec, "w").video_formats or ()}
    depth, alphas = video.depth_suffix, ("a", "") if video.has_alpha else ("",)
    if video.is_grey:
        names = ["ya8"] * (video.pixel_format == "ya8") + [video.frame_format]
    elif video.is_rgb and video.bits == 8:
        names = [f"bgr{alpha or 0}" for alpha in alphas]
    elif video.is_rgb:
        names = [f"gbr{alpha}p{depth}" for alpha in alphas]
    else:
        chromas = ("444",) if odd else (video.chroma, "444")
        names = [f"yuv{alpha}{chroma}p{depth}" for alpha in alphas for chroma in chromas]
    for name in names:
        if name in supported:
            return replace(video, pixel_format=name)
    # Cameras subsample their chroma anyway, and most players take nothing but 4:2:0.
    name = f"yuv{420 if live and not odd else 444}p{depth}"
    if video.is_rgb and name in supported:
        return replace(
            video, pixel_format=name, colorspace=VideoFormat.colorspace, color_range=ColorRange.MPEG
        )
    raise ArgumentError(
        f"{video.bits}-bit video can only be written to .mkv, with square pixels and one size"
    )
