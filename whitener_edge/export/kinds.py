"""The table of model kinds: how each is traced, calibrated, gated and warmed up."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from whitener_edge.arguments import AnyPath
from whitener_edge.arrays import Array, middle_of
from whitener_edge.calibration.examples import core_inputs
from whitener_edge.calibration.gates.base import Gate
from whitener_edge.calibration.gates.denoiser import DenoiserGate
from whitener_edge.calibration.gates.scorer import ScorerGate, versions_of
from whitener_edge.calibration.gates.temporal import TemporalGate, changes_in
from whitener_edge.calibration.precision.layers import LayerPlan
from whitener_edge.calibration.precision.statistics import work_on
from whitener_edge.export.source import ExportedModel
from whitener_edge.frames.pixel_layouts import PixelLayout
from whitener_edge.media.conversion import to_bgr
from whitener_edge.runtime.graphs.builder import CORE_OUTPUT, SCORER_OUTPUT, values_per_block
from whitener_edge.runtime.manifest import ModelKind, Precision, SizeRule
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.sdk.options import Temporal
from whitener_edge.sdk.scorer import QualityScorer
from whitener_edge.sdk.stream import Stream

_WORK_PER_GATED_FRAME, _SMALLEST_GATED_SIDE = 2e10, 256  # multiplications, and pixels


class GateFrames(NamedTuple):
    footage: list[Array]  # held out from calibration
    scenes: list[Array]  # generated
    example: Array  # one input of the core graph


class KindEntry(NamedTuple):
    examples: Callable[[Sequence[Array], SizeRule], list[Array]]  # from frames to the core's inputs
    gate: Callable[[ExportedModel, GateFrames, float], Gate[Any]]  # the float is the least PSNR
    # Opens a bundle on TensorRT and gives it a frame, which builds the engines that it needs.
    warm_up: Callable[[Path, Precision, Array, PixelLayout], None]
    output: str = CORE_OUTPUT
    has_fixed_size: bool = False
    # Adapts the inputs that `examples` gives to one core of this kind.
    fitted: Callable[[onnx.ModelProto, list[Array]], list[Array]] = lambda core, inputs: inputs
    float_layers: int = 0  # this many first layers are never quantised


def _scorer_examples(frames: Sequence[Array], rule: SizeRule) -> list[Array]:
    return [each for versions in versions_of(frames, rule) for each in versions]


def _with_values_of(core: onnx.ModelProto, inputs: list[Array]) -> list[Array]:
    return [each.take(range(values_per_block(core)), 3, mode="wrap") for each in inputs]


def _denoiser_gate(model: ExportedModel, frames: GateFrames, min_psnr: float) -> DenoiserGate:
    """A large network is gated on the middle of each frame, or the gate would take many minutes."""
    work = sum(work_on(LayerPlan(model.core), frames.example).values())
    per_pixel = work / (frames.example.size / 3)
    side = max(_SMALLEST_GATED_SIDE, int(math.sqrt(_WORK_PER_GATED_FRAME / max(per_pixel, 1))))
    middles = [middle_of(frame, side, side) for frame in frames.footage]
    return DenoiserGate(model.core, model.size_rule, middles, frames.scenes, min_psnr)


def _scorer_gate(model: ExportedModel, frames: GateFrames, _: float) -> ScorerGate:
    return ScorerGate(model.core, model.size_rule, [*frames.footage, *frames.scenes])


def _temporal_gate(model: ExportedModel, frames: GateFrames, _: float) -> TemporalGate:
    return TemporalGate(model.core, model.size_rule, [*frames.footage, *frames.scenes])


def _warm_up_denoiser(
    model: AnyPath,
    precision: Precision,
    frame: Array,
    layout: PixelLayout,
    temporal: Temporal = True,
) -> None:
    with Denoiser(model, "tensorrt", precision, temporal=temporal) as denoise:
        for merges in (False, True):
            Stream(denoise, temporal=merges, layout=layout)(frame)


def _warm_up_temporal(
    bundle: Path, precision: Precision, frame: Array, layout: PixelLayout
) -> None:
    _warm_up_denoiser("fast", precision, frame, layout, bundle)


def _warm_up_scorer(bundle: Path, precision: Precision, frame: Array, layout: PixelLayout) -> None:
    with QualityScorer(bundle, "tensorrt", precision) as score:
        score(to_bgr(frame, layout))


MODEL_KINDS: dict[ModelKind, KindEntry] = {
    "denoiser": KindEntry(core_inputs, _denoiser_gate, _warm_up_denoiser),
    "temporal": KindEntry(changes_in, _temporal_gate, _warm_up_temporal, fitted=_with_values_of),
    # MobileNet's first channels differ so much in range that 8 bits would lose the faint ones.
    "scorer": KindEntry(
        _scorer_examples,
        _scorer_gate,
        _warm_up_scorer,
        SCORER_OUTPUT,
        has_fixed_size=True,
        float_layers=2,
    ),
}
