"""Carrying over all of a video file but its picture: sound, subtitles, chapters and the rest."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition, Stream

from whitener_edge.runtime.container import open_container
from whitener_edge.runtime.video_reader import VideoReader

Packet = Any
Carry = Callable[[Packet], list[Packet]]  # the last packet that it gets is empty

_LEAD_IN_SECONDS = 0.2  # a decoder needs the sound just before the start
# These describe the old encoding.
_STALE = re.compile(
    r"encoder|duration|bps|number_of_.*|_statistics_.*|.*_brands?|minor_version|vendor_id"
)


def copy_tags(source: Any, target: Any) -> None:
    """Of a stream or a container."""
    target.metadata.update(
        {key: text for key, text in source.metadata.items() if not _STALE.fullmatch(key.lower())}
    )
    if isinstance(source, Stream):
        target.disposition = source.disposition


class OtherStreams:
    def __init__(self, reader: VideoReader) -> None:
        self.problems: list[str] = []
        self._reader = reader
        self._source: InputContainer = open_container(reader.path, "r")
        self._carriers: dict[int, Carry] = {}

    def add_to(self, container: OutputContainer) -> None:
        chapters = self._source.chapters()
        container.set_chapters(chapters)
        for stream in self._source.streams:
            # The muxer makes these anew, from the tags and the chapters.
            is_remade = stream.type == "data" and (
                "timecode" in stream.metadata or (chapters and stream.name == "bin_data")
            )
            if stream.index == self._reader.stream.index or is_remade:
                continue
            if (
                stream.disposition & Disposition.attached_pic
                and container.format.name == "matroska"
            ):
                self._attach(stream, container)
            elif way := self._way_for(stream, container):
                self._carriers[stream.index] = way(stream, container)

    def packets(self) -> Iterator[Packet]:
        if not self._carriers:
            return
        with suppress(av.FFmpegError):  # the reader of the picture has named that damage
            for packet in self._source.demux(streams=list(self._carriers)):
                yield from self._carriers[packet.stream_index](packet)

    def close(self) -> None:
        self._source.close()

    def _way_for(
        self, stream: Stream, container: OutputContainer
    ) -> Callable[[Any, OutputContainer], Carry] | None:
        """Only writing a header shows what a format can hold."""
        ways: list[Callable[[Any, OutputContainer], Carry]] = [_copied]
        if stream.codec_context and stream.type == "audio":
            ways.append(_as_lossless_sound)
        elif stream.codec_context and stream.codec_context.name == "mov_text":
            ways.append(_as_plain_subtitles)
        for way in ways if not stream.disposition & Disposition.attached_pic else ():
            with (
                suppress(ValueError, av.FFmpegError),
                av.open(
                    io.BytesIO(),
                    "w",
                    container.format.name,
                    container_options=container.container_options,
                ) as trial,
            ):
                way(stream, trial)
                trial.start_encoding()
                return way
        self.problems.append(
            f"{self._reader.name}: {stream.type} stream {stream.index} is left out, since "
            f"{container.format.name} cannot hold it"
        )
        return None

    def _attach(self, cover: Any, container: OutputContainer) -> None:
        kind = cover.codec_context.name.replace("mjpeg", "jpeg")
        with open_container(self._reader.path, "r") as source:
            content = bytes(next(source.demux(streams=cover.index)))
        name = cover.metadata.get("filename", f"cover.{kind}")
        container.add_attachment(name, f"image/{kind}", content)


def _copied(stream: Any, container: OutputContainer) -> Carry:
    copy = container.add_stream_from_template(stream, opaque=True)
    copy_tags(stream, copy)
    clock = _Clock(strictly=stream.type == "audio")

    has_edit_lists = container.format.name != "matroska"

    def carry(packet: Packet) -> list[Packet]:
        is_cut = packet.is_discard and packet.pts * packet.time_base < -_LEAD_IN_SECONDS
        if not packet.size or (is_cut and not has_edit_lists):
            return []
        packet.stream = copy
        return [clock.stamped(packet)]

    return carry


def _as_lossless_sound(stream: Any, container: OutputContainer) -> Carry:
    decoder = stream.codec_context
    layout = {1: "mono", 2: "stereo"}.get(decoder.channels, decoder.layout)
    samples = "s16p" if decoder.format.bits <= 16 else "s32p"
    copy: Any = container.add_stream("alac", decoder.rate)
    copy.codec_context.layout, copy.codec_context.format = layout, samples
    copy_tags(stream, copy)
    clock = _Clock(strictly=True)

    def carry(packet: Packet) -> list[Packet]:
        sounds = [*stream.decode(packet), *[None] * (not packet.size)]
        return [clock.stamped(each) for sound in sounds for each in copy.encode(sound)]

    return carry


def _as_plain_subtitles(stream: Any, container: OutputContainer) -> Carry:
    copy = container.add_mux_stream("subrip")
    copy_tags(stream, copy)

    def carry(packet: Packet) -> list[Packet]:
        content = bytes(packet)
        if not (text := content[2 : 2 + int.from_bytes(content[:2], "big")]):
            return []
        plain: Packet = av.Packet(text)
        plain.stream, plain.time_base = copy, packet.time_base
        plain.pts, plain.dts, plain.duration = packet.pts, packet.dts, packet.duration
        return [plain]

    return carry


class _Clock:
    """Muxers refuse times that go back, as they do where two recordings were joined."""

    def __init__(self, strictly: bool) -> None:
        self._least_step = int(strictly)
        self._last: int | None = None
        self._duration = self._shift = 0

    def stamped(self, packet: Packet) -> Packet:
        stated = packet.pts if packet.dts is None else packet.dts
        due = 0 if self._last is None else self._last + max(self._duration, self._least_step)
        time = due if stated is None else stated + self._shift
        if self._last is not None and time < self._last + self._least_step:
            self._shift += due - time
            time = due
        delay = 0 if packet.pts is None else packet.pts - stated
        packet.dts, packet.pts = time, time + delay
        self._last, self._duration = time, packet.duration or 0
        return packet
