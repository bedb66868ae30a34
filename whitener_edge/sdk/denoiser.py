"""`Denoiser`: a frame in, a clean frame out."""

import os
from dataclasses import dataclass
from functools import lru_cache
from typing import cast, get_args

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError, FrameError
from whitener_edge.runtime.backends import Program, open_backend
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.frames import bits_needed, check_frame
from whitener_edge.runtime.manifest import Precision
from whitener_edge.runtime.strips import strips
from whitener_edge.runtime.wrapping import FrameFormat, wrap

_FORMATS_KEPT = 3  # each holds the working memory for its frame size


@dataclass(frozen=True)
class DenoiserInfo:
    """What is really in use, with every `auto` resolved."""

    model: str
    backend: str
    device: str
    precision: str

    def __str__(self) -> str:
        return f"{self.model} ({self.precision}, {self.backend} on {self.device})"


class Denoiser:
    """A blind denoiser: it needs no noise level. Threads may share one.

    Args:
        model: a shipped model's name, or a bundle's folder.
        backend: "auto" or "onnxruntime".
        precision: "auto", "int8" or "fp32".
        strength: from 0 (the input, exactly) to 1 (fully denoised). It can be changed later.
        channels: "bgr" or "rgb", the order of colour frames.
        bit_depth: how many low bits of a uint16 frame are used, 8 to 16. If it is given, a larger
            value in a frame is an error.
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
        threads: int | None = None,
    ) -> None:
        if precision not in ("auto", *get_args(Precision)):
            raise ArgumentError(f"unknown precision {precision!r}; use auto, int8 or fp32")
        if channels not in ("bgr", "rgb"):
            raise ArgumentError(f"channels is {channels!r}; it must be 'bgr' or 'rgb'")
        if bit_depth not in (None, *range(8, 17)):
            raise ArgumentError(f"bit depth is {bit_depth!r}; it must be a whole number, 8 to 16")
        if threads is not None and threads < 1:
            raise ArgumentError(f"threads is {threads}; it must be 1 or more")
        self.strength = strength
        self.bit_depth = bit_depth
        self._rgb = channels == "rgb"

        bundle = Bundle(model)
        engine = open_backend(backend, threads)
        if precision == "auto":
            precision = "int8" if "int8" in bundle.precisions(engine.target) else "fp32"
        core = bundle.core(cast(Precision, precision), engine.target)
        rule = self._rule = bundle.manifest.size_rule

        @lru_cache(_FORMATS_KEPT)
        def program_for(frames: FrameFormat) -> Program:
            return engine.load(wrap(core, rule, frames, engine.target))

        self._program_for = program_for
        self._closed = False
        self.info = DenoiserInfo(bundle.name, engine.name, engine.device, precision)

    @property
    def strength(self) -> float:
        return self._strength

    @strength.setter
    def strength(self, strength: float) -> None:
        if not 0 <= strength <= 1:
            raise ArgumentError(f"strength is {strength}; it must be from 0 to 1")
        self._strength = float(strength)

    def __call__(self, frame: Array, out: Array | None = None) -> Array:
        """Denoise one picture, with no memory of earlier calls.

        `frame` is HxWx3 or HxW, uint8 or uint16, 1 to 8192 pixels a side, with any strides. It is
        not changed. The result has the same shape and type, and is the caller's to keep. It is
        written to `out` if that is given, which may be `frame` itself.
        """
        return self.stream()(frame, out)

    def stream(self) -> "Stream":
        """Start a video. Use one stream per video, and call it from one thread at a time."""
        return Stream(self)

    def close(self) -> None:
        """Free the working memory. Later calls are errors."""
        self._closed = True
        self._program_for.cache_clear()

    def __enter__(self) -> "Denoiser":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _denoise(self, frame: Array, out: Array, bits: int) -> None:
        if self._closed:
            raise ArgumentError("this Denoiser is closed; use it inside its `with` block")
        strength = self._strength
        if strength == 0:
            np.copyto(out, frame)
            return
        frame, out = np.atleast_3d(frame, out)
        height, width, _ = frame.shape
        pieces = list(strips(height, width, self._rule))
        if len(pieces) == 1:
            self._denoise_piece(frame, out, bits, strength)
            return
        if np.may_share_memory(frame, out):
            frame = frame.copy()
        for rows, final in pieces:
            piece = np.empty(frame[rows].shape, frame.dtype)
            self._denoise_piece(frame[rows], piece, bits, strength)
            out[final] = piece[final.start - rows.start : final.stop - rows.start]

    def _denoise_piece(self, frame: Array, out: Array, bits: int, strength: float) -> None:
        height, width, channels = frame.shape
        frames = FrameFormat(height, width, channels, frame.itemsize > 1, blend=strength < 1)
        swap = self._rgb and channels == 3
        pixels: Array = np.ascontiguousarray(frame, np.float32 if frames.deep else np.uint8)
        inputs = {"frame": cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if swap else pixels}
        if frames.deep:
            inputs["white"] = np.array(2**bits - 1, np.float32)
        if frames.blend:
            inputs["strength"] = np.array(strength, np.float32)

        result = out if out.flags.c_contiguous and not frames.deep else np.empty_like(pixels)
        self._program_for(frames)(inputs, {"result": result})
        if swap:
            cv2.cvtColor(result, cv2.COLOR_BGR2RGB, result)
        if result is not out:
            np.copyto(out, result, casting="unsafe")


class Stream:
    """The frames of one video, in order. Call it as you would call the `Denoiser`.

    The range of deep frames is remembered and only grows, so a dark scene is treated like the
    bright one before it, and a video that starts black is not clipped.
    """

    def __init__(self, denoiser: Denoiser) -> None:
        self._denoiser = denoiser
        self._bits_seen = 8

    def __call__(self, frame: Array, out: Array | None = None) -> Array:
        check_frame(frame)
        if out is None:
            out = np.empty(frame.shape, frame.dtype)
        elif not (
            isinstance(out, np.ndarray)
            and out.flags.writeable
            and (out.shape, out.dtype) == (frame.shape, frame.dtype)
        ):
            raise FrameError(f"out must be a writable {frame.dtype} array of shape {frame.shape}")
        self._denoiser._denoise(frame, out, self._bits(frame) if frame.itemsize > 1 else 8)
        return out

    def _bits(self, frame: Array) -> int:
        stated, needed = self._denoiser.bit_depth, bits_needed(frame)
        if stated is not None and needed > stated:
            raise FrameError(
                f"the frame holds the value {frame.max()}, which does not fit the stated bit depth "
                f"of {stated}; state {needed} or more, or none"
            )
        self._bits_seen = max(self._bits_seen, needed)
        # Not the stated depth: at that scale, the noise of a dark frame is too fine for INT8.
        return self._bits_seen
