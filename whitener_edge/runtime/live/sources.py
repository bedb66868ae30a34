"""Where live frames come from: a camera, a file played at its own pace, or the phantom."""

import itertools
import os
import re
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from threading import Event
from typing import Protocol

import cv2
import numpy as np

from whitener_edge.errors import ArgumentError, MediaError, NotFoundError
from whitener_edge.phantom import Phantom
from whitener_edge.runtime.live.frame import Frame
from whitener_edge.runtime.video_format import VideoFormat
from whitener_edge.runtime.video_reader import VideoReader

DEMO = "demo://"


class Source(Protocol):
    def frames(self, stopping: Event) -> Iterator[Frame]:
        """Yield each frame when it is due. `stopping` cuts a wait short."""

    def close(self) -> None: ...


def open_source(source: int | str | os.PathLike[str]) -> Source:
    if isinstance(source, int):
        return Camera(source)
    name = os.fspath(source)
    if name == DEMO:
        return Demo()
    if "://" in name:
        # Only the scheme is repeated, since the rest may hold a password.
        raise ArgumentError(
            f"{name.partition('://')[0]}:// sources are not supported; give a camera or a file"
        )
    if device := re.fullmatch(r"/dev/video(\d+)", os.path.realpath(name)):
        return Camera(int(device[1]))
    return Playback(Path(name))


class _Pace:
    """Releases frames at their own times, counted from when the first one has been dealt with."""

    def __init__(self, stopping: Event) -> None:
        self._stopping = stopping
        self._first: float | None = None
        self._origin: float | None = None

    def wait_for(self, seconds: float) -> float:
        """Return when the frame was due, so that slow decoding counts as latency."""
        if self._first is None:
            self._first = seconds
            return time.monotonic()
        if self._origin is None:
            self._origin = time.monotonic() - self._first
        due = self._origin + seconds
        self._stopping.wait(due - time.monotonic())
        return due


class Demo:
    _FORMAT = VideoFormat("bgr24", rate=Fraction(25))

    def __init__(self) -> None:
        self._phantom = Phantom()

    def frames(self, stopping: Event) -> Iterator[Frame]:
        pace = _Pace(stopping)
        for number in itertools.count():
            pixels = self._phantom.noisy(number)
            yield Frame(pixels, pace.wait_for(float(number / self._FORMAT.rate)), self._FORMAT)

    def close(self) -> None:
        """The phantom holds nothing open."""


class Playback:
    def __init__(self, path: Path) -> None:
        self._reader = VideoReader(path)

    def frames(self, stopping: Event) -> Iterator[Frame]:
        turns = round(self._reader.rotation / 90) % 4
        video = self._reader.format
        if turns:
            aspect = video.sample_aspect and video.sample_aspect ** (-1 if turns % 2 else 1)
            video = replace(video, display_matrix=None, sample_aspect=aspect)
        pace = _Pace(stopping)
        for pixels, seconds, _ in self._reader:
            yield Frame(np.rot90(pixels, turns), pace.wait_for(float(seconds)), video)
        self._reader.check_whole()

    def close(self) -> None:
        self._reader.close()


class Camera:
    def __init__(self, number: int) -> None:
        linux = sys.platform == "linux"
        self._name = f"/dev/video{number}" if linux else f"camera {number}"
        self._capture = cv2.VideoCapture(number, cv2.CAP_V4L2 if linux else cv2.CAP_ANY)
        if self._capture.isOpened():
            return
        if not os.path.exists(self._name):
            raise NotFoundError(
                f"there is no camera at {self._name}; plug one in, or try `run --demo`"
            )
        if not os.access(self._name, os.R_OK | os.W_OK):
            raise MediaError(
                f"no permission to use {self._name}; add this user to the group `video`"
            )
        raise MediaError(f"cannot open {self._name}: it is in use, or does not capture video")

    def frames(self, stopping: Event) -> Iterator[Frame]:
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        video = VideoFormat(
            "bgr24", rate=Fraction(rate if rate > 0 else 30).limit_denominator(1001)
        )
        while not stopping.is_set():
            delivered, pixels = self._capture.read()
            if not delivered:
                raise MediaError(f"{self._name} delivers no frames: it is unplugged, or in use")
            yield Frame(pixels, time.monotonic(), video)

    def close(self) -> None:
        self._capture.release()
