"""Running a denoiser's core graph on one backend, for frames of any size and type."""

import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from threading import Lock
from typing import NamedTuple
from weakref import WeakSet

import cv2
import numpy as np
import onnx

from whitener_edge.arrays import Array
from whitener_edge.errors import BackendError, FrameError, first_line
from whitener_edge.frames.checks import swapped
from whitener_edge.frames.grey_areas import grey_areas, remove_tint
from whitener_edge.frames.value_range import EIGHT_BITS, Extent, ValueRange
from whitener_edge.runtime.backends.base import Backend, Program
from whitener_edge.runtime.backends.device_arrays import DeviceArray
from whitener_edge.runtime.graphs.wrapping import FrameFormat, temporal_graph_for, wrap
from whitener_edge.runtime.manifest import SizeRule
from whitener_edge.runtime.runners import self_check, strips
from whitener_edge.runtime.runners.extent_finder import ExtentFinder
from whitener_edge.runtime.runners.state import StreamState, StripState

_FORMATS_KEPT = 4  # each prepared format holds the working memory for its frame size
_SECONDS_UNTIL_REBUILD = 30  # a failed build is tried again, since memory may have been freed


class _CallSettings(NamedTuple):
    values: ValueRange
    strength: float
    state: StreamState | None
    rgb: bool
    top: int = 0  # the strip's first row


class DenoiserRunner:
    """Frames must have passed `check_frame`, and `out` must have the same shape and type."""

    def __init__(
        self,
        core: onnx.ModelProto,
        rule: SizeRule,
        backend: Backend,
        temporal: onnx.ModelProto | None = None,
    ) -> None:
        """A call may be given a `StreamState` only if there is a `temporal` core."""
        self.backend, self._temporal = backend, temporal
        self._core, self._rule = core, rule
        # Ordered from the least to the most recently used.
        self._programs: dict[FrameFormat, Future[Program]] = {}
        self._lock = Lock()
        self._failed_at: float | None = None
        self._builder = ThreadPoolExecutor(1, "whitener-build")
        self._extent_finder = lru_cache(_FORMATS_KEPT)(partial(ExtentFinder, backend))
        _runners.add(self)

    def with_temporal(self, core: onnx.ModelProto | None) -> "DenoiserRunner":
        """Return a new runner of the same denoiser, whose streams use this temporal core."""
        return DenoiserRunner(self._core, self._rule, self.backend, core)

    def self_check_result(self) -> Array:
        return self_check.stored_part(self.last_result(self_check.picture()))

    def last_result(self, *frames: Array) -> Array:
        """Denoise a clip of 8-bit frames, and return the result for the last one."""
        state, result = StreamState() if self._temporal else None, np.empty_like(frames[0])
        for frame in frames:
            self.run(frame, result, state=state)
        return result

    def run(
        self,
        frame: Array,
        out: Array,
        values: ValueRange = EIGHT_BITS,
        strength: float = 1,
        state: StreamState | None = None,
        has_outliers: bool = False,
        rgb: bool = False,
    ) -> None:
        """Denoise `frame` into `out`. Outliers, which are outside `values`, stay unchanged."""
        frame, out = np.atleast_3d(frame, out)
        if state:
            state.expect((frame.shape, frame.dtype), values)
        call = _CallSettings(values, strength, state, rgb)
        grey = grey_areas(frame)  # must come first, since `out` may be the frame itself
        if has_outliers and not self.backend.on_gpu:  # on a GPU, the graph handles outliers
            outliers = values.outliers_of(frame)
            kept = frame.take(outliers)
            self._run_strips(values.without(outliers, frame), out, call)
            out.put(outliers, kept)
        else:
            self._run_strips(frame, out, call)
        if grey is not None:
            remove_tint(out, grey)

    def _run_strips(self, frame: Array, out: Array, call: _CallSettings) -> None:
        pieces = list(strips.strips(len(frame), frame.shape[1], self._rule))
        if len(pieces) == 1:
            self._run_piece(frame, out, call)
            return
        if np.may_share_memory(frame, out):
            frame = frame.copy()
        for rows, final in pieces:
            piece = np.empty(frame[rows].shape, frame.dtype)
            self._run_piece(frame[rows], piece, call._replace(top=rows.start))
            out[final] = piece[final.start - rows.start : final.stop - rows.start]

    def run_on_gpu(
        self,
        frame: DeviceArray,
        out: DeviceArray,
        values: ValueRange,
        strength: float,
        state: StreamState | None,
        rgb: bool,
    ) -> None:
        if frame.shape[0] * frame.shape[1] > strips.MOST_PIXELS_AT_ONCE:
            raise FrameError(
                f"a frame on the GPU may have {strips.MOST_PIXELS_AT_ONCE:,} pixels, and this "
                f"one is {frame.shape[1]}x{frame.shape[0]}; pass it as a numpy array"
            )
        if state:
            state.expect(((*frame.shape, 1)[:3], frame.dtype), values)
        call = _CallSettings(values, strength, state, rgb)
        self._call(self._format(frame, call), frame, out, call)

    def extent_on_gpu(self, frame: DeviceArray) -> Extent:
        return self._extent_finder(frame.shape)(frame)

    def is_ready_for(
        self, frame: Array, strength: float, state: StreamState | None, rgb: bool
    ) -> bool:
        """Return whether `run` can start at once. If not, build its engines in the background."""
        if not self.backend.loads_slowly:
            return True
        pieces = strips.strips(len(frame), frame.shape[1], self._rule)
        call = _CallSettings(EIGHT_BITS, strength, state, rgb)
        programs = [self._program(self._format(frame[rows], call)) for rows, _ in pieces]
        return all(program.done() for program in programs)

    def release(self) -> None:
        """Free the working memory."""
        with self._lock:
            for program in self._programs.values():
                program.cancel()
            self._programs.clear()
        self._extent_finder.cache_clear()

    def _run_piece(self, frame: Array, out: Array, call: _CallSettings) -> None:
        form = self._format(frame, call)
        swap = call.rgb and form.channels == 3 and not form.rgb
        crossing = np.uint16 if form.deep else np.uint8
        pixels: Array = np.ascontiguousarray(frame, crossing)
        if swap:
            pixels = swapped(pixels)
        result = out if out.flags.c_contiguous and out.dtype == crossing else np.empty_like(pixels)
        self._call(form, pixels, result, call)
        if swap:
            cv2.cvtColor(result, cv2.COLOR_BGR2RGB, result)
        if result is not out:
            np.copyto(out, result)

    def _call(
        self,
        form: FrameFormat,
        frame: Array | DeviceArray,
        out: Array | DeviceArray,
        call: _CallSettings,
    ) -> None:
        inputs = {"frame": frame}
        if form.deep:
            inputs["black"] = np.array(call.values.black, np.float32)
            inputs["span"] = np.array(call.values.span, np.float32)
            inputs.update(call.state.rescaling if call.state else {})
        if form.blend:
            inputs["strength"] = np.array(call.strength, np.float32)
        program = self._program(form)
        if failure := program.exception():
            self._forget_in_time(form)
            # A new error each time: raising the stored one would add every frame to its traceback.
            raise BackendError(first_line(failure)) from failure
        if not call.state:
            program.result()(inputs, {"result": out})
            return
        strip_states = call.state.strips
        if call.top not in strip_states:
            strip_states[call.top] = StripState(temporal_graph_for(form), self.backend)
        strip_states[call.top].call(program.result(), inputs, {"result": out})

    def _forget_in_time(self, failed: FrameFormat) -> None:
        with self._lock:
            self._failed_at = self._failed_at or time.monotonic()
            if time.monotonic() - self._failed_at >= _SECONDS_UNTIL_REBUILD:
                self._failed_at = None
                self._programs.pop(failed, None)

    def _format(self, frame: Array | DeviceArray, call: _CallSettings) -> FrameFormat:
        height, width, channels = (*frame.shape, 1)[:3]
        deep, on_gpu = frame.dtype.itemsize > 1, self.backend.on_gpu
        return FrameFormat(
            height, width, channels, deep,
            # Always blend if loading is slow, so that a change of strength needs no new engine.
            blend=call.strength < 1 or self.backend.loads_slowly,
            # On a CPU, OpenCV swaps the colours, so one graph serves both orders.
            rgb=call.rgb and channels == 3 and on_gpu,
            byte_pairs=deep and on_gpu,
            temporal=call.state is not None,
            for_cpu=self.backend.rearranges_bytes and not on_gpu,
        )  # fmt: skip

    def _program(self, form: FrameFormat) -> Future[Program]:
        with self._lock:
            program = self._programs.pop(form, None) or self._start_loading(form)
            self._programs[form] = program
            if len(self._programs) > _FORMATS_KEPT:
                del self._programs[next(iter(self._programs))]
            return program

    def _start_loading(self, form: FrameFormat) -> Future[Program]:
        def load() -> Program:
            return self.backend.load(
                wrap(self._core, self._rule, form, self.backend.rearranges_bytes, self._temporal)
            )

        if self.backend.loads_slowly:
            return self._builder.submit(load)
        loaded: Future[Program] = Future()
        loaded.set_result(load())
        return loaded


def _renew_locks() -> None:
    """Replace the locks after a fork, since a thread that held one does not exist in the child."""
    for runner in _runners:
        runner._lock = Lock()


_runners: WeakSet[DenoiserRunner] = WeakSet()
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_renew_locks)
