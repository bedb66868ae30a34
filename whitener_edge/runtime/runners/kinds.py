"""What runs each kind of model."""

from whitener_edge.runtime.frame_runner import FrameRunner
from whitener_edge.runtime.manifest import Kind
from whitener_edge.runtime.merge_runner import MergeRunner
from whitener_edge.runtime.score_runner import ScoreRunner

Runner = FrameRunner | ScoreRunner | MergeRunner
RUNNERS: dict[Kind, type[Runner]] = {
    "denoiser": FrameRunner,
    "scorer": ScoreRunner,
    "temporal": MergeRunner,
}
