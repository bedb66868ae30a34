"""What `clean` does to a frame, and the settings that decide it."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from importlib import metadata
from typing import Any, NamedTuple

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.frames.blend import Blend
from whitener_edge.frames.differences import rms_difference
from whitener_edge.frames.fields import Field, FieldStreams, fields_of
from whitener_edge.frames.pixel_layouts import BGR
from whitener_edge.frames.value_range import StreamRange, ValueRange, white_at
from whitener_edge.media.base import StoredFrame
from whitener_edge.offline.cleaning.dip.choice import FrameChoice
from whitener_edge.offline.cleaning.enhance import brightened
from whitener_edge.offline.cleaning.spans import spans_with
from whitener_edge.offline.dip.prior import DeepImagePrior, start_bundle
from whitener_edge.runtime.bundle import Bundle, located
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.sdk.options import ModelOptions
from whitener_edge.sdk.provenance import Provenance, provenance_of
from whitener_edge.sdk.stream import Stream


@dataclass(frozen=True)
class DipSettings:
    frames: FrameChoice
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
class CleaningSettings:
    options: ModelOptions
    blend: Blend
    enhance: bool
    sequence: bool
    format: str | None
    dip: DipSettings | None = None

    def open_denoiser(self, **changes: Any) -> Denoiser:
        return Denoiser(**asdict(replace(self.options, **changes)) | self.blend._asdict())

    def open_prior(self, denoiser: Denoiser) -> DeepImagePrior:
        assert self.dip
        return DeepImagePrior(
            self.options.model, denoiser.info.backend, denoiser.info.precision,
            _dip_strength(self.blend), bit_depth=denoiser.bit_depth, preset=self.dip.preset,
            start=self.dip.start, scorer=self.dip.scorer,
        )  # fmt: skip

    @cached_property
    def identity(self) -> dict[str, object]:
        """If this is equal for two runs, their frames may go into the same output."""
        model, settings = Bundle(self.options.model, "denoiser"), asdict(self)
        temporal = self.options.temporal_bundle(model)
        options: dict[str, object] = settings.pop("options") | settings.pop("blend")._asdict()
        return {
            **options,
            **settings,
            "model": model.checksum,
            "region": str(self.blend.region),
            "temporal": temporal.checksum[:12] if temporal else "",
            "dip": self.dip and f"{self.dip.frames}, {self.dip.method}",
            "versions": [metadata.version(name) for name in ("whitener-edge", "av")],
        }

    @cached_property
    def lasting_identity(self) -> dict[str, object]:
        """If this differs, a finished output is outdated.

        A new release or another backend is no reason. The format only changes an output's name.
        """
        passing = {"versions", "backend", "format", "threads"}
        if self.options.precision == "auto":
            passing.add("precision")
        return {name: value for name, value in self.identity.items() if name not in passing}

    def changes_from(self, earlier: dict[str, Any] | None) -> list[str]:
        """Name the options that differ from the `identity` of a finished output."""
        now = self.lasting_identity
        return option_names(name for name in now if (earlier or {}).get(name) != now[name])

    def with_absolute_paths(self) -> "CleaningSettings":
        """Return settings that mean the same in another working folder."""
        options, dip = self.options.with_absolute_paths(), self.dip
        if dip:
            start = dip.start if dip.start in (None, "cold") else located(dip.start or "")
            dip = replace(dip, start=start, scorer=located(dip.scorer))
        return replace(self, options=options, dip=dip)

    def provenance(self, denoiser: Denoiser) -> Provenance:
        return provenance_of(
            denoiser,
            f"enhance {'on' if self.enhance else 'off'}",
            "pictures in sequence" * self.sequence,
            f"DIP on {self.dip.frames!s:.200} ({self.dip.method})" if self.dip else "",
        )


def option_names(keywords: Iterable[str]) -> list[str]:
    """Name the options that differ. The default temporal model follows from the denoiser."""
    names = [f"--{keyword.replace('_', '-')}" for keyword in keywords]
    return [name for name in names if name != "--temporal" or "--model" not in names]


class Treated(NamedTuple):
    frame: StoredFrame
    cleaned: Array
    denoised: Array  # before any brightening, and multiplied by `scale`
    scale: float
    white: int
    noise: float  # the root mean square of what was removed, in levels of 255


class Treatment:
    """Treats the frames of one file, or the stills of one sequence, in order."""

    def __init__(self, denoiser: Denoiser, study_white: Callable[[], int] | None) -> None:
        """Frames are brightened if `study_white` is given.

        It returns full brightness for deep frames that state no bit depth.
        """
        self._denoiser, self._study_white = denoiser, study_white
        self._spans: dict[int, FieldStreams[Stream]] = {}
        self._values, self._scale = StreamRange(denoiser.bit_depth), 1

    def __call__(self, frame: StoredFrame, number: int) -> Treated:
        """`number` is the frame's place in its file or sequence."""
        given, scale = model_input(frame, self._denoiser, bool(self._study_white))
        if region := self._denoiser._blend.region:
            region.check_inside(*given.shape[:2])
        if frame.unrelated or scale != self._scale:
            self._spans, self._scale = {}, scale
            self._values.reset()
        new_stream = partial(self._new_stream, scale, not frame.unrelated)
        self._spans = {
            span: self._spans.get(span) or FieldStreams(new_stream)
            for span in spans_with(0 if frame.unrelated else number)
        }
        denoised, *_ = [streams(given, frame.field_axis) for streams in self._spans.values()]
        if frame.unrelated:
            self._spans = {}
        return self._finished(frame, given, denoised, scale, self._white_of(frame))

    def with_fit(self, plain: Treated, fit: Array) -> Treated:
        """Add DIP's result for the `model_input` to a treated frame. Any thread may call this."""
        frame = plain.frame
        given, scale = model_input(frame, self._denoiser, bool(self._study_white))
        denoised = np.empty_like(given)
        for field in fields_of(given, frame.field_axis):
            single = self._new_stream(scale, False, field)(given[field])
            fitted = _blended(given[field], fit[field], self._denoiser._blend)
            denoised[field] = _joined(fitted, single, plain.denoised[field], plain.white * scale)
        return self._finished(frame, given, denoised, scale, plain.white)

    def _new_stream(self, scale: int, temporal: bool, field: Field) -> Stream:
        values = ValueRange(0, 255 * scale) if scale > 1 else None
        return Stream(self._denoiser, temporal=temporal, values=values, field=field, lean=True)

    def _finished(
        self, frame: StoredFrame, given: Array, denoised: Array, scale: int, white: int
    ) -> Treated:
        cleaned = _enhanced(frame, denoised, white, scale) if self._study_white else denoised
        if region := self._denoiser._blend.region:  # DIP and brightening work on the whole frame
            inside = region.shrunk_to(*frame.chroma_pitch).slices
            cleaned, changed = frame.pixels.copy(), cleaned
            cleaned[inside] = changed[inside]
        noise = rms_difference(given, denoised) * 255 / (white * scale)
        return Treated(frame, cleaned, denoised, scale, white, noise)

    def _white_of(self, frame: StoredFrame) -> int:
        if self._study_white:
            return self._values.stated_white(frame.pixels, frame.bits) or self._study_white()
        return self._values.white_for(frame.pixels, frame.bits)


def model_input(frame: StoredFrame, denoiser: Denoiser, enhance: bool) -> tuple[Array, int]:
    """Return the pixels that the model sees, and the factor by which they were scaled."""
    if not enhance or frame.pixels.itemsize > 1:
        return frame.pixels, 1
    # Rounded to 8 bits before the gain, dark tissue would show steps.
    scale = white_at(denoiser.bit_depth or 16) // 255
    return np.multiply(frame.pixels, scale, dtype=np.uint16), scale


def _dip_strength(blend: Blend) -> float:
    return blend.strength if blend.chroma == blend.strength else 1


def _blended(given: Array, fit: Array, blend: Blend) -> Array:
    """Apply two strengths to a fit, if they differ. DIP itself has only one."""
    if blend.chroma == blend.strength:
        return fit
    change = fit - given.astype(np.float32)
    luma = (change @ BGR.coding.luma)[..., None] if fit.shape[2:] == (3,) else change
    return np.asarray(given + luma * blend.strength + (change - luma) * blend.chroma)


def _joined(fit: Array, single: Array, streamed: Array, white: int) -> Array:
    """Add the change from a DIP fit to the stream's result.

    Where earlier frames have helped, they have removed part of the same noise, so the fit counts
    half.
    """
    helped = (np.atleast_3d(streamed) != np.atleast_3d(single)).any(2).astype(np.float32)
    share = 1 - np.minimum(cv2.blur(helped, (16, 16)), 0.5)
    change = (fit - single.astype(np.float32)) * share.reshape(share.shape + (1,) * (fit.ndim - 2))
    return np.asarray(
        np.rint(streamed + change).clip(0, np.maximum(streamed, white)), streamed.dtype
    )


def _enhanced(frame: StoredFrame, denoised: Array, white: int, scale: int) -> Array:
    source, within = np.minimum(frame.pixels, white), np.minimum(denoised, white * scale)
    if frame.inverted:
        source, within = white - source, white * scale - within
    result = brightened(within, white * scale, white, source.dtype)
    # Denoising alone can lift a value that was nearly white to white.
    np.minimum(result, np.maximum(source, white - 1), out=result)
    return np.where(
        frame.pixels > white, frame.pixels, white - result if frame.inverted else result
    )
