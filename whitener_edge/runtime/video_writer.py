"""Writing a video file that looks like its source."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.video.reformatter import ColorRange

from whitener_edge.errors import ArgumentError, MediaError
from whitener_edge.runtime.container import open_container
from whitener_edge.runtime.video_format import Converter, VideoFormat
from whitener_edge.runtime.video_reader import TimedPixels

_SUFFIXES = (".mkv", ".mp4", ".mov")
_VISUALLY_LOSSLESS = "14"  # x264's rate factor


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise ArgumentError(f"cannot write video to {path}: name it .mkv (lossless), .mp4 or .mov")


class VideoWriter:
    """Takes frames of one size, with rising times."""

    def __init__(
        self,
        path: Path,
        video: VideoFormat,
        size: tuple[int, ...],
        tick: Fraction,
        live: bool = False,
    ) -> None:
        check_video_name(path)
        codec, options = _encoder(path, video, live)
        self._size = size
        self._tick = tick
        self._converter = Converter(video)
        self._stored = stored = _storable(video, codec, size, live)
        self._durations: dict[int | None, int] = {}

        self._name = path.name
        self.container: OutputContainer = open_container(path, "w", **_muxing(path, live))
        stream = self.container.add_stream(codec, video.rate, options)
        assert isinstance(stream, av.VideoStream)
        self._stream = stream
        encoder = stream.codec_context
        encoder.height, encoder.width = size
        encoder.pix_fmt = stored.pixel_format
        stream.time_base = encoder.time_base = tick
        for tag in ("colorspace", "color_range", "color_primaries", "color_trc"):
            setattr(encoder, tag, getattr(stored, tag))
        if video.sample_aspect:
            encoder.sample_aspect_ratio = video.sample_aspect
        if video.display_matrix:
            stream.set_display_matrix(video.display_matrix)

    def write(self, frame: TimedPixels) -> None:
        if frame.pixels.shape[:2] != self._size:
            (height, width), (new_height, new_width) = self._size, frame.pixels.shape[:2]
            raise MediaError(
                f"the frame size changes from {width}x{height} to {new_width}x{new_height} at "
                f"{float(frame.time):.1f} s, and a video file holds one size; split the input there"
            )
        encodable = self._converter.to_video(frame.pixels, self._stored)
        encodable.pts, encodable.time_base = round(frame.time / self._tick), self._tick
        self._durations[encodable.pts] = round(frame.duration / self._tick)
        with self._reporting_errors():
            self._encode(encodable)

    def close(self) -> None:
        with self._reporting_errors(), self.container:
            self._encode(None)

    def copy(self, packet: av.Packet) -> None:  # type: ignore[type-arg]
        """Write a packet of another stream as it is."""
        with self._reporting_errors():
            self.container.mux(packet)

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise MediaError(f"cannot write {self._name}: {error.strerror}") from error

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            # Encoders forget durations, and without the last one players drop the last frame.
            packet.duration = self._durations.pop(packet.pts, 0)
            self.container.mux(packet)


def _muxing(path: Path, live: bool) -> dict[str, str]:
    if not live:
        return {"strict": "unofficial"}  # lets MP4 take the low sample rates of dictation
    # A second at a time, so that the file still plays if the process is killed.
    if path.suffix.lower() == ".mkv":
        return {"flush_packets": "1", "cluster_time_limit": "1000"}
    return {"flush_packets": "1", "movflags": "hybrid_fragmented", "frag_duration": "1000000"}


def _encoder(path: Path, video: VideoFormat, live: bool) -> tuple[str, dict[str, str]]:
    preset = "ultrafast" if live else "veryfast"
    if path.suffix.lower() != ".mkv":
        # With B-frames, MP4 gets the length of a variable-rate video wrong.
        return "libx264", {"crf": _VISUALLY_LOSSLESS, "preset": preset, "bf": "0"}
    if video.sample_aspect in (None, 1):
        return "ffv1", {"level": "3"}
    # PyAV cannot tell Matroska a pixel aspect, but lossless H.264 carries its own.
    rgb = video.is_rgb and video.bits == 8
    return "libx264rgb" if rgb else "libx264", {"qp": "0", "preset": preset}


def _storable(video: VideoFormat, codec: str, size: tuple[int, ...], live: bool) -> VideoFormat:
    """The source's own format if the codec takes it, else the nearest that loses no resolution."""
    supported = {layout.name for layout in av.Codec(codec, "w").video_formats or ()}
    odd_h264 = codec == "libx264" and (size[0] % 2 or size[1] % 2)
    choices = [video] if not (odd_h264 or video.is_rgb) else []
    if video.is_grey:
        choices.append(replace(video, pixel_format=video.frame_format))
    elif video.is_rgb:
        # Cameras subsample their chroma anyway, and most players take nothing but 4:2:0.
        chroma = "420" if live and not odd_h264 else "444"
        choices += [
            replace(video, pixel_format="bgr0" if video.bits == 8 else video.frame_format),
            replace(
                video,
                pixel_format=f"yuv{chroma}p{video.depth_suffix}",
                colorspace=VideoFormat.colorspace,
                color_range=ColorRange.MPEG,
            ),
        ]
    else:
        choices.append(replace(video, pixel_format=f"yuv444p{video.depth_suffix}"))
    for choice in choices:
        if choice.pixel_format in supported:
            return choice
    raise ArgumentError(f"{video.bits}-bit video can only be written to .mkv, with square pixels")
