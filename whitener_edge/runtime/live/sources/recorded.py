"""Sources that are played as a camera would give them: a file, and the phantom."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from threading import Event

import numpy as np

from whitener_edge.phantom import Phantom
from whitener_edge.runtime.live.sources.base import Camera, Captured, Source, describe_mode
from whitener_edge.runtime.video_format import VideoFormat
from whitener_edge.runtime.video_reader import VideoReader


class Demo(Source):
    is_recorded, reconnects = True, False

    def __init__(self, wanted: Camera) -> None:
        width, height = wanted.size or (640, 480)
        self._format = VideoFormat.plain("bgr24", wanted.rate or Fraction(25))
        self._phantom = Phantom(height, width)
        self.description = f"demo, {describe_mode(width, height, self._format.rate)}"

    def frames(self, stopping: Event) -> Iterator[Captured]:
        for number in itertools.count():
            seconds = float(number / self._format.rate)
            yield Captured(self._phantom.noisy(number), seconds, self._format)


class Playback(Source):
    is_recorded, reconnects = True, False

    def __init__(self, path: Path) -> None:
        self._reader = VideoReader(path)
        height, width = self._reader.size
        self.description = f"{path}, {describe_mode(width, height, self._reader.format.rate)}"

    def frames(self, stopping: Event) -> Iterator[Captured]:
        turns = round(self._reader.rotation / 90) % 4
        video = self._reader.format
        if turns:
            aspect = video.sample_aspect and video.sample_aspect ** (-1 if turns % 2 else 1)
            video = replace(video, display_matrix=None, sample_aspect=aspect)
        for pixels, seconds, _ in self._reader:
            yield Captured(np.ascontiguousarray(np.rot90(pixels, turns)), float(seconds), video)
        self._reader.check_whole()

    def close(self) -> None:
        self._reader.close()
