"""`Stream`: the frames of one video on their way through a `Denoiser`."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.errors import FrameError, FrameTypeError
from whitener_edge.frames.blend import Blend
from whitener_edge.frames.field_of_view import FieldOfView
from whitener_edge.frames.fields import WHOLE_FRAME, Field
from whitener_edge.frames.pixel_layouts import DEVICE_FORMATS, PixelLayout
from whitener_edge.frames.value_range import (
    FLOAT_LIMITS,
    FLOATS,
    Extent,
    StreamRange,
    ValueRange,
    extent_of,
)
from whitener_edge.runtime.backends import device_arrays
from whitener_edge.runtime.backends.device_arrays import DeviceArray
from whitener_edge.runtime.runners.denoiser import CallSettings, DenoiserRunner
from whitener_edge.runtime.runners.state import StreamState
from whitener_edge.sdk.foreign_arrays import empty_on_gpu_like, host_view_of, in_library_of

if TYPE_CHECKING:
    from whitener_edge.sdk.denoiser import Denoiser

_FLOAT_RULE = "a float32 frame must hold values from 0 to 1"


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
        denoiser: "Denoiser",
        wait: bool = True,
        *,
        temporal: bool = True,
        values: ValueRange | None = None,
        layout: PixelLayout | None = None,
        field: Field = WHOLE_FRAME,
        lean: bool = False,
    ) -> None:
        """Internal.

        Args:
            values: fixes the range of deep frames.
            layout: takes the place of the denoiser's own.
            field: the part of an interlaced frame that this stream is given. The caller then checks
                that the region is inside the whole frame.
            lean: on a CPU, denoise a 4K frame in two strips, to save memory.
        """
        self.passed_through = False
        self._denoiser, self._wait, self._field = denoiser, wait, field
        self._lean = lean
        self._layout = layout or denoiser._layout
        self._state = StreamState() if temporal and denoiser.info.temporal else None
        self._values = StreamRange(denoiser.bit_depth, values)
        self._field_of_view = FieldOfView()

    def __call__[Pixels](self, frame: Pixels, out: Pixels | None = None) -> Pixels:
        """Denoise the next frame. Arguments, result and errors are as for calling a `Denoiser`."""
        denoise = self._on_gpu if device_arrays.is_on_gpu(frame) else self._on_host
        return cast(Pixels, denoise(self._denoiser._open_runner(), frame, out))

    def reset(self) -> None:
        """Forget the earlier frames. This is not needed at a cut."""
        self._state = self._state and StreamState()
        self._values.reset()
        self._field_of_view = FieldOfView()

    def _on_host(self, runner: DenoiserRunner, frame: Any, out: Any) -> Any:
        source = host_view_of(frame)
        call = self._settings_for(runner, source)
        if out is None:
            target = np.empty(source.shape, source.dtype)
        elif not (
            hasattr(out, "__dlpack__")
            and (target := host_view_of(out)).flags.writeable
            and _alike(source, target)
        ):
            raise FrameError(f"out must be a writable {source.dtype} array of shape {source.shape}")
        self.passed_through = call.blend.is_off or not (
            self._wait or runner.is_ready_for(source, call)
        )
        if self.passed_through:
            np.copyto(target, source)
            self.reset()
        else:
            runner.run(source, target, self._in_window(runner, source, call))
        return in_library_of(frame, target) if out is None else out

    def _in_window(self, runner: DenoiserRunner, frame: Array, call: CallSettings) -> CallSettings:
        """Leave out a black surround. A GPU would gain little, and need another engine."""
        if runner.backend.on_gpu or call.blend.region:
            return call
        window = self._field_of_view.window_for(frame, call.layout, call.values)
        windowed = call._replace(window=window)
        return windowed if self._wait or runner.is_ready_for(frame, windowed) else call

    def _on_gpu(self, runner: DenoiserRunner, frame: Any, out: Any) -> Any:
        if not runner.backend.on_gpu:
            raise FrameError(f"the frame is on the GPU, but the denoiser is {self._denoiser.info}")
        source = device_arrays.view_of(frame)
        call = self._settings_for(runner, source)
        out = empty_on_gpu_like(frame) if out is None else out
        if not (
            device_arrays.is_on_gpu(out) and _alike(source, target := device_arrays.view_of(out))
        ):
            raise FrameError(
                f"out must be a {source.dtype} array of shape {source.shape} on the GPU"
            )
        self.passed_through = call.blend.is_off
        runner.run_on_gpu(source, target, call)
        return out

    def _settings_for(self, runner: DenoiserRunner, frame: Array | DeviceArray) -> CallSettings:
        """Check the frame, and read the controls, which another thread may change at any time."""
        types = ("uint8", "uint16", "float32")[: 2 if self._layout.name in DEVICE_FORMATS else 3]
        if frame.dtype.name not in types:
            raise FrameTypeError(
                f"the frame's type is {frame.dtype}; convert it to {' or '.join(types)}"
            )
        layout = self._layout.fitted_to(frame.shape)
        blend = self._blend_for(layout.size_of(frame.shape))
        state = self._state
        # On TensorRT, single frames would need another engine.
        if not (blend.temporal_strength or runner.backend.loads_slowly):
            self._state, state = state and StreamState(), None
        values = self._range_for(runner, frame, layout)
        lean = self._lean and not runner.backend.on_gpu
        return CallSettings(layout, *values, blend, state, lean=lean)

    def _blend_for(self, size: tuple[int, int]) -> Blend:
        blend = self._denoiser._blend
        if blend.region:
            blend = blend._replace(region=(region := blend.region.in_field(self._field)))
            region.check_inside(*size)
        return blend

    def _range_for(
        self, runner: DenoiserRunner, frame: Array | DeviceArray, layout: PixelLayout
    ) -> tuple[ValueRange, bool]:
        """Return the range to denoise in, and whether the frame has values outside it."""
        if frame.dtype.kind == "f":
            if isinstance(frame, np.ndarray):
                _check_floats(frame[..., :3] if layout.has_alpha else frame)
            elif not runner.floats_fit_on_gpu(frame):
                raise FrameError(f"{_FLOAT_RULE}, and no NaN; scale or clip it")
            return FLOATS, False

        def find_extent(frame: Any) -> Extent:
            find = _extent_of_colours if isinstance(frame, np.ndarray) else runner.extent_on_gpu
            extent = find(frame, layout)
            return (
                extent.of_linear_values(self._denoiser.bit_depth) if layout.bayer_order else extent
            )

        if layout.has_fixed_range:
            return self._values.whole_range_for(frame, layout.black_level or 0, find_extent), False
        values, has_outliers = self._values.range_for(frame, find_extent)
        return values, has_outliers or (layout.has_alpha and frame.dtype.itemsize > 1)


def _extent_of_colours(frame: Array, layout: PixelLayout) -> Extent:
    colours = frame[..., :3] if layout.has_alpha else frame
    return extent_of(colours.reshape(layout.shape_by_colour(colours.shape)))


def _check_floats(colours: Array) -> None:
    low, high = colours.min(), colours.max()
    if not FLOAT_LIMITS[0] <= low <= high <= FLOAT_LIMITS[1]:
        raise FrameError(f"{_FLOAT_RULE}, and this has {low:.4g} to {high:.4g}; scale or clip it")


def _alike(one: Array | DeviceArray, other: Array | DeviceArray) -> bool:
    return (one.shape, one.dtype) == (other.shape, other.dtype)
