"""Reading a video file."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer

from whitener_edge.errors import FrameError, MediaError, NotFoundError, reading
from whitener_edge.frames.checks import MAX_SIDE, check_size
from whitener_edge.media.video.container import DECODING, open_container
from whitener_edge.media.video.damage import DamageWatch
from whitener_edge.media.video.format import VideoFormat, as_fraction

# What counts as a video in a folder. A file that is named by itself may be called anything.
SUFFIXES = (
    ".264", ".265", ".3gp", ".asf", ".avi", ".dv", ".flv", ".h264", ".h265", ".hevc", ".m2ts",
    ".m2v", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf",
    ".nut", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m",
)  # fmt: skip
# A smaller step back in time counts as one wrong timestamp, not as a restart.
_RESTART_SECONDS = Fraction(1, 2)
_LATE_START = Fraction(1, 4)  # seconds. An earlier start is the delay of a codec, and is kept.
_FRAMES_PER_SEEK = 10  # decoding this many costs about as much as a seek and a key frame


class TimedFrame(NamedTuple):
    decoded: av.VideoFrame
    time: Fraction
    duration: Fraction


class VideoReader:
    """Reads a video once, skipping what cannot be decoded. Check `damage` afterwards."""

    def __init__(self, path: Path, name: Path | None = None) -> None:
        """Messages use `name` instead of `path`, if it is given."""
        if not path.exists():
            raise NotFoundError(f"{path} does not exist")
        self.path, self.name = path, name or path
        self.bytes_read = 0
        try:
            self.container: InputContainer = open_container(path, "r")
        except av.FFmpegError as error:
            raise MediaError(f"cannot read {self.name} as a video: {error.strerror}") from error
        try:
            with reading(self.name):
                self._read_first_frame()
        except BaseException:
            self.close()
            raise

    def _read_first_frame(self) -> None:
        stream = self.container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise MediaError(f"{self.name} holds no video that can be decoded")
        decoder = stream.codec_context
        self.size = (decoder.height, decoder.width)
        check_size(decoder.height or 1, decoder.width or 1)
        # These decoders fill a damaged frame from an earlier one, and say nothing unless told to.
        self._strict = decoder.codec.intra_only
        strictness = {"err_detect": "explode+crccheck"} if self._strict else {}
        decoder.options = {**DECODING, **strictness}
        if not self._strict:
            # With several threads, H.264 neither conceals nor reports damage.
            decoder.thread_count = 1
        self.stream = stream
        self.tick = as_fraction(stream.time_base) or Fraction(1, 1000)
        # A broadcast's or a recorder's clock can start anywhere. Times count from here.
        start = Fraction(self.container.start_time or 0, av.time_base)
        self.start = round(start / self.tick) * self.tick if start > _LATE_START else Fraction(0)
        self._watch = DamageWatch(self.container, stream)
        self._decoded = self._decode()
        first = next(self._decoded, None)
        if first is None:
            raise FrameError(f"it holds no readable frame of up to {MAX_SIDE} pixels a side")
        self.first = first
        self.size = (first.height, first.width)
        self.format = VideoFormat.of(first, stream)
        self.rotation = first.rotation

    def timed_frames(self) -> Iterator[TimedFrame]:
        """Yield each decoded frame with its time and duration, in seconds."""
        # AVI stores only the order of decoding, and FFmpeg's guess at the other is often wrong.
        by_decoding = self.container.format.name == "avi"
        time, duration, shift = None, Fraction(0), -self.start
        for frame in itertools.chain([self.first], self._decoded):
            ticks = frame.dts if by_decoding else frame.pts
            stamp = None if ticks is None else ticks * self.tick + shift
            if time is None:
                time = stamp or Fraction(0)
            elif stamp is not None and stamp > time:
                time = stamp
            else:  # raw streams have no timestamps, and joined ones start theirs again
                if stamp is not None and stamp < time - _RESTART_SECONDS:
                    shift += time + duration - stamp
                time += duration
            duration = (frame.duration or 0) * self.tick or 1 / self.format.rate
            yield TimedFrame(frame, time, duration)

    def is_interlaced(self, frame: av.VideoFrame) -> bool:
        """Some codecs flag each frame. For the others, only the container knows."""
        is_flagged = self.format.field_order is not None and not self.first.interlaced_frame
        return frame.interlaced_frame or is_flagged

    def excerpts(self, count: int, length: int) -> Iterator[list[av.VideoFrame]]:
        """Yield about `count` runs of up to `length` frames, spread over the whole file.

        A file that states no duration gives all of its frames.
        """
        duration = self.container.duration or 0
        frames = duration / av.time_base * self.format.rate
        if frames <= _FRAMES_PER_SEEK * count:
            every = max(length, round(frames / count))
            decoded = itertools.chain([self.first], self._decoded)
            yield from (list(run[:length]) for run in itertools.batched(decoded, every))
            return
        for part in range(count):
            self.container.seek((self.container.start_time or 0) + duration * part // count)
            if run := list(itertools.islice(self._decode(), length)):
                yield run

    @property
    def damage(self) -> str | None:
        """What was wrong with the part of the file that has been read."""
        summary = self._watch.summary()
        return f"{self.name} is damaged: {summary}" if summary else None

    def check_whole(self) -> None:
        if self.damage:
            raise MediaError(self.damage)

    def close(self) -> None:
        self.container.close()

    def _decode(self) -> Iterator[av.VideoFrame]:
        try:
            for packet in self.container.demux():
                self._watch.see(packet)
                if packet.stream is self.stream:
                    self.bytes_read = max(self.bytes_read, packet.pos or 0) + packet.size
                    for frame in self._frames_in(packet):
                        check_size(frame.height, frame.width)
                        yield frame
        except av.FFmpegError as error:
            self._watch.note_stop(str(error.strerror))
            with suppress(av.FFmpegError):
                yield from self.stream.decode(None)
        else:
            self._watch.note_end()

    def _frames_in(self, packet: av.Packet) -> list[av.VideoFrame]:  # type: ignore[type-arg]
        corrupt = packet.is_corrupt or self._watch.fails_checksum(packet)
        try:
            frames = self.stream.decode(packet)
        except av.FFmpegError:
            corrupt, frames = True, self._salvaged(packet) if self._strict else []
            if not frames:
                self._watch.note_lost(packet)
                return []
        if corrupt or any(frame.is_corrupt for frame in frames):
            self._watch.note_corrupt(packet)
        return frames

    def _salvaged(self, packet: av.Packet) -> list[av.VideoFrame]:  # type: ignore[type-arg]
        """Decode a damaged packet with a new decoder, which cannot show an earlier frame in the
        holes.
        """
        strict = self.stream.codec_context
        decoder = av.CodecContext.create(strict.name, "r")
        assert isinstance(decoder, av.VideoCodecContext)
        decoder.options, decoder.extradata = dict(DECODING), strict.extradata
        decoder.height, decoder.width = self.size
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            return []
        return [each for each in frames if (each.height, each.width) == self.size]
