"""Recording frames as they come, so that a power cut costs only the last seconds."""

import os
import stat
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from threading import Thread
from typing import BinaryIO

import av

from whitener_edge.arrays import Array
from whitener_edge.errors import writing
from whitener_edge.media.video.container import PROVENANCE_TAG
from whitener_edge.media.video.encoding import Encoding
from whitener_edge.media.video.format import Converter, VideoFormat
from whitener_edge.media.video.subtitles import SubtitleTrack
from whitener_edge.staging import is_device_or_pipe, staged

_SECONDS_PER_SYNC = 0.5
# Write fragments of half a second, so that a cut-off file still plays.
_MATROSKA = {"cluster_time_limit": "500"}
_MP4 = {"movflags": "hybrid_fragmented+use_metadata_tags", "frag_duration": "500000"}
# Write each frame at once, without waiting to interleave a subtitle.
_AT_ONCE = {"flush_packets": "1", "max_interleave_delta": "1"}


class LiveVideoWriter:
    """Takes frames of one size, with rising times."""

    def __init__(
        self,
        path: Path,
        video: VideoFormat,
        size: tuple[int, ...],
        tick: Fraction,
        *,
        replace: bool,
        provenance: str,
        sources: Sequence[Path],
    ) -> None:
        """The file gets no more permissions than its `sources`."""
        self._encoding = Encoding.choose(path, video, size, tick, live=True)
        self._converter = Converter(video)
        self._durations: dict[int | None, int] = {}
        self._path, self._synced_at = path, 0.0
        self._sync: Future[None] | None = None
        self._is_named_on_disk = False
        kind = path.suffix.lower()[1:]
        kind, muxing = ("matroska", _MATROSKA) if kind == "mkv" else (kind, _MP4)
        with ExitStack() as stack:
            # A Python file object releases the GIL while it waits for the disk.
            self._file = stack.enter_context(_opened(path, replace, sources))
            self._container = av.open(self._file, "w", kind, container_options=muxing | _AT_ONCE)
            self._container.metadata[PROVENANCE_TAG] = provenance
            self._stream = self._encoding.add_to(self._container)
            self._subtitles = SubtitleTrack(self._container)
            self._subtitles.stream.metadata["title"] = "Frames that were not denoised"
            stack.pop_all()

    def write(
        self, pixels: Array, start: Fraction, duration: Fraction, subtitle: str | None
    ) -> None:
        """`start` and `duration` are in seconds."""
        tick, stored = self._encoding.tick, self._encoding.stored
        if order := stored.field_order:
            encodable = self._converter.to_interlaced_video(pixels, stored, order)
        else:
            encodable = self._converter.to_video(pixels, stored)
        encodable.pts, encodable.time_base = round(start / tick), tick
        self._durations[encodable.pts] = round(duration / tick)
        with writing(self._path):
            if subtitle:  # first, so that no frame is on the disk without its subtitle
                times = (round(start / tick), round(duration / tick))
                self._container.mux(self._subtitles.packet(subtitle.encode(), *times, tick))
            self._encode(encodable)
            self._file.flush()
            if time.monotonic() - self._synced_at >= _SECONDS_PER_SYNC:
                self._start_sync()

    def close(self) -> None:
        with writing(self._path), self._file:
            with self._container:
                self._encode(None)
            self._file.flush()
            if self._sync:
                self._sync.result()
            self._sync_now()  # Python may refuse a new thread while it exits

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            # Encoders drop packet durations. Players skip the last frame if it has none.
            packet.duration = self._durations.pop(packet.pts, 0)
            self._container.mux(packet)

    def _start_sync(self) -> None:
        """Sync to disk on another thread. Wait only if the previous sync has not finished."""
        if self._sync:
            self._sync.result()
        self._sync, self._synced_at = Future(), time.monotonic()
        Thread(target=self._run_sync, args=(self._sync,), daemon=True).start()

    def _run_sync(self, outcome: Future[None]) -> None:
        try:
            self._sync_now()
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    def _sync_now(self) -> None:
        if stat.S_ISREG(os.fstat(self._file.fileno()).st_mode):  # a pipe has no cache
            os.fsync(self._file.fileno())
        if not self._is_named_on_disk:
            self._is_named_on_disk = True
            with suppress(OSError):  # not every system can do this for a folder
                _sync_folder(self._path.parent)


def _opened(path: Path, replace: bool, sources: Sequence[Path]) -> BinaryIO:
    if is_device_or_pipe(path):
        return path.open("wb")
    # Restrict the file before it appears. A user who opened it earlier could keep reading.
    with staged(path, replace, sources) as empty:
        empty.touch()
    return path.open("r+b")


def _sync_folder(folder: Path) -> None:
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
