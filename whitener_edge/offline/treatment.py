"""What `clean` does to a frame, and the settings that decide it."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib import metadata
from typing import NamedTuple

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.offline.enhance import brightened
from whitener_edge.offline.recordings.base import Frame
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.sdk.denoiser import Denoiser


@dataclass(frozen=True)
class Settings:
    model: str
    backend: str
    precision: str
    strength: float
    bit_depth: int | None
    enhance: bool

    def open_denoiser(self) -> Denoiser:
        return Denoiser(
            self.model, self.backend, self.precision, self.strength, bit_depth=self.bit_depth
        )

    @cached_property
    def _bundle(self) -> Bundle:
        return Bundle(self.model)

    def identity(self) -> str:
        """Equal if frames from two runs may share an output."""
        versions = [metadata.version(name) for name in ("whitener-edge", "av")]
        return json.dumps(asdict(self) | {"model": self._bundle.checksum, "versions": versions})

    def provenance(self, denoiser: Denoiser) -> str:
        """In ASCII, which every format holds. It has no path, since that may name a patient."""
        bundle, info = self._bundle, denoiser.info
        text = (
            f"whitener-edge {metadata.version('whitener-edge')}: "
            f"model {bundle.folder.resolve().name} (weights {bundle.checksum[:12]}), "
            f"{info.precision} with {info.backend} on {info.device}, strength {self.strength:g}, "
            f"enhance {'on' if self.enhance else 'off'}"
            + (f", bit depth {self.bit_depth}" if self.bit_depth else "")
        )
        return text.encode("ascii", "replace").decode()


class Treated(NamedTuple):
    frame: Frame
    cleaned: Array
    denoised: Array  # before any brightening, perhaps at a finer scale
    finer: float  # by this factor
    white: int
    noise: float  # the root mean square of what was removed, in levels of 255
    bits_seen: int  # with this, a resumed job goes on exactly


class Treatment:
    """For the frames of one file, in order.

    `study_bits` gives the depth of 16-bit frames that state none, for brightening.
    """

    def __init__(
        self, denoiser: Denoiser, enhance: bool, study_bits: Callable[[], int], bits_seen: int = 8
    ) -> None:
        self._denoiser, self._enhance, self._study_bits = denoiser, enhance, study_bits
        self._stream = denoiser.stream()
        self._stream.bits_seen = bits_seen

    def __call__(self, frame: Frame) -> Treated:
        if frame.unrelated:
            self._stream = self._denoiser.stream()
        given, finer = frame.pixels, 1
        if self._enhance and given.itemsize == 1:
            # Rounded to 8 bits before the gain, dark tissue would show steps.
            finer = (2 ** (self._denoiser.bit_depth or 16) - 1) // 255
            given = np.multiply(given, finer, dtype=np.uint16)
        cleaned = denoised = self._denoised(given, frame.interlaced)
        white = self._white_of(frame)
        if self._enhance:
            cleaned = _enhanced(frame, denoised, white, finer)
        noise = cv2.norm(given, denoised) / given.size**0.5 * 255 / (white * finer)
        return Treated(frame, cleaned, denoised, finer, white, noise, self._stream.bits_seen)

    def _denoised(self, pixels: Array, interlaced: bool) -> Array:
        if not interlaced or len(pixels) == 1:
            return self._stream(pixels)
        # The two fields show different moments, and each would take the other for noise.
        result = np.empty_like(pixels)
        for field in (np.s_[::2], np.s_[1::2]):
            self._stream(pixels[field], result[field])
        return result

    def _white_of(self, frame: Frame) -> int:
        if frame.pixels.itemsize == 1:
            return 255
        bits = (
            self._denoiser.bit_depth or frame.bits or (self._study_bits() if self._enhance else 8)
        )
        return int(2 ** max(bits, self._stream.bits_seen)) - 1


def _enhanced(frame: Frame, denoised: Array, white: int, finer: int) -> Array:
    source = frame.pixels
    if frame.inverted:
        source, denoised = white - source, white * finer - denoised
    result = brightened(denoised, white * finer, white, source.dtype)
    # Denoising alone can lift a value that was nearly white to white.
    np.minimum(result, np.maximum(source, white - 1), out=result)
    return white - result if frame.inverted else result
