"""Sources that are played at the speed of a camera: a file, and the phantom."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from threading import Event

import numpy as np

from whitener_edge.media.video.format import Converter, VideoFormat
from whitener_edge.media.video.reader import VideoReader
from whitener_edge.phantom import Phantom
from whitener_edge.runtime.live.sources.base import Camera, Captured, Source, describe_mode

# Seconds. A longer gap in a file is skipped, since it would look like a frozen picture.
_LONGEST_GAP = 2
_OTHER_FIELD_FIRST = {"tt": "bb", "bb": "tt", "tb": "bt", "bt": "tb"}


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
        self.path, self._reader = path, VideoReader(path)
        height, width = self._reader.size
        self.description = f"{path}, {describe_mode(width, height, self._reader.format.rate)}"

    def frames(self, stopping: Event) -> Iterator[Captured]:
        reader, turns = self._reader, round(self._reader.rotation / 90) % 4
        converter, video = Converter(reader.format), _turned(reader.format, turns, reader.size[0])
        last, passed_over, breaks = None, Fraction(0), 0
        for decoded, seconds, _ in reader.timed_frames():
            if last is not None and seconds - last > _LONGEST_GAP:
                passed_over += seconds - last - min(1 / video.rate, Fraction(1, 2))
                breaks += 1
            last = seconds
            yield Captured(
                np.ascontiguousarray(np.rot90(converter.to_pixels(decoded), turns)),
                float(seconds - passed_over),
                video,
                field_axis=(1 if turns % 2 else 0) if reader.is_interlaced(decoded) else None,
                breaks=breaks,
            )
        self._reader.check_whole()

    def close(self) -> None:
        self._reader.close()


class Looped(Source):
    """Plays a file again each time that it ends. No picture is merged across that point."""

    is_recorded, reconnects = True, False

    def __init__(self, first: Playback) -> None:
        self._playback, self.description = first, f"{first.description}, in a loop"

    def frames(self, stopping: Event) -> Iterator[Captured]:
        start, breaks = None, 0
        while not stopping.is_set():
            shift = None
            for frame in self._playback.frames(stopping):
                if shift is None:
                    shift = 0.0 if start is None else start - frame.time
                last = frame._replace(time=frame.time + shift, breaks=frame.breaks + breaks)
                yield last
            start, breaks = last.time + float(1 / last.format.rate), last.breaks + 1
            self._playback.close()
            self._playback = Playback(self._playback.path)

    def close(self) -> None:
        self._playback.close()


def _turned(video: VideoFormat, turns: int, height: int) -> VideoFormat:
    if not turns:
        return video
    aspect, order = video.sample_aspect, video.field_order
    if turns % 2:  # the fields are then columns, which no video format has
        aspect, order = aspect and 1 / aspect, None
    elif order and height % 2 == 0:
        order = _OTHER_FIELD_FIRST[order]
    return replace(video, display_matrix=None, sample_aspect=aspect, field_order=order)
