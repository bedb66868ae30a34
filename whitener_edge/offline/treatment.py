"""What `clean` does to a frame, and the settings that decide it."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib import metadata
from itertools import product
from threading import Event
from typing import NamedTuple

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.offline.dip.choice import Choice
from whitener_edge.offline.dip.prior import DeepImagePrior, DipStream, start_bundle
from whitener_edge.offline.dip.stop import Curve
from whitener_edge.offline.enhance import brightened
from whitener_edge.offline.recordings.base import Frame
from whitener_edge.offline.spans import spans_with
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.sdk.denoiser import Denoiser, Stream
from whitener_edge.sdk.loading import temporal_bundle


@dataclass(frozen=True)
class DipSettings:
    frames: Choice
    preset: str
    start: str | None
    scorer: str

    @cached_property
    def method(self) -> str:
        start, scorer = start_bundle(self.preset, self.start), Bundle(self.scorer, "scorer")
        return (
            f"preset {self.preset}, "
            f"start {start.checksum[:12] if start else 'cold'}, scorer {scorer.checksum[:12]}"
        )


@dataclass(frozen=True)
class Settings:
    model: str
    backend: str
    precision: str
    strength: float
    bit_depth: int | None
    enhance: bool
    temporal: bool | str
    dip: DipSettings | None = None

    def open_denoiser(self) -> Denoiser:
        return Denoiser(
            self.model, self.backend, self.precision, self.strength, bit_depth=self.bit_depth,
            temporal=self.temporal,
        )  # fmt: skip

    def open_prior(self, denoiser: Denoiser) -> AbstractContextManager[DeepImagePrior | None]:
        if not self.dip:
            return nullcontext()
        return DeepImagePrior(
            self.model, denoiser.info.backend, denoiser.info.precision, self.strength,
            bit_depth=self.bit_depth, preset=self.dip.preset, start=self.dip.start,
            scorer=self.dip.scorer,
        )  # fmt: skip

    @cached_property
    def _bundle(self) -> Bundle:
        return Bundle(self.model, "denoiser")

    @cached_property
    def _temporal_checksum(self) -> str:
        bundle = temporal_bundle(self.temporal)
        return bundle.checksum[:12] if bundle else ""

    def identity(self) -> str:
        """Equal if frames from two runs may share an output."""
        versions = [metadata.version(name) for name in ("whitener-edge", "av")]
        models = {
            "model": self._bundle.checksum,
            "temporal": self._temporal_checksum,
            "dip": self.dip and f"{self.dip.frames}, {self.dip.method}",
        }
        return json.dumps(asdict(self) | models | {"versions": versions})

    def provenance(self, denoiser: Denoiser) -> str:
        """In ASCII, which every format holds. It has no path, since that may name a patient."""
        bundle, info = self._bundle, denoiser.info
        text = (
            f"whitener-edge {metadata.version('whitener-edge')}: "
            f"model {bundle.folder.resolve().name} (weights {bundle.checksum[:12]}), "
            f"{info.precision} with {info.backend} on {info.device}, strength {self.strength:g}, "
            f"enhance {'on' if self.enhance else 'off'}, "
            f"temporal {self._temporal_checksum if info.temporal else 'off'}"
            + (f", bit depth {self.bit_depth}" if self.bit_depth else "")
            + (f", DIP on {self.dip.frames!s:.200} ({self.dip.method})" if self.dip else "")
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
    curves: list[Curve] | None = None  # if it went through DIP


class Treatment:
    """For the frames of one file, or the stills of one folder, in order.

    `study_bits` gives the depth of 16-bit frames that state none, for brightening.
    """

    def __init__(
        self, denoiser: Denoiser, enhance: bool, study_bits: Callable[[], int], bits_seen: int = 8
    ) -> None:
        self._denoiser, self._enhance, self._study_bits = denoiser, enhance, study_bits
        self._bits_seen = bits_seen
        self._streams: dict[tuple[int, int], Stream] = {}  # by field and span

    def __call__(self, frame: Frame) -> Treated:
        if frame.unrelated:
            self._streams, self._bits_seen = {}, 8
        return self._treated(frame, frame.number)

    def still(self, frame: Frame, number: int) -> Treated:
        """It may be of another camera than the one before, so its range is its own."""
        self._bits_seen = 8
        return self._treated(frame, number)

    def fitted(
        self, plain: Treated, prior: DeepImagePrior | DipStream, abandoned: Event
    ) -> Treated:
        """The same frame through DIP. Any thread may call this."""
        frame, curves = plain.frame, []
        given, finer = self._given(frame)
        denoised = np.empty_like(given)
        for rows in _fields_of(frame).values():
            fit, alone = prior(given[rows], abandoned), self._denoiser.stream()
            alone.bits_seen = plain.bits_seen
            denoised[rows] = _joined(
                fit.frame, alone(given[rows]), plain.denoised[rows], plain.white * finer
            )
            curves += fit.curves
        treated = self._finished(frame, given, denoised, finer, plain.white, plain.bits_seen)
        return treated._replace(curves=curves)

    def _treated(self, frame: Frame, number: int) -> Treated:
        given, finer = self._given(frame)
        denoised, spans, fields = np.empty_like(given), spans_with(number), _fields_of(frame)
        self._streams = {
            key: self._streams.get(key) or self._denoiser.stream() for key in product(fields, spans)
        }
        for (field, span), stream in self._streams.items():
            stream.bits_seen = self._bits_seen
            stream(given[fields[field]], denoised[fields[field]] if span == spans[0] else None)
            self._bits_seen = stream.bits_seen
        return self._finished(frame, given, denoised, finer, self._white_of(frame), self._bits_seen)

    def _given(self, frame: Frame) -> tuple[Array, int]:
        if not self._enhance or frame.pixels.itemsize > 1:
            return frame.pixels, 1
        # Rounded to 8 bits before the gain, dark tissue would show steps.
        finer = (2 ** (self._denoiser.bit_depth or 16) - 1) // 255
        return np.multiply(frame.pixels, finer, dtype=np.uint16), finer

    def _finished(
        self, frame: Frame, given: Array, denoised: Array, finer: int, white: int, bits_seen: int
    ) -> Treated:
        cleaned = _enhanced(frame, denoised, white, finer) if self._enhance else denoised
        noise = cv2.norm(given, denoised) / given.size**0.5 * 255 / (white * finer)
        return Treated(frame, cleaned, denoised, finer, white, noise, bits_seen)

    def _white_of(self, frame: Frame) -> int:
        if frame.pixels.itemsize == 1:
            return 255
        bits = (
            self._denoiser.bit_depth or frame.bits or (self._study_bits() if self._enhance else 8)
        )
        return int(2 ** max(bits, self._bits_seen)) - 1


def _fields_of(frame: Frame) -> dict[int, slice]:
    """The two fields show different moments, and each would take the other for noise."""
    is_whole = not frame.interlaced or len(frame.pixels) == 1
    return {0: np.s_[:]} if is_whole else {1: np.s_[::2], 2: np.s_[1::2]}


def _joined(fit: Array, single: Array, streamed: Array, white: int) -> Array:
    """A fit sees one frame, so it must not undo what the earlier ones gave.

    Where they gave anything, they have mended part of what the fit mends, and it counts half.
    """
    helped = (np.atleast_3d(streamed) != np.atleast_3d(single)).any(2).astype(np.float32)
    share = 1 - np.minimum(cv2.blur(helped, (16, 16)), 0.5)
    change = (fit - single.astype(np.float32)) * share.reshape(share.shape + (1,) * (fit.ndim - 2))
    return np.asarray(np.rint(streamed + change).clip(0, white), fit.dtype)


def _enhanced(frame: Frame, denoised: Array, white: int, finer: int) -> Array:
    source = frame.pixels
    if frame.inverted:
        source, denoised = white - source, white * finer - denoised
    result = brightened(denoised, white * finer, white, source.dtype)
    # Denoising alone can lift a value that was nearly white to white.
    np.minimum(result, np.maximum(source, white - 1), out=result)
    return white - result if frame.inverted else result
