"""The runner for each kind of model."""

from whitener_edge.runtime.manifest import ModelKind
from whitener_edge.runtime.runners.denoiser import DenoiserRunner
from whitener_edge.runtime.runners.scorer import ScorerRunner
from whitener_edge.runtime.runners.temporal import TemporalRunner

Runner = DenoiserRunner | ScorerRunner | TemporalRunner
RUNNERS: dict[ModelKind, type[Runner]] = {
    "denoiser": DenoiserRunner,
    "scorer": ScorerRunner,
    "temporal": TemporalRunner,
}
