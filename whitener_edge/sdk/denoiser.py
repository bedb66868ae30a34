"""`Denoiser` and its streams."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from whitener_edge.arguments import AnyPath, check_flags
from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError, FrameError
from whitener_edge.frames.checks import check_frame, check_shape_and_type
from whitener_edge.frames.value_range import StreamRange, ValueRange
from whitener_edge.resources import Resource
from whitener_edge.runtime.backends import device_arrays
from whitener_edge.runtime.backends.device_arrays import DeviceArray
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.runners.denoiser import DenoiserRunner
from whitener_edge.runtime.runners.state import StreamState
from whitener_edge.sdk.loading import load, temporal_core
from whitener_edge.sdk.options import ModelOptions, Temporal, checked_strength


class Denoiser(Resource):
    """A blind denoiser: it needs no noise level. Threads may share one.

    Args:
        model: a shipped model's name, or a bundle's folder.
        backend: "auto", "tensorrt", "torch" or "onnxruntime".
        precision: "auto", "int8", "fp16" or "fp32".
        strength: from 0 (exactly the input) to 1 (fully denoised). It can be changed later.
        channels: "bgr" or "rgb", the channel order of colour frames.
        bit_depth: how many low bits of a uint16 frame are used, 8 to 16. If it is given, a larger
            value in a frame is an error.
        temporal: whether streams use earlier frames. It may also be a temporal model's folder.
        threads: CPU threads for one call. The default is one per core, up to eight.

    Attributes:
        info: the model, backend, device and precision that are in use.

    Raises:
        ArgumentError: an argument has a wrong value or type.
        NotFoundError: there is no such model.
        BundleError: the bundle is damaged, or is from a later release.
        BackendError: the named backend or precision cannot run here.
    """

    def __init__(
        self,
        model: AnyPath = "fast",
        backend: str = "auto",
        precision: str = "auto",
        strength: float = 1.0,
        *,
        channels: str = "bgr",
        bit_depth: int | None = None,
        temporal: Temporal = True,
        threads: int | None = None,
    ) -> None:
        options = ModelOptions.checked(
            model, backend, precision, strength, channels, bit_depth, temporal, threads
        )
        self.strength, self.channels, self.bit_depth = strength, channels, options.bit_depth
        temporal_bundle, core = options.temporal_bundle(), None
        bundle = Bundle(model, "denoiser")
        runner, self.info = load(bundle, options)
        # An output's provenance names its models by these labels.
        self.model_label = f"{bundle.folder.resolve().name} (weights {bundle.checksum[:12]})"
        self.temporal_label = "off"
        if temporal_bundle and (
            core := temporal_core(
                temporal_bundle, runner.backend, self.info.precision, temporal is not True
            )
        ):
            self.info = replace(self.info, temporal=temporal_bundle.name)
            self.temporal_label = temporal_bundle.checksum[:12]
        self._runner = cast(DenoiserRunner, runner).with_temporal(core)
        self._closed = False

    @property
    def strength(self) -> float:
        """From 0 (exactly the input) to 1 (fully denoised). Any thread may set it."""
        return self._strength

    @strength.setter
    def strength(self, strength: float) -> None:
        self._strength = checked_strength(strength)

    def __call__[Pixels](self, frame: Pixels, out: Pixels | None = None) -> Pixels:
        """Denoise one picture, with no memory of earlier calls.

        Args:
            frame: HxWx3 or HxW, uint8 or uint16, 1 to 8192 pixels per side, with any strides. On a
                GPU backend it may be on the GPU, with packed rows.
            out: an array to write the result to. It may be `frame` itself.

        Returns:
            An array of the same shape and type, on the same device. The caller may keep it.

        Raises:
            FrameError: `frame` or `out` has a wrong shape, type or value.
            BackendError: the backend failed.
            ArgumentError: the denoiser is closed.
        """
        return Stream(self, temporal=False)(frame, out)

    def stream(self, wait: bool = True) -> "Stream":
        """Start a video. Use one stream per video, and call it from one thread at a time.

        Args:
            wait: if false, a numpy frame comes back unchanged while its TensorRT engine is being
                built. The stream's `passed_through` is then true.

        Returns:
            A stream, which is called like the denoiser.
        """
        check_flags(wait=wait)
        return Stream(self, wait)

    def close(self) -> None:
        """Free the working memory, and cancel any engine build. Later calls are errors."""
        self._closed = True
        self._runner.backend.close()
        self._runner.release()

    def _open_runner(self) -> DenoiserRunner:
        if self._closed:
            raise ArgumentError("this Denoiser is closed; use it inside its `with` block")
        return self._runner


class Stream:
    """Denoises the frames of one video, in order. Get one from `Denoiser.stream`.

    Each result uses the earlier frames wherever they show the same thing. A stream never waits for
    a later frame.

    Attributes:
        passed_through: the last frame came back unchanged, because its engine was not ready or the
            strength was 0.
    """

    def __init__(
        self,
        denoiser: Denoiser,
        wait: bool = True,
        *,
        temporal: bool = True,
        values: ValueRange | None = None,
    ) -> None:
        """Internal. `values` fixes the range of deep frames."""
        self.passed_through = False
        self._denoiser, self._wait = denoiser, wait
        self._rgb = denoiser.channels == "rgb"
        self._state = StreamState() if temporal and denoiser.info.temporal else None
        self._values = StreamRange(denoiser.bit_depth, values)

    def __call__[Pixels](self, frame: Pixels, out: Pixels | None = None) -> Pixels:
        """Denoise the next frame. Arguments, result and errors are as for calling a `Denoiser`."""
        denoise = self._on_gpu if device_arrays.is_on_gpu(frame) else self._on_host
        return cast(
            Pixels, denoise(self._denoiser._open_runner(), cast(Any, frame), cast(Any, out))
        )

    def reset(self) -> None:
        """Forget the earlier frames. This is not needed at a cut."""
        self._state = self._state and StreamState()
        self._values.reset()

    def _on_host(self, runner: DenoiserRunner, frame: Array, out: Array | None) -> Array:
        check_frame(frame)
        if out is None:
            out = np.empty(frame.shape, frame.dtype)
        elif not (isinstance(out, np.ndarray) and out.flags.writeable and _alike(frame, out)):
            raise FrameError(f"out must be a writable {frame.dtype} array of shape {frame.shape}")
        (values, has_outliers), strength = self._values.range_for(frame), self._denoiser.strength
        self.passed_through = strength == 0 or not (
            self._wait or runner.is_ready_for(frame, strength, self._state, self._rgb)
        )
        if self.passed_through:
            np.copyto(out, frame)
            self.reset()
        else:
            runner.run(frame, out, values, strength, self._state, has_outliers, self._rgb)
        return out

    def _on_gpu(self, runner: DenoiserRunner, frame: Any, out: Any) -> Any:
        if not runner.backend.on_gpu:
            raise FrameError(f"the frame is on the GPU, but the denoiser is {self._denoiser.info}")
        source = device_arrays.view_of(frame)
        check_shape_and_type(source)
        out = device_arrays.empty_like(frame) if out is None else out
        if not (
            device_arrays.is_on_gpu(out) and _alike(source, target := device_arrays.view_of(out))
        ):
            raise FrameError(
                f"out must be a {source.dtype} array of shape {source.shape} on the GPU"
            )
        values, _ = self._values.range_for(source, runner.extent_on_gpu)
        strength = self._denoiser.strength
        self.passed_through = strength == 0
        runner.run_on_gpu(source, target, values, strength, self._state, self._rgb)
        return out


def _alike(one: Array | DeviceArray, other: Array | DeviceArray) -> bool:
    return (one.shape, one.dtype) == (other.shape, other.dtype)
