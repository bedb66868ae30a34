"""Copying everything but the picture from a video file: sound, subtitles, chapters and more."""

import io
import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Disposition, Stream

from whitener_edge.media.video.container import open_container
from whitener_edge.media.video.format import as_fraction
from whitener_edge.media.video.reader import VideoReader
from whitener_edge.media.video.subtitles import PLAIN_CODECS, SubtitleTrack, text_of

Packet = Any
Carry = Callable[[Packet], list[Packet]]  # the last packet that it gets is empty
Way = Callable[[Any, OutputContainer], Carry]  # adds a stream like the given one

_LONGEST_CODEC_DELAY = 4096  # samples. If more are skipped at the start, they were trimmed off.
_PACKETS_TRIED = 3
_ALAC_LAYOUTS = dict(
    enumerate(("mono", "stereo", "3.0", "4.0", "5.0", "5.1", "6.1(back)", "7.1(wide)"), 1)
)
# These streams only describe the old container: a DVD's menus, and a broadcast's programme guide.
_OF_THE_CONTAINER = ("dvd_nav_packet", "epg")
# These describe the old encoding.
_STALE = re.compile(
    r"encoder|duration|bps|number_of_.*|_statistics_.*|.*_brands?|minor_version|vendor_id"
)


def copy_tags(source: Any, target: Any) -> None:
    """Copy the tags of a stream or a container, except those about the old encoding."""
    target.metadata.update(
        {key: text for key, text in source.metadata.items() if not _STALE.fullmatch(key.lower())}
    )
    if isinstance(source, Stream):
        target.disposition = source.disposition


def is_cover(stream: Stream) -> bool:
    return bool(stream.disposition & Disposition.attached_pic)


class OtherStreams:
    def __init__(self, reader: VideoReader, muxing: dict[str, str]) -> None:
        self.problems: list[str] = []
        self._reader, self._muxing = reader, muxing
        self._source: InputContainer = open_container(reader.path, "r")
        self._carriers: dict[int, Carry] = {}

    def add_to(self, container: OutputContainer) -> None:
        chapters = self._source.chapters()
        for chapter in chapters:
            late = round(self._reader.start / (as_fraction(chapter["time_base"]) or 1))
            chapter["start"], chapter["end"] = (
                max(0, chapter[end] - late) for end in ("start", "end")
            )
        container.set_chapters(chapters)
        for stream in self._source.streams:
            # The muxer makes a timecode and a list of chapters anew.
            is_remade = stream.type == "data" and (
                "timecode" in stream.metadata or (chapters and stream.name == "bin_data")
            )
            is_obsolete = stream.type == "data" and stream.name in _OF_THE_CONTAINER
            if stream.index == self._reader.stream.index or is_remade or is_obsolete:
                continue
            if is_cover(stream) and container.format.name == "matroska":
                self._attach(stream, container)
            elif way := self._way_for(stream, container):
                self._carriers[stream.index] = way(stream, container)

    def packets(self) -> Iterator[Packet]:
        if not self._carriers:
            return
        with suppress(av.FFmpegError):  # the video's reader has already reported this damage
            for packet in self._source.demux(streams=list(self._carriers)):
                late = round(self._reader.start / (as_fraction(packet.time_base) or 1))
                packet.pts, packet.dts = (
                    None if time is None else time - late for time in (packet.pts, packet.dts)
                )
                yield from self._carriers[packet.stream_index](packet)

    def close(self) -> None:
        self._source.close()

    def _way_for(self, stream: Stream, container: OutputContainer) -> Way | None:
        ways: list[Way] = [_copied]
        if stream.codec_context and stream.type == "audio":
            ways.append(_as_lossless_sound)
            is_trimmed = stream.codec_context.initial_padding > _LONGEST_CODEC_DELAY
            if is_trimmed and container.format.name == "matroska":  # which has no edit lists
                ways.reverse()
        elif stream.codec_context and stream.codec_context.name in PLAIN_CODECS:
            ways.append(_as_plain_subtitles)
        if is_cover(stream) and container.format.name != "mp4":
            ways = []  # the muxer would silently drop the cover
        for way in ways:
            with suppress(ValueError, av.FFmpegError):
                self._try(way, stream.index, container)
                return way
        self.problems.append(
            f"{self._reader.name}: {stream.type} stream {stream.index} is left out, since "
            f"{container.format.name} cannot hold it"
        )
        return None

    def _try(self, way: Way, index: int, like: OutputContainer) -> None:
        """Write a small trial file, since MP4 rejects some sound formats only when it closes."""
        with (
            open_container(self._reader.path, "r") as source,
            av.open(io.BytesIO(), "w", like.format.name, container_options=self._muxing) as trial,
        ):
            stream = source.streams[index]
            carry = way(stream, trial)
            trial.start_encoding()
            # The first packet of any other stream may lie far into the file.
            if stream.type == "audio" or is_cover(stream):
                for packet in itertools.islice(
                    source.demux(stream), 1 if is_cover(stream) else _PACKETS_TRIED
                ):
                    with suppress(av.InvalidDataError):  # damage says nothing about the format
                        trial.mux(carry(packet))

    def _attach(self, cover: Any, container: OutputContainer) -> None:
        kind = cover.codec_context.name.replace("mjpeg", "jpeg")
        with open_container(self._reader.path, "r") as source:
            content = bytes(next(source.demux(streams=cover.index)))
        name = cover.metadata.get("filename", f"cover.{kind}")
        container.add_attachment(name, f"image/{kind}", content)


def _copied(stream: Any, container: OutputContainer) -> Carry:
    copy = container.add_stream_from_template(stream, opaque=True)
    copy_tags(stream, copy)
    is_sound = stream.type == "audio"
    clock, has_edit_lists = _Clock(strictly=is_sound), container.format.name != "matroska"

    def carry(packet: Packet) -> list[Packet]:
        # A decoder needs the sound just before the start.
        is_trimmed_off = packet.is_discard and not (is_sound and packet.pts < 0)
        if not packet.size or (is_trimmed_off and not has_edit_lists):
            return []
        packet.stream = copy
        return [clock.stamped(packet)]

    return carry


def _as_lossless_sound(stream: Any, container: OutputContainer) -> Carry:
    decoder = stream.codec_context
    is_named = decoder.channels > 2 and not decoder.layout.name.endswith("channels")
    layout = decoder.layout if is_named else _ALAC_LAYOUTS.get(decoder.channels, decoder.layout)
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
    track = SubtitleTrack(container)
    copy_tags(stream, track.stream)

    def carry(packet: Packet) -> list[Packet]:
        text = text_of(packet)
        return [track.packet(text, packet.pts, packet.duration, packet.time_base)] if text else []

    return carry


class _Clock:
    """Keeps timestamps rising. Muxers reject a step back, as where two recordings were joined."""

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
