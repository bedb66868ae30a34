"""Loading a model on a backend, for `Denoiser` and `QualityScorer`."""

import logging
from dataclasses import dataclass
from typing import cast

from whitener_edge.errors import BackendError
from whitener_edge.runtime.backends.base import Backend
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.manifest import Precision
from whitener_edge.runtime.runners.selection import CheckedRunner, checked, choose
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


def load(bundle: Bundle, options: ModelOptions) -> tuple[CheckedRunner, ModelInfo]:
    precision = None if options.precision == "auto" else cast(Precision, options.precision)
    chosen = choose(bundle, options.backend, precision, options.threads)
    backend = chosen.runner.backend
    return chosen, ModelInfo(bundle.name, backend.name, backend.device, chosen.check.precision)


def load_temporal(
    bundle: Bundle, backend: Backend, precision: str, by_name: bool
) -> CheckedRunner | None:
    """If the model fails its self-check and the user did not name it, streams run without it."""
    try:
        return checked(bundle, backend, bundle.precision_beside(precision, backend.target))
    except BackendError as error:
        if by_name:
            raise
        # Single frames on this GPU are better than falling back to the CPU.
        _log.warning("streams will not use earlier frames: %s", error)
        return None
