"""Receiving video packets over one connection, and decoding the newest frames."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from threading import Event, Thread
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from whitener_edge.errors import MediaError, first_line
from whitener_edge.frames.checks import check_size
from whitener_edge.frames.fields import FieldAxis
from whitener_edge.media.video.container import DECODING
from whitener_edge.media.video.format import Converter, VideoFormat, as_fraction
from whitener_edge.runtime.live.addresses import scrubbed
from whitener_edge.runtime.live.mailbox import Mailbox
from whitener_edge.runtime.live.sources.base import POLL_SECONDS, STALL_SECONDS, Captured

# FFmpeg would otherwise study seconds of the stream before it gives any.
WITHOUT_PROBING = {"probesize": "32", "fpsprobesize": "0"}
_OLD_SECONDS = 0.05
_MOST_SECONDS_TO_A_KEY_FRAME = 20


class _Arrival(NamedTuple):
    packet: Any
    number: int
    time: float


class Receiver(Thread):
    """Packets are read on their own thread.

    If they waited for the decoder, they would pile up in the sender's buffers, and add latency that
    cannot be measured.
    """

    def __init__(
        self, open_container: Callable[[], AbstractContextManager[InputContainer]], backlog: int
    ) -> None:
        super().__init__(name="whitener-receive", daemon=True)
        self.failure: str | None = None  # only the text, since FFmpeg's errors hold the URL
        self._open_container = open_container
        self._arrivals: Mailbox[_Arrival] = Mailbox(backlog)
        self._is_open, self._is_closing = Event(), Event()
        self.start()

    def wait_until_open(self, stopping: Event, seconds: float) -> bool:
        give_up_at = time.monotonic() + seconds
        while not self._is_open.wait(0.01):
            if self._arrivals.is_spent or stopping.is_set():
                return self._is_open.is_set()
            if time.monotonic() > give_up_at:
                self.failure = f"no video in {seconds:.0f} s"
                return False
        return True

    def run(self) -> None:
        try:
            with self._open_container() as container:
                try:
                    self._receive(container)
                except (av.FFmpegError, MediaError) as error:
                    self._note(error)
                self._arrivals.close()
                self._is_closing.wait()  # the decoder belongs to the container
        except Exception as error:
            self._note(error)
        finally:
            self._arrivals.close()

    def frames(
        self, stopping: Event, tagged: Callable[[VideoFormat, int], VideoFormat] | None = None
    ) -> Iterator[Captured]:
        """Ends with the connection. `tagged` adds what the stream does not say, given a height."""
        kind, last = None, None
        for frame, arrival in self._decoded(stopping):
            if len(self._arrivals) and time.monotonic() - arrival.time > _OLD_SECONDS:
                continue
            check_size(frame.height, frame.width)
            tags = (frame.format.name, frame.colorspace, frame.color_range, frame.width)
            if tags != kind:
                aspect = as_fraction(self._stream.codec_context.sample_aspect_ratio)
                kind, video = tags, VideoFormat.of(frame, self._stream)
                video = replace(video, sample_aspect=aspect or video.sample_aspect)
                converter = Converter(tagged(video, frame.height) if tagged else video)
            skipped = 0 if last is None else max(0, arrival.number - last - 1)
            pixels, layout = converter.for_a_model(frame)
            fields: FieldAxis = 0 if frame.interlaced_frame else None
            yield Captured(pixels, arrival.time, video, skipped, fields, layout=layout)
            last = arrival.number

    def close(self) -> None:
        self._is_closing.set()
        self.join(0.2)  # a stalled read ends by its own timeout

    def _receive(self, container: InputContainer) -> None:
        if not container.streams.video or container.streams.video[0].codec_context is None:
            raise MediaError("it holds no video that can be decoded")
        self._stream = container.streams.video[0]
        self._stream.codec_context.options = dict(DECODING)
        self._stream.codec_context.thread_count = 1  # on more, H.264 does not report a hole
        self._is_open.set()
        for number, packet in enumerate(container.demux(self._stream)):
            if self._is_closing.is_set():
                return
            if packet.size:
                self._arrivals.put(_Arrival(packet, number, time.monotonic()))

    def _decoded(self, stopping: Event) -> Iterator[tuple[av.VideoFrame, _Arrival]]:
        """After a gap or damage, skip to the next key frame. Until then, old frames would show."""
        expected: int | None = None
        heard_at = decoded_at = time.monotonic()
        decoder = self._stream.codec_context
        while not (self._arrivals.is_spent or stopping.is_set()):
            if not (arrival := self._arrivals.take(POLL_SECONDS)):
                if time.monotonic() - heard_at > STALL_SECONDS:
                    self.failure = f"no video in {STALL_SECONDS:.0f} s"
                    return
                continue
            heard_at, packet = arrival.time, arrival.packet
            if heard_at - decoded_at > _MOST_SECONDS_TO_A_KEY_FRAME:
                self.failure = f"no sound key frame in {_MOST_SECONDS_TO_A_KEY_FRAME} s"
                return
            if packet.is_corrupt or not (packet.is_keyframe or arrival.number == expected):
                continue
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                continue
            if not any(frame.is_corrupt for frame in frames):
                expected, decoded_at = arrival.number + 1, heard_at
                yield from ((frame, arrival) for frame in frames)

    def _note(self, error: Exception) -> None:
        self.failure = self.failure or scrubbed(first_line(getattr(error, "strerror", 0) or error))
