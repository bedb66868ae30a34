"""Detecting damage in a video file. FFmpeg's demuxers skip damage without an error."""

import zlib

import av
from av.container import InputContainer

from whitener_edge.errors import some_of

# Containers that state their length, so that a file cut short can be told from a short one.
_STATES_ITS_LENGTH = ("mov", "matroska", "avi")
_INDEXES_EVERY_FRAME = ("mov", "avi")
_MOST_MATROSKA_PADDING = 200  # bytes between two blocks
_BITS_REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class DamageWatch:
    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self._container, self._stream = container, stream
        self._kind = container.format.name
        self._lost: list[str] = []
        self._corrupt: list[str] = []
        self._gaps: list[str] = []
        self._ending: str | None = None
        self._packets = self._indexed = 0
        if self._kind.startswith(_INDEXES_EVERY_FRAME):
            self._indexed = len(stream.index_entries)
        self._end_seconds = self._video_end_seconds = 0.0
        self._end_byte: int | None = None
        self._skipped_bytes = self._has_checksums = False

    def see(self, packet: av.Packet) -> None:  # type: ignore[type-arg]
        """Call this for each packet of each stream, in the file's order."""
        if not packet.size:
            return
        if packet.pos is not None and self._kind.startswith("matroska"):
            end = packet.pos if self._end_byte is None else self._end_byte
            self._skipped_bytes |= packet.pos - end > _MOST_MATROSKA_PADDING
            self._end_byte = max(end, packet.pos) + packet.size
        start = _seconds(packet)
        duration = float((packet.duration or 0) * packet.time_base)
        self._end_seconds = max(self._end_seconds, start + duration)
        if packet.stream is self._stream:
            # Skipped bytes alone may be padding, and a gap in time alone may be a variable frame
            # rate.
            if self._skipped_bytes and start - self._video_end_seconds > duration / 2:
                self._gaps.append(f"{self._video_end_seconds:.2f}-{start:.2f} s")
            self._packets += 1
            self._skipped_bytes = False
            self._video_end_seconds = max(self._video_end_seconds, start + duration)

    def fails_checksum(self, packet: av.Packet) -> bool:  # type: ignore[type-arg]
        """Check FFV1's CRC, which its decoder only logs. The CRC over intact slices is zero."""
        if self._stream.codec_context.name != "ffv1" or not packet.size:
            return False
        passes = zlib.crc32(bytes(packet).translate(_BITS_REVERSED), 0xFFFFFFFF) == 0xFFFFFFFF
        self._has_checksums |= passes
        return self._has_checksums and not passes

    def note_lost(self, packet: av.Packet) -> None:  # type: ignore[type-arg]
        self._lost.append(self._name_of(packet))

    def note_corrupt(self, packet: av.Packet) -> None:  # type: ignore[type-arg]
        self._corrupt.append(self._name_of(packet))

    def note_stop(self, cause: str) -> None:
        self._ending = f"reading stopped at {self._end_seconds:.2f} s ({cause})"

    def note_end(self) -> None:
        stated, end = (self._container.duration or 0) / av.time_base, self._end_seconds
        if self._kind == "avi":  # FFmpeg shortens the duration to what the file's size allows
            stated = float(self._stream.frames * (self._stream.time_base or 0))
        slack = 0.1 + 2 * end / max(self._packets, 1)
        if self._kind.startswith(_STATES_ITS_LENGTH) and end + slack < stated:
            self._ending = f"it ends at {end:.2f} s of {stated:.2f} s"
        elif self._packets < self._indexed:
            self._ending = (
                f"{self._indexed - self._packets} of its {self._indexed} frames are missing"
            )

    def summary(self) -> str:
        """Return an empty text if nothing is wrong."""
        lists = {
            "frames that cannot be decoded": self._lost,
            "frames with corrupt data": self._corrupt,
            "no frames at": self._gaps,
        }
        parts = [f"{what}: {some_of(places)}" for what, places in lists.items() if places]
        return "; ".join(filter(None, [*parts, self._ending]))

    def _name_of(self, packet: av.Packet) -> str:  # type: ignore[type-arg]
        seconds = _seconds(packet) if packet.size else self._video_end_seconds
        return f"{self._packets} ({seconds:.2f} s)"


def _seconds(packet: av.Packet) -> float:  # type: ignore[type-arg]
    return float((packet.pts if packet.pts is not None else packet.dts or 0) * packet.time_base)
