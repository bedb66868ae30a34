"""A video file."""

import heapq
import io
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
from av.container import OutputContainer

from whitener_edge.arrays import Array
from whitener_edge.errors import reading
from whitener_edge.media.video.container import PROVENANCE_TAG, open_container
from whitener_edge.media.video.encoding import Encoding
from whitener_edge.media.video.format import Converter
from whitener_edge.media.video.reader import TimedFrame, VideoReader
from whitener_edge.offline.cleaning.writers.base import Frame, Packed, Recording, StartOverError
from whitener_edge.offline.cleaning.writers.mp4_tags import add_missing_tags
from whitener_edge.offline.cleaning.writers.other_streams import OtherStreams, copy_tags, is_cover
from whitener_edge.sdk.provenance import Provenance

_TIMING = struct.Struct("<qq?")  # before each packet: its time, its duration, and if it is a key


class VideoRecording(Recording):
    def __init__(
        self, path: Path, output: Path, scratch: Path, hevc: bool = False, name: Path | None = None
    ) -> None:
        """`name` stands for `path` in messages."""
        super().__init__()
        self.reader = VideoReader(path, name)
        self._output, self._hevc = output, hevc
        self._resizing = scratch / "resizing"
        try:
            self._encoding = self._first_encoding = self._encoding_for(self.reader.size)
        except BaseException:
            self.close()
            raise
        # GIF and screen recorders declare an alpha that they do not use.
        self._is_transparent = self.reader.format.has_alpha and (
            self.reader.first.to_ndarray(format="rgba")[..., 3].min() < 255
        )
        self.packing = self._encoding.codec
        self._encoder: av.VideoCodecContext | None = None
        self._converter = Converter(self.reader.format)
        self._durations: dict[int | None, int] = {}

    def _encoding_for(self, size: tuple[int, ...]) -> Encoding:
        video, tick, resizing = self.reader.format, self.reader.tick, self._resizing.exists()
        return Encoding.choose(self._output, video, size, tick, resizing=resizing, hevc=self._hevc)

    def frames(self, first: int) -> Iterator[Frame]:
        reader, video = self.reader, self.reader.format
        converter, length = Converter(video), reader.path.stat().st_size
        # Earlier frames are decoded again. Seeking is not exact in every file, and hides damage.
        with reading(reader.name):
            for number, timed in enumerate(reader.timed_frames()):
                if number >= first:
                    yield Frame(
                        number,
                        converter.to_pixels(timed.decoded).copy(),  # `pack` paints over the frame
                        min(1, reader.bytes_read / length),
                        float(timed.time),
                        video.stated_bits,
                        turns=round(reader.rotation / 90),
                        field_axis=0 if reader.is_interlaced(timed.decoded) else None,
                        origin=timed,
                    )

    def excerpts(self, count: int, length: int) -> Iterator[list[Frame]]:
        """A frame's number is its place in its run, since seeking does not tell the true one."""
        reader, converter = self.reader, Converter(self.reader.format)
        with reading(reader.name):
            for run in islice(reader.excerpts(count, length), count):
                yield [
                    Frame(
                        number,
                        converter.to_pixels(decoded).copy(),
                        share=0,
                        field_axis=0 if reader.is_interlaced(decoded) else None,
                    )
                    for number, decoded in enumerate(run)
                ]

    def pack(self, frame: Frame, cleaned: Array) -> list[bytes]:
        packed = []
        if cleaned.shape[:2] != self._encoding.size:
            if self._encoding.codec == "ffv1":
                self._resizing.touch()
                raise StartOverError
            packed, self._encoding = self.flush(), self._encoding_for(cleaned.shape[:2])
        self._encoder = self._encoder or self._encoding.new_encoder()
        timed: TimedFrame = frame.origin
        tick, stored = self._encoding.tick, self._encoding.stored
        picture = self._converter.repainted(timed.decoded, frame.pixels, cleaned, stored)
        picture.pts, picture.time_base = round(timed.time / tick), tick
        picture.pict_type = av.video.frame.PictureType.NONE
        self._durations[picture.pts] = round(timed.duration / tick)
        return packed + self._packed(self._encoder.encode(picture))

    def flush(self) -> list[bytes]:
        encoder, self._encoder = self._encoder, None
        return self._packed(encoder.encode(None)) if encoder else []

    def _packed(self, packets: Iterable[av.Packet]) -> list[bytes]:  # type: ignore[type-arg]
        return [
            _TIMING.pack(each.pts, self._durations.pop(each.pts), each.is_keyframe) + bytes(each)
            for each in packets
        ]

    def rehearse(self, provenance: Provenance) -> None:
        kind = {".mkv": "matroska", ".mov": "mov"}.get(self._output.suffix.lower(), "mp4")
        with av.open(io.BytesIO(), "w", kind, container_options=self._muxing()) as trial:
            self._mux(trial, None, provenance)

    def write(
        self, path: Path, numbers: Sequence[int], packed: Packed, provenance: Provenance
    ) -> None:
        reader, encoding = self.reader, self._first_encoding
        with open_container(path, "w", **self._muxing()) as container:
            left_out, tags = self._mux(container, packed(), provenance), dict(container.metadata)
        if self._has_itunes_tags:
            add_missing_tags(path, tags)
        self.problems += [*self.damage(numbers), *left_out]
        if self._is_transparent and not encoding.stored.has_alpha:
            self.problems.append(f"{reader.name}: its transparency is left out; .mkv can hold it")

    def _mux(
        self, container: OutputContainer, packed: Iterable[bytes] | None, provenance: Provenance
    ) -> list[str]:
        """Gives the streams that are left out. With nothing `packed`, it writes only the header."""
        reader = self.reader
        with closing(OtherStreams(reader, self._muxing())) as others:
            stream = self._first_encoding.add_to(container)
            copy_tags(reader.stream, stream)
            copy_tags(reader.container, container)
            container.metadata[PROVENANCE_TAG] = provenance.after(
                container.metadata.get(PROVENANCE_TAG)
            )
            others.add_to(container)
            container.start_encoding()
            if packed is not None:
                pictures = (_packet(content, stream, reader.tick) for content in packed)
                for packet in heapq.merge(pictures, others.packets(), key=_time_of):
                    container.mux(packet)
        return others.problems

    @property
    def _has_itunes_tags(self) -> bool:
        is_mp4 = self._output.suffix.lower() == ".mp4"
        return is_mp4 and any(map(is_cover, self.reader.container.streams))

    def _muxing(self) -> dict[str, str]:
        # No random identifier, so the same job gives the same file. No shift of all times for the
        # sake of a sound that starts just before zero.
        options = {"fflags": "+bitexact", "avoid_negative_ts": "disabled"}
        if self._output.suffix.lower() == ".mkv":
            return options
        if not self._has_itunes_tags:
            options["movflags"] = "use_metadata_tags"  # or it drops each tag that iTunes lacks
        ticks = self.reader.tick.denominator
        return options | {
            "strict": "unofficial",  # lets MP4 take the low sample rates of dictation
            "movie_timescale": str(90_000 if 90_000 % ticks == 0 else ticks),
        }

    def damage(self, numbers: Sequence[int]) -> list[str]:
        return [damage] if (damage := self.reader.damage) else []

    def close(self) -> None:
        self.reader.close()


def _packet(content: bytes, stream: av.VideoStream, tick: Fraction) -> av.Packet:  # type: ignore[type-arg]
    packet: av.Packet = av.Packet(content[_TIMING.size :])  # type: ignore[type-arg]
    packet.pts, packet.duration, packet.is_keyframe = _TIMING.unpack_from(content)
    packet.stream, packet.dts, packet.time_base = stream, packet.pts, tick
    return packet


def _time_of(packet: av.Packet) -> float:  # type: ignore[type-arg]
    return (packet.dts or packet.pts or 0) * float(packet.time_base)
