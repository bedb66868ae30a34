"""`QualityScorer`: how good a frame looks, with no reference."""

from typing import Any, cast

from whitener_edge.arguments import AnyPath
from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError, FrameTypeError
from whitener_edge.frames.checks import check_frame
from whitener_edge.frames.value_range import StreamRange, check_bit_depth
from whitener_edge.resources import Resource
from whitener_edge.runtime.backends.device_arrays import is_on_gpu
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.runners.scorer import ScorerRunner
from whitener_edge.sdk.loading import load
from whitener_edge.sdk.options import ModelOptions, checked_bit_depth
from whitener_edge.sdk.pickling import restored


class QualityScorer(Resource):
    """Scores a frame's quality from 0 to 10, with no reference. Threads may share one.

    Noise, blur, darkness and overexposure lower the score. It can be pickled, as `Denoiser` can.

    Args:
        model: "iqa", or the folder of a bundle from `train iqa`.
        backend, precision, channels, bit_depth, threads: as for `Denoiser`.

    Raises:
        WhitenerError: for the same causes as `Denoiser`.
    """

    def __init__(
        self,
        model: AnyPath = "iqa",
        backend: str = "auto",
        precision: str = "auto",
        *,
        channels: str = "bgr",
        bit_depth: int | None = None,
        threads: int | None = None,
    ) -> None:
        options = ModelOptions.checked(
            model, backend, precision, channels=channels, bit_depth=bit_depth, threads=threads
        )
        self.bit_depth, self._rgb = options.bit_depth, channels == "rgb"
        bundle = Bundle(model, "scorer")
        chosen, self.info = load(bundle, options)
        self._weights = bundle.checksum
        names = ("model", "backend", "precision", "channels", "bit_depth", "threads")
        located = options.with_absolute_paths()
        self._arguments = {name: getattr(located, name) for name in names}
        self._runner = cast(ScorerRunner | None, chosen.runner)

    def __call__(self, frame: Array, bit_depth: int | None = None) -> float:
        """Score one frame.

        Args:
            frame: a numpy array, as for `Denoiser`.
            bit_depth: the bit depth of this frame, if it differs from the scorer's.

        Returns:
            The score. Higher is better.

        Raises:
            FrameError: the frame has a wrong shape, type or value, or is on the GPU.
            ArgumentError: the scorer is closed.
        """
        runner = self._open_runner()
        if is_on_gpu(frame):
            raise FrameTypeError("the frame is on the GPU; QualityScorer takes a numpy array")
        check_frame(frame)
        bit_depth = checked_bit_depth(bit_depth) or self.bit_depth
        if bit_depth and frame.itemsize > 1:
            check_bit_depth(int(frame.max()), bit_depth)
        white = StreamRange(bit_depth).white_for(frame)
        return runner.score(frame[..., ::-1] if self._rgb and frame.ndim == 3 else frame, white)

    def close(self) -> None:
        """Free the working memory. Later calls are errors."""
        self._runner = None

    def __reduce__(self) -> tuple[Any, ...]:
        self._open_runner()
        return restored, (QualityScorer, self._arguments, self._weights, {})

    def _open_runner(self) -> ScorerRunner:
        if self._runner is None:
            raise ArgumentError("this QualityScorer is closed; use it inside its `with` block")
        return self._runner
