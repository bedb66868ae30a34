"""Putting frames of any size and type through one core graph on one backend."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from threading import Lock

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
from whitener_edge.runtime.wrapping import FrameFormat, largest_value_graph, wrap

_FORMATS_KEPT = 3  # each holds the working memory for its frame size
_SECONDS_UNTIL_REBUILD = 30  # the memory that a build lacked may have come free


class FrameRunner:
    """Frames and results have passed `check_frame`, and agree in shape and type."""

    def __init__(
        self, core: onnx.ModelProto, rule: SizeRule, backend: Backend, rgb: bool = False
    ) -> None:
        self.backend = backend
        self._core, self._rule, self._rgb = core, rule, rgb
        self._programs: dict[FrameFormat, Future[Program]] = {}  # the last used is last
        self._lock = Lock()
        self._failed_at: float | None = None
        self._builder = ThreadPoolExecutor(1, "whitener-build")
        self._largest_value = lru_cache(_FORMATS_KEPT)(
            lambda shape: backend.load(largest_value_graph(shape))
        )

    def for_channels(self, rgb: bool) -> "FrameRunner":
        """A fresh runner of the same graph."""
        return FrameRunner(self._core, self._rule, self.backend, rgb)

    def run(self, frame: Array, out: Array, bits: int = 8, strength: float = 1) -> None:
        """`bits` sets the value of white in a deep frame."""
        frame, out = np.atleast_3d(frame, out)
        pieces = list(strips.strips(len(frame), frame.shape[1], self._rule))
        if len(pieces) == 1:
            self._run_piece(frame, out, bits, strength)
            return
        if np.may_share_memory(frame, out):
            frame = frame.copy()
        for rows, final in pieces:
            piece = np.empty(frame[rows].shape, frame.dtype)
            self._run_piece(frame[rows], piece, bits, strength)
            out[final] = piece[final.start - rows.start : final.stop - rows.start]

    def run_on_gpu(self, frame: DeviceArray, out: DeviceArray, bits: int, strength: float) -> None:
        if frame.shape[0] * frame.shape[1] > strips.MOST_PIXELS_AT_ONCE:
            raise FrameError(
                f"a frame on the GPU may have {strips.MOST_PIXELS_AT_ONCE:,} pixels, and this "
                f"one is {frame.shape[1]}x{frame.shape[0]}; pass it as a numpy array"
            )
        self._call(self._format(frame, strength), frame, out, bits, strength)

    def largest_value(self, frame: Array | DeviceArray) -> int:
        """Of a deep frame."""
        if not isinstance(frame, DeviceArray):
            return int(frame.max())
        largest = np.zeros((), np.float32)
        self._largest_value(frame.shape)({"frame": frame}, {"largest": largest})
        return int(largest)

    def is_ready_for(self, frame: Array, strength: float) -> bool:
        """Whether `run` would start at once. If not, its engines are built in the background."""
        if not self.backend.loads_slowly:
            return True
        pieces = strips.strips(len(frame), frame.shape[1], self._rule)
        programs = [self._program(self._format(frame[rows], strength)) for rows, _ in pieces]
        return all(program.done() for program in programs)

    def release(self) -> None:
        """Free the working memory."""
        with self._lock:
            for program in self._programs.values():
                program.cancel()
            self._programs.clear()
        self._largest_value.cache_clear()

    def _run_piece(self, frame: Array, out: Array, bits: int, strength: float) -> None:
        frames = self._format(frame, strength)
        swap = self._rgb and frames.channels == 3 and not frames.rgb
        crossing = np.uint8 if not frames.deep else np.uint16 if frames.byte_pairs else np.float32
        pixels: Array = np.ascontiguousarray(frame, crossing)
        if swap:
            pixels = swapped(pixels)
        result = out if out.flags.c_contiguous and out.dtype == crossing else np.empty_like(pixels)
        self._call(frames, pixels, result, bits, strength)
        if swap:
            cv2.cvtColor(result, cv2.COLOR_BGR2RGB, result)
        if result is not out:
            np.copyto(out, result, casting="unsafe")

    def _call(
        self,
        frames: FrameFormat,
        frame: Array | DeviceArray,
        out: Array | DeviceArray,
        bits: int,
        strength: float,
    ) -> None:
        inputs = {"frame": frame}
        if frames.deep:
            inputs["white"] = np.array(2**bits - 1, np.float32)
        if frames.blend:
            inputs["strength"] = np.array(strength, np.float32)
        program = self._program(frames)
        if failure := program.exception():
            self._forget_in_time(frames)
            # A new error each time: raising the stored one would add every frame to its traceback.
            raise BackendError(first_line(failure)) from failure
        program.result()(inputs, {"result": out})

    def _forget_in_time(self, failed: FrameFormat) -> None:
        with self._lock:
            self._failed_at = self._failed_at or time.monotonic()
            if time.monotonic() - self._failed_at >= _SECONDS_UNTIL_REBUILD:
                self._failed_at = None
                self._programs.pop(failed, None)

    def _format(self, frame: Array | DeviceArray, strength: float) -> FrameFormat:
        height, width, channels = (*frame.shape, 1)[:3]
        deep, on_gpu = frame.dtype.itemsize > 1, self.backend.on_gpu
        return FrameFormat(
            height, width, channels, deep,
            # Moving the strength must not cost an engine build.
            blend=strength < 1 or self.backend.loads_slowly,
            # On a CPU, OpenCV swaps the colours, so one graph serves both orders.
            rgb=self._rgb and channels == 3 and on_gpu,
            byte_pairs=deep and on_gpu,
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
                wrap(self._core, self._rule, frames, self.backend.rearranges_bytes)
            )

        if self.backend.loads_slowly:
            return self._builder.submit(load)
        loaded: Future[Program] = Future()
        loaded.set_result(load())
        return loaded
