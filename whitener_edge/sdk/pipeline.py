"""`Pipeline`: live denoising from a source to outputs, as `whitener-edge run` does it."""

import math
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from whitener_edge.arguments import check_flags, checked_count, checked_number
from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError
from whitener_edge.frames.blend import Blend
from whitener_edge.frames.fields import FieldStreams
from whitener_edge.frames.pixel_layouts import PixelLayout
from whitener_edge.runtime.live.addresses import scheme_of, without_secrets
from whitener_edge.runtime.live.gst_launch import files_of
from whitener_edge.runtime.live.stats import Stats
from whitener_edge.sdk.controls import Adjustable
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.sdk.provenance import provenance_of
from whitener_edge.sdk.stream import Stream
from whitener_edge.staging import refuse_same_file

if TYPE_CHECKING:
    from whitener_edge.runtime.live.guard import Process
    from whitener_edge.runtime.live.sinks import Output
    from whitener_edge.runtime.live.sources import Input
    from whitener_edge.runtime.live.sources.base import Captured


class Pipeline(Adjustable):
    """Denoises a live source and sends the frames to outputs. It starts when it is created.

    If denoising cannot keep up, the newest frame is taken and the others are counted as dropped.

    Args:
        source: a camera's number or path, a `Camera`, a video file (played at its own speed), an
            rtsp://, csi://, gst:// or demo:// address, or your own frames: an iterable, a function
            that returns one, or a `Feed`.
        denoiser: stays open afterwards. Your own frames and outputs use its channel order or pixel
            format.
        outputs: video files, rtsp:// and gst:// addresses, V4L2 devices, "window", "page",
            functions that take a frame, and `Sink` objects. Each has its own thread.
        frames: end after this many frames from the source.
        overwrite: allow a recording to replace an existing file.
        loop: play a video file again each time that it ends.
        reconnect: if false, a lost source ends the run with an error.
        deadline_ms: how long denoising may take before the raw frame is sent instead. The default
            is three times the usual time, from 150 to 1000.
        no_signal_ms: how long the source may be silent before NO SIGNAL is sent. The default is
            three times the usual gap between frames, from 500 to 2000.

    Attributes:
        strength, chroma_strength, temporal_strength, region: those of the denoiser, which can be
            set while the pipeline runs. Pipelines that share a denoiser share them too.

    Raises:
        ArgumentError: an argument has a wrong value or type.
        NotFoundError, MediaError: the source or an output cannot be opened.
        ExistsError: a recording would replace a file.
    """

    def __init__(
        self,
        source: "Input",
        denoiser: Denoiser,
        outputs: Sequence["Output"] = (),
        *,
        frames: int | None = None,
        overwrite: bool = False,
        loop: bool = False,
        reconnect: bool = True,
        deadline_ms: float | None = None,
        no_signal_ms: float | None = None,
    ) -> None:
        # These load FFmpeg, which a program that only uses `Denoiser` should not pay for.
        from whitener_edge.runtime.live.loop import LiveLoop, Rules
        from whitener_edge.runtime.live.sinks import open_sink
        from whitener_edge.runtime.live.sinks.recording import Origin
        from whitener_edge.runtime.live.sinks.window import Window
        from whitener_edge.runtime.live.sources import source_for

        def origin() -> Origin:
            files = [each for each in files_among(source) if each.is_file()]
            return Origin(provenance_of(denoiser, live=True).text, self._blend, files)

        frames = checked_count("frames", frames, 1)
        check_flags(overwrite=overwrite, loop=loop, reconnect=reconnect)
        if not isinstance(outputs, Iterable):
            raise ArgumentError("outputs must be a list; put this one in square brackets")
        if isinstance(outputs, str):
            raise ArgumentError(f"outputs must be a list, such as [{without_secrets(outputs)!r}]")
        deadline = _seconds("the deadline", deadline_ms)
        silence = _seconds("the time until NO SIGNAL", no_signal_ms)
        refuse_same_file(*files_among(source, *outputs))
        self._denoiser, layout = denoiser, denoiser._layout
        with ExitStack() as unless_started:
            sinks = []
            for output in outputs:
                sinks.append(open_sink(output, overwrite, layout, origin))
                unless_started.callback(sinks[-1].close)
            opened = source_for(source, layout, denoiser.bit_depth, loop)
            unless_started.callback(opened.close)
            opened.connect(Event())
            rules = Rules(frames, reconnect, deadline, silence)
            self._loop = LiveLoop(
                opened, partial(_new_process, denoiser), lambda: self._blend, sinks, rules
            )
            for sink in sinks:
                sink.attach(self)
            unless_started.pop_all()
        self._window = next((sink for sink in sinks if isinstance(sink, Window)), None)
        self._loop.start()

    @property
    def stats(self) -> Stats:
        """The counts, rates and latencies so far."""
        return self._loop.stats

    @property
    def bypass(self) -> bool:
        """While this is true, frames are sent on without denoising, and are marked as such."""
        return self._loop.bypass

    @bypass.setter
    def bypass(self, bypass: bool) -> None:
        check_flags(bypass=bypass)
        self._loop.bypass = bool(bypass)

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for the pipeline to end. The output "window" is shown only during this call.

        Args:
            timeout: the longest wait in seconds, or None for no limit.

        Returns:
            Whether the pipeline has ended.

        Raises:
            Exception: the error that made the source or an output fail.
        """
        loop = self._loop
        until = time.monotonic() + (math.inf if timeout is None else timeout)

        def is_over() -> bool:
            return loop.is_stopping or time.monotonic() >= until

        if self._window and not is_over() and not self._window.show(is_over):
            self.stop()
        ended = loop.ended.wait(None if timeout is None else until - time.monotonic())
        if ended and loop.errors:
            first, *_ = loop.errors
            loop.errors.clear()
            raise first
        return ended

    def stop(self) -> None:
        """Ask the pipeline to end. Any thread may call this, and so may a signal handler."""
        self._loop.stop()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.wait()

    @property
    def _blend(self) -> Blend:
        return self._denoiser._blend

    def _adjust(self, **controls: Any) -> None:
        self._denoiser._adjust(**controls)


def files_among(*ends: object) -> list[Path]:
    """Return the files that a pipeline's source and outputs name."""
    files: list[Path] = []
    for name in (os.fspath(end) for end in ends if isinstance(end, str | os.PathLike)):
        if scheme_of(name) == "gst":
            files += dict.fromkeys(files_of(name.partition("://")[2]))
        elif name not in ("null", "page") and not scheme_of(name):
            files.append(Path(name))
    return files


def _seconds(what: str, milliseconds: float | None) -> float | None:
    if milliseconds is None:
        return None
    return checked_number(f"{what} in ms", milliseconds, 1, 60_000) / 1000


def _new_process(denoiser: Denoiser) -> "Process":
    @lru_cache(1)  # a source may come back in another layout
    def streams_for(layout: PixelLayout) -> FieldStreams[Stream]:
        return FieldStreams(partial(denoiser._live_stream, layout))

    def process(frame: "Captured") -> Array | None:
        if frame.field_axis is not None and (region := denoiser._blend.region):
            region.check_inside(*frame.pixels.shape[:2])
        fields = streams_for(frame.layout)
        result = fields(frame.pixels, frame.field_axis)
        return None if any(stream.passed_through for stream in fields.streams) else result

    return process
