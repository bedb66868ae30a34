"""A camera on macOS or Windows."""

import time
from collections.abc import Iterator
from fractions import Fraction
from threading import Event

import cv2

from whitener_edge.errors import ArgumentError, MediaError, NotFoundError
from whitener_edge.media.video.format import VideoFormat
from whitener_edge.runtime.live.sources.base import Camera, Captured, Source, describe_mode


class OpenCvCamera(Source):
    def __init__(self, wanted: Camera) -> None:
        if wanted.pixel_format or not isinstance(wanted.device, int | None):
            raise ArgumentError("only Linux has device paths and pixel formats; give a number")
        self._wanted, self._number = wanted, wanted.device or 0
        self._capture: cv2.VideoCapture | None = None

    def connect(self, stopping: Event) -> None:
        self._capture = capture = cv2.VideoCapture(self._number)
        if not capture.isOpened():
            raise NotFoundError(
                f"cannot open camera {self._number}; plug it in, close other programs that use it, "
                "and allow this program to use cameras"
            )
        settings = (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FPS)
        values = (*(self._wanted.size or (None, None)), self._wanted.fps)
        for setting, value in zip(settings, values, strict=True):
            if value:
                capture.set(setting, value)
        width, height, fps = map(capture.get, settings)
        self._rate = Fraction(fps).limit_denominator(1001) if fps > 0 else None
        mode = describe_mode(int(width), int(height), self._rate)
        if not self._wanted.accepts(int(width), int(height), self._rate):
            raise MediaError(f"camera {self._number} cannot give that mode; the nearest is {mode}")
        self.description = f"camera {self._number}, {mode}"

    def frames(self, stopping: Event) -> Iterator[Captured]:
        video = VideoFormat.plain("bgr24", self._rate or VideoFormat.rate)
        while self._capture and not stopping.is_set():
            delivered, pixels = self._capture.read()
            if not delivered:
                raise MediaError(f"camera {self._number} is unplugged, or in use")
            yield Captured(pixels, time.monotonic(), video)

    def close(self) -> None:
        if self._capture:
            self._capture.release()
        self._capture = None
