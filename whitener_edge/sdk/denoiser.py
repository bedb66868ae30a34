"""`Denoiser`: a frame in, a clean frame out."""

import os
from dataclasses import replace
from typing import Any, cast

import numpy as np

from whitener_edge.arguments import check_flags, checked_number
from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError, FrameError
from whitener_edge.frames.checks import check_frame
from whitener_edge.frames.value_range import EIGHT_BITS, StreamRange, ValueRange, check_bit_depth
from whitener_edge.runtime.backends import device_arrays
from whitener_edge.runtime.backends.device_arrays import DeviceArray
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.runners.denoiser import FrameRunner
from whitener_edge.runtime.runners.state import Past
from whitener_edge.sdk.loading import (
    Temporal,
    checked_bit_depth,
    load,
    temporal_bundle,
    temporal_core,
)


def check_strength(strength: float) -> float:
    return checked_number("strength", strength, 0, 1)


class Denoiser:
    """A blind denoiser: it needs no noise level. Threads may share one.

    Args:
        model: a shipped model's name, or a bundle's folder.
        backend: "auto", "tensorrt", "torch" or "onnxruntime".
        precision: "auto", "int8", "fp16" or "fp32".
        strength: from 0 (the input, exactly) to 1 (fully denoised). It can be changed later.
        channels: "bgr" or "rgb", the order of colour frames.
        bit_depth: how many low bits of a uint16 frame are used, 8 to 16. If it is given, a larger
            value in a frame is an error.
        temporal: whether streams use earlier frames. It may also name a temporal model's bundle.
        threads: CPU threads for one call. The default is one per core, up to eight.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "fast",
        backend: str = "auto",
        precision: str = "auto",
        strength: float = 1.0,
        *,
        channels: str = "bgr",
        bit_depth: int | None = None,
        temporal: Temporal = True,
        threads: int | None = None,
    ) -> None:
        self.strength = strength
        self.channels, self.bit_depth = channels, checked_bit_depth(bit_depth)
        merger, core, bundle = temporal_bundle(temporal), None, Bundle(model, "denoiser")
        runner, self.info = load(bundle, backend, precision, channels, threads)
        # For the provenance of outputs.
        self.model_label = f"{bundle.folder.resolve().name} (weights {bundle.checksum[:12]})"
        self.temporal_label = "off"
        if merger and (
            core := temporal_core(merger, runner.backend, self.info.precision, temporal is not True)
        ):
            self.info = replace(self.info, temporal=merger.name)
            self.temporal_label = merger.checksum[:12]
        self._runner = cast(FrameRunner, runner).renewed(rgb=channels == "rgb", temporal=core)
        self._closed = False

    @property
    def strength(self) -> float:
        return self._strength

    @strength.setter
    def strength(self, strength: float) -> None:
        self._strength = check_strength(strength)

    def __call__[Frame](self, frame: Frame, out: Frame | None = None) -> Frame:
        """Denoise one picture, with no memory of earlier calls.

        `frame` is HxWx3 or HxW, uint8 or uint16, 1 to 8192 pixels a side, with any strides. It is
        not changed. The result has the same shape and type, and is the caller's to keep. It is
        written to `out` if that is given, which may be `frame` itself.

        On a GPU backend, `frame` may be on the GPU, with packed rows. The result then is too.
        """
        return Stream(self, wait=True, temporal=False)(frame, out)

    def stream(self, wait: bool = True) -> "Stream":
        """Start a video. Use one stream per video, and call it from one thread at a time.

        With `wait=False`, a numpy frame that needs a new TensorRT engine comes back unchanged while
        that is built, and the stream's `passed_through` says so.
        """
        check_flags(wait=wait)
        return Stream(self, wait, temporal=self.info.temporal is not None)

    def close(self) -> None:
        """Free the working memory, and give up any engine build. Later calls are errors."""
        self._closed = True
        self._runner.backend.close()
        self._runner.release()

    def __enter__(self) -> "Denoiser":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_runner(self) -> FrameRunner:
        if self._closed:
            raise ArgumentError("this Denoiser is closed; use it inside its `with` block")
        return self._runner


class Stream:
    """The frames of one video, in order. Call it as you would call the `Denoiser`.

    Each result draws on the frames before it, wherever they show the same thing. It never waits
    for a later one.

    The range of deep frames is followed from frame to frame, unless it is fixed by `values`.
    """

    def __init__(
        self, denoiser: Denoiser, wait: bool, temporal: bool, values: ValueRange | None = None
    ) -> None:
        # The last frame came back as it was: its engine was not ready, or the strength was 0.
        self.passed_through = False
        self._denoiser, self._wait, self._fixed_values = denoiser, wait, values
        self._past, self._values = Past() if temporal else None, StreamRange()

    def __call__[Frame](self, frame: Frame, out: Frame | None = None) -> Frame:
        denoise = self._on_gpu if device_arrays.is_on_gpu(frame) else self._on_host
        return cast(Frame, denoise(self._denoiser._open_runner(), cast(Any, frame), cast(Any, out)))

    def reset(self) -> None:
        """Forget the earlier frames. A cut needs no such call."""
        self._past, self._values = self._past and Past(), StreamRange()

    def _on_host(self, runner: FrameRunner, frame: Array, out: Array | None) -> Array:
        check_frame(frame)
        if out is None:
            out = np.empty(frame.shape, frame.dtype)
        elif not (isinstance(out, np.ndarray) and out.flags.writeable and _alike(frame, out)):
            raise FrameError(f"out must be a writable {frame.dtype} array of shape {frame.shape}")
        (values, has_outliers), strength = self._range_of(runner, frame), self._denoiser.strength
        self.passed_through = strength == 0 or not (
            self._wait or runner.is_ready_for(frame, strength, self._past)
        )
        if self.passed_through:
            np.copyto(out, frame)
            self.reset()
        else:
            runner.run(frame, out, values, strength, self._past, has_outliers)
        return out

    def _on_gpu(self, runner: FrameRunner, frame: Any, out: Any) -> Any:
        if not runner.backend.on_gpu:
            raise FrameError(f"the frame is on the GPU, but this is {self._denoiser.info}")
        source = device_arrays.view_of(frame)
        check_frame(source)
        out = device_arrays.empty_like(frame) if out is None else out
        if not (
            device_arrays.is_on_gpu(out) and _alike(source, target := device_arrays.view_of(out))
        ):
            raise FrameError(
                f"out must be a {source.dtype} array of shape {source.shape} on the GPU"
            )
        (values, _), strength = self._range_of(runner, source), self._denoiser.strength
        self.passed_through = strength == 0
        runner.run_on_gpu(source, target, values, strength, self._past)
        return out

    def _range_of(self, runner: FrameRunner, frame: Array | DeviceArray) -> tuple[ValueRange, bool]:
        """Also whether the frame has values outside that range."""
        if frame.dtype.itemsize == 1 or self._fixed_values:
            return self._fixed_values or EIGHT_BITS, False
        extent = runner.extent_of(frame)
        check_bit_depth(extent.largest, self._denoiser.bit_depth)
        # Not the stated depth: at that scale, the noise of a dark frame is too fine for INT8.
        values = self._values.range_for(extent)
        return values, extent.smallest < values.black or extent.largest > values.white


def _alike(one: Array | DeviceArray, other: Array | DeviceArray) -> bool:
    return (one.shape, one.dtype) == (other.shape, other.dtype)
