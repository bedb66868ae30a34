"""What runs each kind of model."""

from whitener_edge.runtime.manifest import Kind
from whitener_edge.runtime.runners.denoiser import FrameRunner
from whitener_edge.runtime.runners.scorer import ScoreRunner
from whitener_edge.runtime.runners.temporal import MergeRunner

Runner = FrameRunner | ScoreRunner | MergeRunner
RUNNERS: dict[Kind, type[Runner]] = {
    "denoiser": FrameRunner,
    "scorer": ScoreRunner,
    "temporal": MergeRunner,
}
