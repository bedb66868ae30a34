"""`QualityScorer`: how good a frame looks, with no reference."""

import os
from typing import cast

from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError, FrameTypeError
from whitener_edge.frames.checks import check_frame
from whitener_edge.frames.value_range import white_of
from whitener_edge.runtime.backends.device_arrays import is_on_gpu
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.runners.scorer import ScoreRunner
from whitener_edge.sdk.loading import checked_bit_depth, load


class QualityScorer:
    """A blind quality score from 0 to 10; both noise and blur lower it. Threads may share one.

    The arguments are those of `Denoiser`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "iqa",
        backend: str = "auto",
        precision: str = "auto",
        *,
        channels: str = "bgr",
        bit_depth: int | None = None,
        threads: int | None = None,
    ) -> None:
        self.bit_depth, self._rgb = checked_bit_depth(bit_depth), channels == "rgb"
        runner, self.info = load(Bundle(model, "scorer"), backend, precision, channels, threads)
        self._runner = cast(ScoreRunner | None, runner)

    def __call__(self, frame: Array, bit_depth: int | None = None) -> float:
        """`frame` is a numpy array, as for `Denoiser`. `bit_depth` is for this frame alone."""
        if self._runner is None:
            raise ArgumentError("this QualityScorer is closed; use it inside its `with` block")
        if is_on_gpu(frame):
            raise FrameTypeError("the frame is on the GPU; QualityScorer takes a numpy array")
        check_frame(frame)
        white = white_of(frame, checked_bit_depth(bit_depth) or self.bit_depth)
        return self._runner.score(
            frame[..., ::-1] if self._rgb and frame.ndim == 3 else frame, white
        )

    def close(self) -> None:
        """Later calls are errors."""
        self._runner = None

    def __enter__(self) -> "QualityScorer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
