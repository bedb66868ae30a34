"""Writing a video file, with the other streams of its source."""

import heapq
import io
import struct
from collections.abc import Iterable, Sequence
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer

from whitener_edge.arrays import Array
from whitener_edge.media.base import StoredFrame
from whitener_edge.media.video.container import PROVENANCE_TAG, open_container
from whitener_edge.media.video.encoding import Encoding
from whitener_edge.media.video.format import Converter
from whitener_edge.media.video.media import VideoMedia
from whitener_edge.media.video.reader import TimedFrame
from whitener_edge.offline.cleaning.writers.base import Packed, StartOverError, Writer
from whitener_edge.offline.cleaning.writers.mp4_tags import add_missing_tags
from whitener_edge.offline.cleaning.writers.other_streams import OtherStreams, copy_tags, is_cover
from whitener_edge.sdk.provenance import Provenance

_TIMING = struct.Struct("<qq?")  # stored before each packet: time, duration, key frame


class VideoWriter(Writer):
    def __init__(self, media: VideoMedia, output: Path, scratch: Path, hevc: bool = False) -> None:
        self.reader = media.reader
        self._output, self._hevc = output, hevc
        self._resizing = scratch / "resizing"  # this file exists if the frames change in size
        self._encoding = self._first_encoding = self._encoding_for(self.reader.size)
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

    def pack(self, frame: StoredFrame, cleaned: Array) -> list[bytes]:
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
    ) -> list[str]:
        reader, encoding = self.reader, self._first_encoding
        with open_container(path, "w", **self._muxing()) as container:
            left_out, tags = self._mux(container, packed(), provenance), dict(container.metadata)
        if self._has_itunes_tags:
            add_missing_tags(path, tags)
        if self._is_transparent and not encoding.stored.has_alpha:
            left_out.append(f"{reader.name}: its transparency is left out; .mkv can hold it")
        return left_out

    def _mux(
        self, container: OutputContainer, packed: Iterable[bytes] | None, provenance: Provenance
    ) -> list[str]:
        """Write the file, or only its header if `packed` is None. Name the streams left out."""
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
        # "bitexact" avoids a random identifier, so the same job gives the same file. Times are not
        # shifted when the sound starts just before zero.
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


def _packet(content: bytes, stream: av.VideoStream, tick: Fraction) -> av.Packet:  # type: ignore[type-arg]
    packet: av.Packet = av.Packet(content[_TIMING.size :])  # type: ignore[type-arg]
    packet.pts, packet.duration, packet.is_keyframe = _TIMING.unpack_from(content)
    packet.stream, packet.dts, packet.time_base = stream, packet.pts, tick
    return packet


def _time_of(packet: av.Packet) -> float:  # type: ignore[type-arg]
    return (packet.dts or packet.pts or 0) * float(packet.time_base)
