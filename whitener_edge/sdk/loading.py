"""Opening a model from the arguments that `Denoiser` and `QualityScorer` share."""

import logging
import os
from dataclasses import dataclass
from typing import cast

import onnx

from whitener_edge.arguments import check_choice, checked_count, checked_path, is_flag
from whitener_edge.errors import BackendError
from whitener_edge.runtime.backends.base import Backend
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.manifest import Precision
from whitener_edge.runtime.runners.kinds import Runner
from whitener_edge.runtime.runners.selection import checked, choose
from whitener_edge.runtime.runners.temporal import MergeRunner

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


def load(
    bundle: Bundle,
    backend: str,
    precision: str,
    channels: str,
    threads: int | None,
) -> tuple[Runner, ModelInfo]:
    check_choice("precision", precision, ("auto", "int8", "fp16", "fp32"))
    check_choice("channels", channels, ("bgr", "rgb"))
    threads = checked_count("threads", threads, 1)
    chosen = choose(
        bundle, backend, None if precision == "auto" else cast(Precision, precision), threads
    )
    engine = chosen.runner.backend
    info = ModelInfo(bundle.name, engine.name, engine.device, chosen.precision)
    return chosen.runner, info


def checked_bit_depth(bit_depth: int | None) -> int | None:
    return checked_count("the bit depth", bit_depth, 8, 16)


def checked_temporal(temporal: Temporal) -> bool | str:
    if is_flag(temporal):
        return bool(temporal)
    return checked_path("temporal", temporal, "True, False or the folder of a temporal model")


def temporal_bundle(temporal: Temporal) -> Bundle | None:
    name = checked_temporal(temporal)
    return Bundle("temporal" if name is True else name, "temporal") if name else None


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
