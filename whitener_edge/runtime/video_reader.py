"""Reading a video file."""

import itertools
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer

from whitener_edge.arrays import Array
from whitener_edge.errors import MediaError, NotFoundError
from whitener_edge.runtime.container import open_container
from whitener_edge.runtime.frames import check_size
from whitener_edge.runtime.video_format import Converter, VideoFormat

# Containers that state their length, so that a file cut short can be told from a short one.
_STATES_ITS_LENGTH = ("mov", "matroska", "avi")
_FRAMES_PER_SEEK = 10  # decoding this many costs about as much as a seek and a key frame


class TimedPixels(NamedTuple):
    pixels: Array
    time: Fraction  # seconds
    duration: Fraction


class VideoReader:
    """Iterates once over every frame that can be read. Call `check_whole` afterwards.

    `on_other_packet`, if set, is given the packets of the file's other streams.
    """

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise NotFoundError(f"{path} does not exist")
        self.path = path
        self.on_other_packet: Callable[[av.Packet], None] | None = None  # type: ignore[type-arg]
        self._damage: str | None = None
        self._other_packets: list[av.Packet] = []  # type: ignore[type-arg]
        try:
            self.container: InputContainer = open_container(path, "r")
        except av.FFmpegError as error:
            raise MediaError(f"cannot read {path} as a video: {error.strerror}") from error
        try:
            self._read_first_frame()
        except BaseException:
            self.close()
            raise

    def _read_first_frame(self) -> None:
        stream = self.container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise MediaError(f"{self.path} holds no video that can be decoded")
        self.stream = stream
        self.tick = stream.time_base or Fraction(1, 1000)
        self._decoded = self._decode()
        first = next(self._decoded, None)
        if first is None:
            raise MediaError(f"{self.path} holds no frame that can be read")
        check_size(first.height, first.width)
        self._first = first
        self.size = (first.height, first.width)
        self.format = VideoFormat.of(first, stream)
        self.rotation = first.rotation

    def __iter__(self) -> Iterator[TimedPixels]:
        converter = Converter(self.format)
        time, duration = None, Fraction(0)
        for frame in self._all_frames():
            stamp = None if frame.pts is None else frame.pts * self.tick
            if time is None:
                time = stamp or Fraction(0)
            else:
                # Raw streams have no timestamps, and joined ones repeat them.
                time = stamp if stamp is not None and stamp > time else time + duration
            duration = (frame.duration or 0) * self.tick or 1 / self.format.rate
            yield TimedPixels(converter.to_pixels(frame), time, duration)

    def sample(self, count: int) -> Iterator[Array]:
        """In place of iterating: about `count` frames from end to end, or all if fewer."""
        length = self.container.duration or 0
        frames = length / av.time_base * self.format.rate
        converter = Converter(self.format)
        if frames <= _FRAMES_PER_SEEK * count:
            every = max(1, round(frames / count))
            chosen = itertools.islice(self._all_frames(), 0, None, every)
            yield from map(converter.to_pixels, chosen)
            return
        for part in range(count):
            self.container.seek((self.container.start_time or 0) + length * part // count)
            yield from map(converter.to_pixels, itertools.islice(self._decode(), 1))
            self._other_packets.clear()

    @property
    def damage(self) -> str | None:
        """What was wrong with the part of the file that has been read."""
        return self._damage and f"{self.path} is damaged: {self._damage}"

    def check_whole(self) -> None:
        if self.damage:
            raise MediaError(self.damage)

    def share_at(self, time: Fraction) -> float | None:
        """How far through the file `time` is, if its length is known."""
        start, length = self.container.start_time or 0, self.container.duration
        return min(1.0, float(time * av.time_base - start) / length) if length else None

    def close(self) -> None:
        self.container.close()

    def _all_frames(self) -> Iterator[av.VideoFrame]:
        for frame in itertools.chain([self._first], self._decoded):
            self._hand_over_other_packets()
            yield frame
        self._hand_over_other_packets()

    def _hand_over_other_packets(self) -> None:
        while self._other_packets:
            packet = self._other_packets.pop(0)
            if self.on_other_packet:
                self.on_other_packet(packet)

    def _decode(self) -> Iterator[av.VideoFrame]:
        end, count = 0.0, 0
        try:
            for packet in self.container.demux():
                stamp = packet.dts if packet.pts is None else packet.pts
                if stamp is not None:
                    end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
                if packet.stream is not self.stream:
                    self._other_packets += [packet] if packet.size else []
                    continue
                try:
                    frames = self.stream.decode(packet)
                except av.InvalidDataError:
                    frames = []
                    self._damage = self._damage or f"frame {count + 1} cannot be decoded"
                if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                    self._damage = self._damage or f"its data is corrupt near frame {count + 1}"
                count += len(frames)
                yield from frames
        except av.FFmpegError as error:
            self._damage = f"reading stopped after frame {count} ({error.strerror})"
        else:
            self._check_length(end, count)

    def _check_length(self, end: float, count: int) -> None:
        stated = (self.container.duration or 0) / av.time_base
        slack = 0.1 + 2 * end / max(count, 1)
        if self.container.format.name.startswith(_STATES_ITS_LENGTH) and end + slack < stated:
            self._damage = f"it ends at {end:.1f} s of {stated:.1f} s"
