"""Running a denoiser's core graph on one backend, for frames of any size, type and layout."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import onnx

from whitener_edge.arrays import Array
from whitener_edge.errors import FrameError
from whitener_edge.frames.blend import FULL_BLEND, Blend, Region
from whitener_edge.frames.grey_areas import grey_areas, is_grey_yuv, remove_tint
from whitener_edge.frames.pixel_layouts import BGR, PixelLayout
from whitener_edge.frames.value_range import EIGHT_BITS, Extent, ValueRange
from whitener_edge.runtime.backends.base import Backend, Program
from whitener_edge.runtime.backends.device_arrays import DeviceArray
from whitener_edge.runtime.graphs.frame_format import FrameFormat, controls_of
from whitener_edge.runtime.graphs.pixels.bayer import GAMMA
from whitener_edge.runtime.graphs.temporal.designs import design_of
from whitener_edge.runtime.graphs.wrapping import wrap
from whitener_edge.runtime.manifest import SizeRule
from whitener_edge.runtime.runners import self_check, strips
from whitener_edge.runtime.runners.extent_finder import ExtentFinder, FloatChecker
from whitener_edge.runtime.runners.programs import FORMATS_KEPT, Programs
from whitener_edge.runtime.runners.state import StreamState, StripState


class CallSettings(NamedTuple):
    layout: PixelLayout = BGR
    values: ValueRange = EIGHT_BITS
    has_outliers: bool = False  # some values are outside `values`. They stay unchanged.
    blend: Blend = FULL_BLEND
    state: StreamState | None = None
    window: Region | None = None  # only this part of a numpy frame is denoised, if it is given
    lean: bool = False  # use less memory for large frames, and more time


_PLAIN_CALL = CallSettings()


class DenoiserRunner:
    """Frames must have been checked, and `out` must have the same shape and type.

    Args:
        temporal: the temporal model's core. Without it, a call may have no `StreamState`.
        portable: on a CPU, run the same graph as TensorRT does, with no integer operations around
            the network. It is slower.
    """

    def __init__(
        self,
        core: onnx.ModelProto,
        rule: SizeRule,
        backend: Backend,
        temporal: onnx.ModelProto | None = None,
        portable: bool = False,
    ) -> None:
        self.backend, self._temporal = backend, temporal
        self._core, self._rule = core, rule
        self._design = design_of(temporal) if temporal else None
        rearranges_bytes = backend.rearranges_bytes and (backend.on_gpu or not portable)
        self._for_cpu = rearranges_bytes and not backend.on_gpu

        def load(form: FrameFormat) -> Program:
            return backend.load(wrap(core, rule, form, rearranges_bytes, temporal))

        self._programs = Programs(load, always_in_background=backend.loads_slowly)
        self._extent_finder = lru_cache(FORMATS_KEPT)(partial(ExtentFinder, backend))
        self._float_checker = lru_cache(FORMATS_KEPT)(partial(FloatChecker, backend))

    def with_temporal(self, core: onnx.ModelProto | None, portable: bool) -> "DenoiserRunner":
        """Return a new runner of the same denoiser, whose streams use this temporal core."""
        return DenoiserRunner(self._core, self._rule, self.backend, core, portable)

    def self_check_result(self) -> Array:
        return self_check.stored_part(self.last_result(self_check.picture()))

    def last_result(self, *frames: Array) -> Array:
        """Denoise a clip of 8-bit frames, and return the result for the last one."""
        state, result = StreamState() if self._temporal else None, np.empty_like(frames[0])
        for frame in frames:
            self.run(frame, result, CallSettings(state=state))
        return result

    def run(self, frame: Array, out: Array, call: CallSettings = _PLAIN_CALL) -> None:
        pixels = np.ascontiguousarray(frame, frame.dtype.type)
        is_direct = out.flags.c_contiguous and out.dtype.isnative
        result = out if is_direct else np.empty_like(pixels)
        if call.window:
            piece = call.layout.joined(call.layout.part_of(pixels, *call.window.slices))
            self._run_contiguous(piece, piece, call)
            np.copyto(result, pixels)
            _copy_planes(
                call.layout.part_of(result, *call.window.slices), call.layout.planes_of(piece)
            )
        else:
            self._run_contiguous(pixels, result, call)
        if not is_direct:
            np.copyto(out, result)

    def _run_contiguous(self, pixels: Array, result: Array, call: CallSettings) -> None:
        call = self._begun(pixels, call)
        layout = call.layout
        # These come before the graph runs, since `result` may be the frame itself.
        grey = None if layout.is_yuv else grey_areas(np.atleast_3d(pixels))
        if layout.is_yuv and is_grey_yuv(pixels, layout, call.values.white):
            call = call._replace(blend=call.blend._replace(chroma_strength=0))
        if call.has_outliers and not self.backend.on_gpu:  # on a GPU, the graph handles outliers
            outliers = call.values.outliers_of(pixels)
            kept = pixels.take(outliers)
            by_colour = pixels.reshape(layout.shape_by_colour(pixels.shape))
            self._run_strips(
                call.values.without(outliers, by_colour).reshape(pixels.shape), result, call
            )
            result.put(outliers, kept)
        else:
            self._run_strips(pixels, result, call)
        if grey is not None:
            remove_tint(result, grey)

    def run_on_gpu(self, frame: DeviceArray, out: DeviceArray, call: CallSettings) -> None:
        height, width = call.layout.size_of(frame.shape)
        if height * width > strips.MOST_PIXELS_AT_ONCE:
            raise FrameError(
                f"a frame on the GPU may have {strips.MOST_PIXELS_AT_ONCE:,} pixels, and this "
                f"one is {width}x{height}; pass it as a numpy array"
            )
        self._call(frame, out, self._begun(frame, call))

    def extent_on_gpu(self, frame: DeviceArray, layout: PixelLayout) -> Extent:
        return self._extent_finder(layout.shape_by_colour(frame.shape))(frame)

    def floats_fit_on_gpu(self, frame: DeviceArray) -> bool:
        return self._float_checker(frame.shape)(frame)

    def is_ready_for(self, frame: Array, call: CallSettings) -> bool:
        """Return whether `run` can start at once. If not, load its graphs in the background."""
        if not (self.backend.loads_slowly or call.window):
            return True
        height, width = call.layout.size_of(frame.shape)
        if call.window:
            height, width = call.window.height, call.window.width
        forms = [
            self._format((rows.stop - rows.start, width), frame.dtype.name, call)
            for rows, _ in strips.strips(height, width, self._rule, call.lean)
        ]
        return all([self._programs.is_ready(form) for form in forms])  # noqa: C419 - starts each load

    def release(self) -> None:
        """Free the working memory."""
        self._programs.clear()
        self._extent_finder.cache_clear()
        self._float_checker.cache_clear()

    def _begun(self, frame: Array | DeviceArray, call: CallSettings) -> CallSettings:
        layout = call.layout.fitted_to(frame.shape)
        if call.state:
            kind = (layout.size_of(frame.shape), call.window, layout, frame.dtype.name)
            call.state.expect(kind, call.values, GAMMA if layout.bayer_order else 1)
            return call._replace(layout=layout)
        return call._replace(layout=layout, blend=call.blend._replace(temporal_strength=1))

    def _run_strips(self, frame: Array, out: Array, call: CallSettings) -> None:
        layout = call.layout
        pieces = list(strips.strips(*layout.size_of(frame.shape), self._rule, call.lean))
        if len(pieces) == 1:
            self._call(frame, out, call)
            return
        if np.may_share_memory(frame, out):
            frame = frame.copy()
        for rows, final in pieces:
            piece = layout.joined(layout.part_of(frame, rows))
            self._call(piece, piece, call, rows.start)
            within = slice(final.start - rows.start, final.stop - rows.start)
            _copy_planes(layout.part_of(out, final), layout.part_of(piece, within))

    def _call(
        self,
        frame: Array | DeviceArray,
        out: Array | DeviceArray,
        call: CallSettings,
        first_row: int = 0,
    ) -> None:
        form = self._format(call.layout.size_of(frame.shape), frame.dtype.name, call)
        inputs = {"frame": frame}
        if form.deep:
            inputs["black"] = np.array(call.values.black, np.float32)
            inputs["span"] = np.array(call.values.span, np.float32)
            inputs.update(call.state.rescaling if call.state else {})
        if form.blend:
            inputs["controls"] = controls_of(call.blend, first_row)
        program = self._programs.get(form)
        if not call.state:
            program(inputs, {"result": out})
            return
        strip_states = call.state.strips
        if first_row not in strip_states:
            strip_states[first_row] = StripState(form.temporal_graph, self.backend)
        strip_states[first_row].call(program, inputs, {"result": out})

    def _format(self, size: tuple[int, int], dtype: str, call: CallSettings) -> FrameFormat:
        return FrameFormat(
            *size, call.layout, dtype,
            # Always blend if loading is slow, so that a change of a control needs no new engine.
            blend=not call.blend.is_full or self.backend.loads_slowly,
            byte_pairs=dtype == "uint16" and self.backend.on_gpu,
            temporal=self._design if call.state else None,
            for_cpu=self._for_cpu,
        )  # fmt: skip


def _copy_planes(targets: list[Array], sources: list[Array]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target[...] = source
