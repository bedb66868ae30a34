"""`Pipeline`: live denoising from a source to outputs, as `whitener-edge run` does it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError
from whitener_edge.runtime.live.stats import Stats
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.staging import refuse_same_file

if TYPE_CHECKING:
    from whitener_edge.runtime.live.sinks import Output


class Pipeline:
    """Starts when it is made. The newest frame always wins; the others are counted as dropped.

    Args:
        source: a camera's number or device path, a video file (played at its own pace), or
            "demo://".
        denoiser: stays open afterwards. Its `strength` can be changed while the pipeline runs.
        outputs: video files to record to, and functions that are called with each frame, each on
            its own thread.
        frames: end after this many frames from the source.
        overwrite: allow a recording to replace an existing file.
    """

    def __init__(
        self,
        source: int | str | os.PathLike[str],
        denoiser: Denoiser,
        outputs: Sequence["Output"] = (),
        *,
        frames: int | None = None,
        overwrite: bool = False,
    ) -> None:
        # These load FFmpeg, which a program that only uses `Denoiser` should not pay for.
        from whitener_edge.runtime.live.loop import LiveLoop
        from whitener_edge.runtime.live.sinks import open_sink
        from whitener_edge.runtime.live.sources import open_source

        if frames is not None and frames < 1:
            raise ArgumentError(f"frames is {frames}; it must be 1 or more")
        if isinstance(outputs, str):
            raise ArgumentError(f"outputs must be a list, such as [{outputs!r}]")
        named = (each for each in (source, *outputs) if each != "null")
        refuse_same_file(*(Path(each) for each in named if isinstance(each, str | os.PathLike)))
        sinks = [open_sink(output, overwrite) for output in outputs]
        stream = denoiser.stream(wait=False)

        def process(frame: Array) -> Array | None:
            result = stream(frame)
            return None if stream.passed_through else result

        self._loop = LiveLoop(open_source(source), process, sinks, frames)

    @property
    def stats(self) -> Stats:
        return self._loop.stats

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for the end, and return whether it came. Raises what failed, if anything did."""
        ended = self._loop.ended.wait(timeout)
        if ended and self._loop.errors:
            first, *_ = self._loop.errors
            self._loop.errors.clear()
            raise first
        return ended

    def stop(self) -> None:
        """Ask the pipeline to end. Any thread may call this, an output's own included."""
        self._loop.stop()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.wait()
