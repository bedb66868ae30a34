"""Loading a model on a backend, for `Denoiser` and `QualityScorer`."""

import logging
from dataclasses import dataclass
from typing import cast

import onnx

from whitener_edge.errors import BackendError
from whitener_edge.runtime.backends.base import Backend
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.manifest import Precision
from whitener_edge.runtime.runners.kinds import Runner
from whitener_edge.runtime.runners.selection import checked, choose
from whitener_edge.runtime.runners.temporal import TemporalRunner
from whitener_edge.sdk.options import ModelOptions

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelInfo:
    """What is really in use, with every `auto` resolved."""

    model: str
    backend: str
    device: str
    precision: str
    temporal: str | None = None  # the temporal model, if streams use earlier frames

    def __str__(self) -> str:
        return f"{self.model} ({self.precision}, {self.backend} on {self.device})"


def load(bundle: Bundle, options: ModelOptions) -> tuple[Runner, ModelInfo]:
    precision = None if options.precision == "auto" else cast(Precision, options.precision)
    chosen = choose(bundle, options.backend, precision, options.threads)
    backend = chosen.runner.backend
    return chosen.runner, ModelInfo(bundle.name, backend.name, backend.device, chosen.precision)


def temporal_core(
    bundle: Bundle, backend: Backend, precision: str, by_name: bool
) -> onnx.ModelProto | None:
    """Return the temporal model's core graph, once it has passed its self-check.

    It has the denoiser's precision if the bundle holds that, and otherwise FP32. If it fails and
    the user did not name it, streams run without it.
    """
    shared = [each for each in bundle.precisions(backend.target) if each == precision]
    try:
        return cast(TemporalRunner, checked(bundle, backend, [*shared, "fp32"][0]).runner).core
    except BackendError as error:
        if by_name:
            raise
        # Single frames on this GPU are better than falling back to the CPU.
        _log.warning("streams will not use earlier frames: %s", error)
        return None
