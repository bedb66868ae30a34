"""Putting frames of any size and type through one core graph on one backend."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from threading import Lock
from typing import NamedTuple

import cv2
import numpy as np
import onnx

from whitener_edge.arrays import Array
from whitener_edge.errors import BackendError, FrameError, first_line
from whitener_edge.runtime import strips
from whitener_edge.runtime.backends.base import Backend, Program
from whitener_edge.runtime.device_arrays import DeviceArray
from whitener_edge.runtime.frames import swapped
from whitener_edge.runtime.manifest import SizeRule
from whitener_edge.runtime.past import Past, State
from whitener_edge.runtime.wrapping import FrameFormat, largest_value_graph, merge_of, wrap

_FORMATS_KEPT = 4  # each holds the working memory for its frame size
_SECONDS_UNTIL_REBUILD = 30  # the memory that a build lacked may have come free


class _Call(NamedTuple):
    bits: int
    strength: float
    past: Past | None
    top: int = 0  # the strip's first row


class FrameRunner:
    """Frames and results have passed `check_frame`, and agree in shape and type."""

    def __init__(
        self,
        core: onnx.ModelProto,
        rule: SizeRule,
        backend: Backend,
        rgb: bool = False,
        temporal: onnx.ModelProto | None = None,
    ) -> None:
        """Without a `temporal` core, no call may be given a `Past`."""
        self.backend, self.temporal = backend, temporal
        self._core, self._rule, self._rgb = core, rule, rgb
        self._programs: dict[FrameFormat, Future[Program]] = {}  # the last used is last
        self._lock = Lock()
        self._failed_at: float | None = None
        self._builder = ThreadPoolExecutor(1, "whitener-build")
        self._largest_value = lru_cache(_FORMATS_KEPT)(
            lambda shape: backend.load(largest_value_graph(shape))
        )

    def renewed(self, rgb: bool, temporal: onnx.ModelProto | None) -> "FrameRunner":
        """A fresh runner of the same core."""
        return FrameRunner(self._core, self._rule, self.backend, rgb, temporal)

    def run(
        self, frame: Array, out: Array, bits: int = 8, strength: float = 1, past: Past | None = None
    ) -> None:
        """`bits` sets the value of white in a deep frame."""
        frame, out = np.atleast_3d(frame, out)
        if past:
            past.expect((frame.shape, frame.dtype, bits))
        pieces = list(strips.strips(len(frame), frame.shape[1], self._rule))
        if len(pieces) == 1:
            self._run_piece(frame, out, _Call(bits, strength, past))
            return
        if np.may_share_memory(frame, out):
            frame = frame.copy()
        for rows, final in pieces:
            piece = np.empty(frame[rows].shape, frame.dtype)
            self._run_piece(frame[rows], piece, _Call(bits, strength, past, rows.start))
            out[final] = piece[final.start - rows.start : final.stop - rows.start]

    def run_on_gpu(
        self, frame: DeviceArray, out: DeviceArray, bits: int, strength: float, past: Past | None
    ) -> None:
        if frame.shape[0] * frame.shape[1] > strips.MOST_PIXELS_AT_ONCE:
            raise FrameError(
                f"a frame on the GPU may have {strips.MOST_PIXELS_AT_ONCE:,} pixels, and this "
                f"one is {frame.shape[1]}x{frame.shape[0]}; pass it as a numpy array"
            )
        if past:
            past.expect(((*frame.shape, 1)[:3], frame.dtype, bits))
        call = _Call(bits, strength, past)
        self._call(self._format(frame, call), frame, out, call)

    def largest_value(self, frame: Array | DeviceArray) -> int:
        """Of a deep frame."""
        if not isinstance(frame, DeviceArray):
            return int(frame.max())
        largest = np.zeros((), np.float32)
        self._largest_value(frame.shape)({"frame": frame}, {"largest": largest})
        return int(largest)

    def is_ready_for(self, frame: Array, strength: float, past: Past | None) -> bool:
        """Whether `run` would start at once. If not, its engines are built in the background."""
        if not self.backend.loads_slowly:
            return True
        pieces = strips.strips(len(frame), frame.shape[1], self._rule)
        call = _Call(8, strength, past)
        programs = [self._program(self._format(frame[rows], call)) for rows, _ in pieces]
        return all(program.done() for program in programs)

    def release(self) -> None:
        """Free the working memory."""
        with self._lock:
            for program in self._programs.values():
                program.cancel()
            self._programs.clear()
        self._largest_value.cache_clear()

    def _run_piece(self, frame: Array, out: Array, call: _Call) -> None:
        frames = self._format(frame, call)
        swap = self._rgb and frames.channels == 3 and not frames.rgb
        crossing = np.uint8 if not frames.deep else np.uint16 if frames.byte_pairs else np.float32
        pixels: Array = np.ascontiguousarray(frame, crossing)
        if swap:
            pixels = swapped(pixels)
        result = out if out.flags.c_contiguous and out.dtype == crossing else np.empty_like(pixels)
        self._call(frames, pixels, result, call)
        if swap:
            cv2.cvtColor(result, cv2.COLOR_BGR2RGB, result)
        if result is not out:
            np.copyto(out, result, casting="unsafe")

    def _call(
        self,
        frames: FrameFormat,
        frame: Array | DeviceArray,
        out: Array | DeviceArray,
        call: _Call,
    ) -> None:
        inputs = {"frame": frame}
        if frames.deep:
            inputs["white"] = np.array(2**call.bits - 1, np.float32)
        if frames.blend:
            inputs["strength"] = np.array(call.strength, np.float32)
        program = self._program(frames)
        if failure := program.exception():
            self._forget_in_time(frames)
            # A new error each time: raising the stored one would add every frame to its traceback.
            raise BackendError(first_line(failure)) from failure
        if not call.past:
            program.result()(inputs, {"result": out})
            return
        states = call.past.states
        if call.top not in states:
            states[call.top] = State(merge_of(frames), self.backend)
        states[call.top].call(program.result(), inputs, {"result": out})

    def _forget_in_time(self, failed: FrameFormat) -> None:
        with self._lock:
            self._failed_at = self._failed_at or time.monotonic()
            if time.monotonic() - self._failed_at >= _SECONDS_UNTIL_REBUILD:
                self._failed_at = None
                self._programs.pop(failed, None)

    def _format(self, frame: Array | DeviceArray, call: _Call) -> FrameFormat:
        height, width, channels = (*frame.shape, 1)[:3]
        deep, on_gpu = frame.dtype.itemsize > 1, self.backend.on_gpu
        return FrameFormat(
            height, width, channels, deep,
            # Moving the strength must not cost an engine build.
            blend=call.strength < 1 or self.backend.loads_slowly,
            # On a CPU, OpenCV swaps the colours, so one graph serves both orders.
            rgb=self._rgb and channels == 3 and on_gpu,
            byte_pairs=deep and on_gpu,
            temporal=call.past is not None,
            for_cpu=self.backend.rearranges_bytes and not on_gpu,
        )  # fmt: skip

    def _program(self, frames: FrameFormat) -> Future[Program]:
        with self._lock:
            program = self._programs.pop(frames, None) or self._start_loading(frames)
            self._programs[frames] = program
            if len(self._programs) > _FORMATS_KEPT:
                del self._programs[next(iter(self._programs))]
            return program

    def _start_loading(self, frames: FrameFormat) -> Future[Program]:
        def load() -> Program:
            return self.backend.load(
                wrap(self._core, self._rule, frames, self.backend.rearranges_bytes, self.temporal)
            )

        if self.backend.loads_slowly:
            return self._builder.submit(load)
        loaded: Future[Program] = Future()
        loaded.set_result(load())
        return loaded
