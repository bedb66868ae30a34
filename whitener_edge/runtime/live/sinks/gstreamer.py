"""A GStreamer pipeline as an output."""

import re
from contextlib import suppress
from typing import BinaryIO

from whitener_edge.errors import ArgumentError, MediaError
from whitener_edge.runtime.live.display import Display, blank, letterboxed
from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.live.gst_launch import (
    PIPE,
    GstLaunch,
    files_of,
    require_gstreamer,
    words_of,
)
from whitener_edge.runtime.live.sinks.base import Sink
from whitener_edge.staging import refuse_to_replace

_SECONDS_TO_START, _SECONDS_TO_END = 15, 4
_CARDS_AT_THE_END = 4  # NO SIGNAL cards at the end, or a player would freeze on the last frame
_FILE_SINKS = ("filesink", "multifilesink", "splitmuxsink")


class GStreamerOutput(Sink):
    """The pipeline gets BGR, with the time at which each frame was written to it."""

    name = "the GStreamer output"

    def __init__(self, pipeline: str, overwrite: bool) -> None:
        pipeline = re.sub(r"^\s*appsrc\b[^!]*!", "", pipeline)  # as written for OpenCV
        self._words = words_of(pipeline, "autovideosink sync=false")
        require_gstreamer(self.name)
        # To start such a pipeline again would replace what it has recorded.
        self.reconnects = not set(_FILE_SINKS).intersection(self._words)
        self.backlog = 1 if self.reconnects else 16
        for file in () if overwrite or self.reconnects else files_of(pipeline):
            if file.is_file():
                refuse_to_replace(file)
        self._display = Display()
        self._size: tuple[int, int] | None = None
        self._running: tuple[GstLaunch, BinaryIO] | None = None

    def write(self, frame: Frame) -> None:
        picture = self._display.render(frame)
        height, width = picture.shape[:2]
        self._size = self._size or (height + height % 2, width + width % 2)
        self._running = launch, pipe = self._running or self._start(frame, *self._size)
        try:
            pipe.write(letterboxed(picture, *self._size).data)
            pipe.flush()
        except BrokenPipeError as error:
            self._end()
            kind = ArgumentError if launch.is_malformed else MediaError
            raise kind(f"{self.name}: {launch.complaint or launch.crash or 'it ended'}") from error

    def close(self) -> None:
        if not (self._running and self._size):
            return
        launch, pipe = self._running
        with suppress(BrokenPipeError):
            for _ in range(_CARDS_AT_THE_END * self.reconnects):
                pipe.write(blank(*self._size).data)
        self._end()
        if (failure := launch.complaint or launch.crash) and (
            launch.is_malformed or not self.reconnects
        ):
            raise MediaError(f"{self.name}: {failure}")

    def _start(self, frame: Frame, height: int, width: int) -> tuple[GstLaunch, BinaryIO]:
        row, rate = 3 * width, frame.format.rate.limit_denominator(1001)
        head = (
            # A live element makes the clock start at once. Otherwise the first frame has no time.
            "fakesrc is-live=true num-buffers=0 ! fakesink async=false "
            f"fdsrc {PIPE} do-timestamp=true blocksize={row * height} ! rawvideoparse format=bgr "
            f"width={width} height={height} plane-strides=<{row}> frame-size={row * height} "
            f"framerate={rate.numerator}/{rate.denominator} ! videoconvert !"
        )
        launch = GstLaunch([*head.split(), *self._words], "write")
        launch.has_started.wait(_SECONDS_TO_START)
        return launch, open(launch.pipe, "wb")

    def _end(self) -> None:
        """The end of the pipe ends the stream, so that a muxer can finish its file."""
        assert self._running
        (launch, pipe), self._running = self._running, None
        with suppress(BrokenPipeError):
            pipe.close()
        launch.finish(_SECONDS_TO_END)
