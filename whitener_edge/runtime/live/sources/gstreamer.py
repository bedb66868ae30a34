"""A GStreamer pipeline, or a Jetson's CSI camera.

It runs in a process of its own. That needs no OpenCV with GStreamer in it, and an element that
hangs or crashes can be killed and started again.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Event, Thread

import av
from av.container import InputContainer

from whitener_edge.errors import ArgumentError, MediaError, NotFoundError
from whitener_edge.media.video.format import VideoFormat
from whitener_edge.runtime.live.addresses import scrubbed
from whitener_edge.runtime.live.sources.base import Camera, Captured, Source
from whitener_edge.runtime.live.sources.receiver import WITHOUT_PROBING, Receiver

_LAUNCHER = "gst-launch-1.0"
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
_PIPE_BYTES = 1 << 20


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
    try:
        words = shlex.split(re.sub(r"!\s*appsink\b[^!]*$", "", text))  # as written for OpenCV
    except ValueError as error:
        raise ArgumentError(f"cannot read the GStreamer pipeline: {error}") from error
    if not words or not words[0][:1].isalpha():
        raise ArgumentError("write a GStreamer pipeline like 'gst://v4l2src ! videoconvert'")
    return GStreamer(words, "the GStreamer pipeline", by_the_clock=True)


class GStreamer(Source):
    def __init__(self, words: list[str], description: str, by_the_clock: bool) -> None:
        """`by_the_clock` holds back the frames of a source that is not live until they are due."""
        if not shutil.which(_LAUNCHER):
            raise NotFoundError(
                f"{description} needs {_LAUNCHER}; run `sudo apt install gstreamer1.0-tools "
                "gstreamer1.0-plugins-base gstreamer1.0-plugins-good`"
            )
        self._words, self.description = [*words, *_TAIL, f"sync={by_the_clock}"], description
        # A file that played again would look like new video.
        self.reconnects = "filesrc" not in words
        self._launch: _Launch | None = None

    def connect(self, stopping: Event) -> None:
        self._launch = launch = _Launch(self._words)
        if not launch.receiver.wait_until_open(stopping, _SECONDS_TO_START):
            launch.close()
            raise MediaError(f"cannot start {self.description}: {launch.failure}")

    def frames(self, stopping: Event) -> Iterator[Captured]:
        assert self._launch
        for frame in self._launch.receiver.frames(stopping, _tagged):
            video = VideoFormat.plain(frame.format.frame_format, frame.format.rate)
            yield frame._replace(format=replace(video, sample_aspect=frame.format.sample_aspect))
        self._launch.close()
        # A live element reports a lost camera as an ordinary end.
        may_end = not self._launch.is_live or any("num-buffers" in word for word in self._words)
        if not stopping.is_set() and (self._launch.failure or not may_end):
            raise MediaError(f"{self.description}: {self._launch.failure or 'the stream ended'}")

    def close(self) -> None:
        if self._launch:
            self._launch.close()
        self._launch = None


def _tagged(video: VideoFormat, height: int) -> VideoFormat:
    """GStreamer treats HD video with no colorimetry as BT.709."""
    is_bt709 = video.colorspace == _UNTAGGED and height > _TALLEST_SD
    return replace(video, colorspace=_BT709) if is_bt709 else video


class _Launch:
    def __init__(self, words: list[str]) -> None:
        import fcntl  # Windows has no fcntl

        self.is_live = False
        self._complaint: str | None = None
        self._pipe, theirs = os.pipe()
        with suppress(OSError, AttributeError):
            fcntl.fcntl(theirs, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        with open(theirs, "wb"):
            # A new session, so that Ctrl-C does not end the child and look like a lost source.
            self._process = subprocess.Popen(
                [_LAUNCHER, "--no-fault", *words, f"fd={theirs}"],
                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                pass_fds=[theirs], env=os.environ | {"LANGUAGE": "en"}, start_new_session=True,
                text=True, errors="replace",
            )  # fmt: skip
        self._listener = Thread(target=self._listen, name="whitener-gstreamer", daemon=True)
        self._listener.start()
        self.receiver = Receiver(self._open, backlog=1)

    @property
    def failure(self) -> str | None:
        status = self._process.poll()
        crash = None if status in (None, 0, -signal.SIGINT) else f"it ended with status {status}"
        return self._complaint or self.receiver.failure or crash

    def close(self) -> None:
        """Send SIGINT first. NVIDIA's camera service can stay busy after a client is killed."""
        self._process.send_signal(signal.SIGINT)
        try:
            self._process.wait(1)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self.receiver.close()
        self._listener.join(1)

    @contextmanager
    def _open(self) -> Iterator[InputContainer]:
        name = f"pipe:{self._pipe}"
        with (
            open(self._pipe, "rb"),
            av.open(name, "r", "matroska", container_options=WITHOUT_PROBING) as container,
        ):
            yield container

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self.is_live |= line.startswith("Pipeline is live")
                if "not-negotiated" in line or "could not link" in line:
                    self._complaint = (
                        "its elements do not agree on a format; it must end in raw 8-bit video"
                    )
                elif found := re.match(r"(?:ERROR|WARNING: erroneous pipeline): (.*)", line):
                    # A property's value may be a password.
                    self._complaint = self._complaint or scrubbed(found[1].partition(' to "')[0])
