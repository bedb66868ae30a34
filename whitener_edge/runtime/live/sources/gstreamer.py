"""A GStreamer pipeline, or a Jetson's CSI camera."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from threading import Event

import av
from av.container import InputContainer

from whitener_edge.errors import ArgumentError, MediaError
from whitener_edge.media.video.format import VideoFormat
from whitener_edge.runtime.live.gst_launch import PIPE, GstLaunch, require_gstreamer, words_of
from whitener_edge.runtime.live.sources.base import Camera, Captured, Source
from whitener_edge.runtime.live.sources.receiver import WITHOUT_PROBING, Receiver

_SECONDS_TO_START = 15  # a CSI sensor needs several seconds to start
_EIGHT_BIT = (
    "video/x-raw,format={BGR,RGB,BGRx,RGBx,xRGB,xBGR,BGRA,RGBA,ARGB,ABGR,"
    "I420,YV12,NV12,NV21,NV16,NV24,YUY2,YVYU,UYVY,Y42B,Y444,GRAY8}"
)
# Matroska carries the size and the colorimetry. GStreamer and FFmpeg pad the rows of these formats
# equally. YUV is not converted here, since GStreamer's conversion to BGR darkens it by two levels.
_TAIL = (
    f"! identity ! {_EIGHT_BIT} ! queue max-size-buffers=1 max-size-bytes=0 ! videoconvert "
    "! video/x-raw,format={YUY2,BGR,GRAY8} ! matroskamux streamable=true "
    "! fdsink processing-deadline=0"
).split()
_UNTAGGED, _BT709, _TALLEST_SD = 2, 1, 576


def csi_camera(sensor: str, wanted: Camera) -> "GStreamer":
    if not sensor.isdecimal() or wanted.pixel_format:
        raise ArgumentError("write a CSI camera like csi://0; it has no choice of pixel format")
    caps = "video/x-raw(memory:NVMM)"
    if wanted.size:
        caps += ",width={},height={}".format(*wanted.size)
    if wanted.rate:
        caps += f",framerate={wanted.rate.numerator}/{wanted.rate.denominator}"
    words = f"nvarguscamerasrc sensor-id={sensor} ! {caps} ! nvvidconv ! video/x-raw,format=BGRx"
    return GStreamer(words.split(), f"csi://{sensor}", by_the_clock=False)


def pipeline(text: str) -> "GStreamer":
    text = re.sub(r"!\s*appsink\b[^!]*$", "", text)  # as written for OpenCV
    words = words_of(text, "v4l2src ! videoconvert")
    return GStreamer(words, "the GStreamer pipeline", by_the_clock=True)


class GStreamer(Source):
    def __init__(self, words: list[str], description: str, by_the_clock: bool) -> None:
        """`by_the_clock` holds back the frames of a source that is not live until they are due."""
        require_gstreamer(description)
        self._words, self.description = [*words, *_TAIL, f"sync={by_the_clock}", PIPE], description
        # A file that played again would look like new video.
        self.reconnects = "filesrc" not in words
        self._reading: _Reading | None = None

    def connect(self, stopping: Event) -> None:
        self._reading = reading = _Reading(self._words)
        if not reading.receiver.wait_until_open(stopping, _SECONDS_TO_START):
            reading.close()
            raise MediaError(f"cannot start {self.description}: {reading.failure}")

    def frames(self, stopping: Event) -> Iterator[Captured]:
        assert self._reading
        for frame in self._reading.receiver.frames(stopping, _tagged):
            video = VideoFormat.plain(frame.format.frame_format, frame.format.rate)
            yield frame._replace(format=replace(video, sample_aspect=frame.format.sample_aspect))
        self._reading.close()
        # A live element reports a lost camera as an ordinary end.
        may_end = not self._reading.launch.is_live or any(
            "num-buffers" in word for word in self._words
        )
        if not stopping.is_set() and (self._reading.failure or not may_end):
            raise MediaError(f"{self.description}: {self._reading.failure or 'the stream ended'}")

    def close(self) -> None:
        if self._reading:
            self._reading.close()
        self._reading = None


def _tagged(video: VideoFormat, height: int) -> VideoFormat:
    """GStreamer treats HD video with no colorimetry as BT.709."""
    is_bt709 = video.colorspace == _UNTAGGED and height > _TALLEST_SD
    return replace(video, colorspace=_BT709) if is_bt709 else video


class _Reading:
    def __init__(self, words: list[str]) -> None:
        self.launch = GstLaunch(words, "read")
        self.receiver = Receiver(self._open, backlog=1)

    @property
    def failure(self) -> str | None:
        return self.launch.complaint or self.receiver.failure or self.launch.crash

    def close(self) -> None:
        """Send SIGINT first. NVIDIA's camera service can stay busy after a client is killed."""
        self.launch.interrupt()
        self.launch.finish(1)
        self.receiver.close()

    @contextmanager
    def _open(self) -> Iterator[InputContainer]:
        name = f"pipe:{self.launch.pipe}"
        with (
            open(self.launch.pipe, "rb"),
            av.open(name, "r", "matroska", container_options=WITHOUT_PROBING) as container,
        ):
            yield container
