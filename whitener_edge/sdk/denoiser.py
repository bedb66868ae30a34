"""`Denoiser`: a frame in, a clean frame out."""

import os
from dataclasses import replace
from typing import Any, cast

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError, FrameError
from whitener_edge.runtime import device_arrays
from whitener_edge.runtime.device_arrays import DeviceArray
from whitener_edge.runtime.frame_runner import FrameRunner
from whitener_edge.runtime.frames import bits_within, check_frame
from whitener_edge.runtime.past import Past
from whitener_edge.sdk.loading import Temporal, load, temporal_bundle, temporal_core


def check_strength(strength: float) -> float:
    if not 0 <= strength <= 1:
        raise ArgumentError(f"strength is {strength}; it must be from 0 to 1")
    return float(strength)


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
        self.channels, self.bit_depth = channels, bit_depth
        merger, core = temporal_bundle(temporal), None
        runner, self.info = load(
            FrameRunner, model, backend, precision, channels, bit_depth, threads
        )
        if merger and (
            core := temporal_core(merger, runner.backend, self.info.precision, temporal is not True)
        ):
            self.info = replace(self.info, temporal=merger.name)
        self._runner = runner.renewed(rgb=channels == "rgb", temporal=core)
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

    The range of deep frames is remembered and only grows, so a dark scene is treated like the
    bright one before it, and a video that starts black is not clipped.
    """

    def __init__(self, denoiser: Denoiser, wait: bool, temporal: bool) -> None:
        self.passed_through = False  # the last frame came back as it was, for want of an engine
        self._denoiser, self._wait = denoiser, wait
        self.bits_seen = 8  # carry it over to go on with a video in a new stream
        self._past = Past() if temporal else None

    def __call__[Frame](self, frame: Frame, out: Frame | None = None) -> Frame:
        denoise = self._on_gpu if device_arrays.is_on_gpu(frame) else self._on_host
        return cast(Frame, denoise(self._denoiser._open_runner(), cast(Any, frame), cast(Any, out)))

    def reset(self) -> None:
        """Forget the earlier frames. A cut needs no such call."""
        self._past = self._past and Past()

    def _on_host(self, runner: FrameRunner, frame: Array, out: Array | None) -> Array:
        check_frame(frame)
        if out is None:
            out = np.empty(frame.shape, frame.dtype)
        elif not (isinstance(out, np.ndarray) and out.flags.writeable and _alike(frame, out)):
            raise FrameError(f"out must be a writable {frame.dtype} array of shape {frame.shape}")
        bits, strength = self._bits(runner, frame), self._denoiser.strength
        self.passed_through = not (
            self._wait or runner.is_ready_for(frame, strength, self._past) or strength == 0
        )
        if strength == 0 or self.passed_through:
            np.copyto(out, frame)
            self.reset()
        else:
            runner.run(frame, out, bits, strength, self._past)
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
        self.passed_through = False
        bits = self._bits(runner, source)
        runner.run_on_gpu(source, target, bits, self._denoiser.strength, self._past)
        return out

    def _bits(self, runner: FrameRunner, frame: Array | DeviceArray) -> int:
        if frame.dtype.itemsize == 1:
            return 8
        needed = bits_within(runner.largest_value(frame), self._denoiser.bit_depth)
        self.bits_seen = max(self.bits_seen, needed)
        # Not the stated depth: at that scale, the noise of a dark frame is too fine for INT8.
        return self.bits_seen


def _alike(one: Array | DeviceArray, other: Array | DeviceArray) -> bool:
    return (one.shape, one.dtype) == (other.shape, other.dtype)
