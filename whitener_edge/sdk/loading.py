"""Opening a model from the arguments that `Denoiser` and `QualityScorer` share."""

import logging
import os
from dataclasses import dataclass
from typing import cast, get_args

import onnx

from whitener_edge.errors import ArgumentError, BackendError
from whitener_edge.runtime.backends.base import Backend
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.manifest import Precision
from whitener_edge.runtime.merge_runner import MergeRunner
from whitener_edge.runtime.runners import Runner, kind_run_by
from whitener_edge.runtime.selection import checked, choose

Temporal = bool | str | os.PathLike[str]
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelInfo:
    """What is really in use, with every `auto` resolved."""

    model: str
    backend: str
    device: str
    precision: str
    temporal: str | None = None  # the model by which streams use earlier frames

    def __str__(self) -> str:
        return f"{self.model} ({self.precision}, {self.backend} on {self.device})"


def load[AnyRunner: Runner](
    runner_type: type[AnyRunner],
    model: str | os.PathLike[str],
    backend: str,
    precision: str,
    channels: str,
    bit_depth: int | None,
    threads: int | None,
) -> tuple[AnyRunner, ModelInfo]:
    if precision not in ("auto", *get_args(Precision)):
        raise ArgumentError(f"unknown precision {precision!r}; use auto, int8, fp16 or fp32")
    if channels not in ("bgr", "rgb"):
        raise ArgumentError(f"channels is {channels!r}; it must be 'bgr' or 'rgb'")
    if bit_depth not in (None, *range(8, 17)):
        raise ArgumentError(f"bit depth is {bit_depth!r}; it must be a whole number, 8 to 16")
    if threads is not None and threads < 1:
        raise ArgumentError(f"threads is {threads}; it must be 1 or more")
    bundle = Bundle(model, kind_run_by(runner_type))
    chosen = choose(
        bundle, backend, None if precision == "auto" else cast(Precision, precision), threads
    )
    engine = chosen.runner.backend
    info = ModelInfo(bundle.name, engine.name, engine.device, chosen.precision)
    return cast(AnyRunner, chosen.runner), info


def temporal_bundle(temporal: Temporal) -> Bundle | None:
    if isinstance(temporal, str | os.PathLike):
        return Bundle(temporal, "temporal")
    return Bundle("temporal") if temporal else None


def temporal_core(
    bundle: Bundle, backend: Backend, precision: str, by_name: bool
) -> onnx.ModelProto | None:
    """At the denoiser's precision if it has that, once it has passed its own self-check."""
    shared = [each for each in bundle.precisions(backend.target) if each == precision]
    try:
        return cast(MergeRunner, checked(bundle, backend, [*shared, "fp32"][0]).runner).core
    except BackendError as error:
        if by_name:
            raise
        # Single frames on this GPU serve better than a fall back to the CPU.
        _log.warning("streams will not use earlier frames: %s", error)
        return None
