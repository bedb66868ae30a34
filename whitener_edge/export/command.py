"""`export`: from a model and footage to a bundle that has passed the gate."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, cast, get_args

import numpy as np

from whitener_edge.arguments import AnyPath, check_choice, check_flags, checked_number
from whitener_edge.arrays import Array
from whitener_edge.calibration import examples
from whitener_edge.calibration.footage import Footage, footage_files, read_footage
from whitener_edge.calibration.gates.denoiser import MEAN_PSNR
from whitener_edge.calibration.precision.statistics import tensors_on
from whitener_edge.errors import ArgumentError, ExportError, first_line
from whitener_edge.export.device_frames import DeviceFrames
from whitener_edge.export.kinds import MODEL_KINDS, GateFrames
from whitener_edge.export.precisions import (
    GRAPH_FILES,
    GraphSet,
    OnStatus,
    graphs_at_each_precision,
)
from whitener_edge.export.source import ExportedModel
from whitener_edge.export.standalone import remove_stale_files, write_standalone
from whitener_edge.export.writing import write_bundle
from whitener_edge.extras import require_extra
from whitener_edge.frames.pixel_layouts import PixelLayout
from whitener_edge.runtime.backends.cuda_driver import find_gpu
from whitener_edge.runtime.backends.tensorrt import TensorRt
from whitener_edge.runtime.bundle import WEIGHTS_FILE, Bundle, shipped_names
from whitener_edge.runtime.manifest import GateRow, Manifest, Precision
from whitener_edge.runtime.runners.kinds import RUNNERS
from whitener_edge.sdk.options import ModelOptions, Temporal
from whitener_edge.staging import refuse_same_file, refuse_to_replace, staged

if TYPE_CHECKING:
    from torch import nn

_USUAL_SIZE = (1920, 1080)


class GateError(ExportError):
    """An FP16 or INT8 graph differs too much from FP32.

    Attributes:
        rows: every measurement of the gate, each with its limit and whether it passed.
    """

    def __init__(self, rows: list[GateRow]) -> None:
        self.rows = rows
        failed = [row for row in rows if not row.passed]
        causes = (
            f"{row.graph} {row.check} is {row.value:g} {row.unit} (limit {row.limit:g})"
            for row in failed
        )
        way_out = "fp32" if any(row.graph == "fp16" for row in failed) else "fp16"
        super().__init__(
            f"the picture-quality gate failed, so no bundle is written: {'; '.join(causes)}. "
            f"Try other footage, or --precision {way_out}"
        )


def silent(share: float | None, text: str) -> None:
    pass


def export(
    model: "AnyPath | nn.Module",
    out: AnyPath,
    *,
    precision: str = "int8",
    calibration: AnyPath | None = None,
    min_psnr: float = MEAN_PSNR,
    engine: bool = False,
    standalone: bool = False,
    size: tuple[int, int] | None = None,
    pixel_format: str | None = None,
    yuv: str = "bt601",
    bit_depth: int | None = None,
    black_level: int | None = None,
    temporal: Temporal = True,
    channels: str = "rgb",
    overwrite: bool = False,
    report: OnStatus = silent,
) -> Manifest:
    """Write a model as a bundle, in FP32, FP16 and INT8.

    Args:
        model: a shipped name, a bundle, a checkpoint, or a torch module. A module maps (1, 3, H, W)
            or (1, 1, H, W), with values from 0 to 1, to the same shape.
        out: the bundle's folder.
        precision: the lowest precision to write. The more exact ones are written too.
        calibration: a video, a DICOM file or a folder, recorded with the device.
        min_psnr: the mean PSNR against FP32 that the gate requires.
        engine: also build the TensorRT engines for this machine's GPU.
        standalone: also write each graph as one file that runs a whole stream, in `out`/standalone.
        size: the frames' width and height, for `engine` and `standalone`. For engines, the default
            is the footage's, or 1920x1080.
        pixel_format: the frames' format: one of `Denoiser`, or "bgr", "rgb", "bgra", "rgba" or
            "grey".
        yuv, bit_depth, black_level: describe the frames further, as for `Denoiser`.
        temporal: as for `Denoiser`, for the standalone files.
        channels: "rgb" or "bgr", the order that a module of your own expects.
        overwrite: allow `out` to replace an existing bundle.
        report: is called with the share that is done, if known, and a short text.

    Returns:
        The bundle's manifest, which includes the gate's results.

    Raises:
        GateError: a graph fails the gate. Nothing is written.
        ExportError: the model cannot be exported, or the footage is unusable.
        ExistsError: `out` exists.
    """
    check_choice("precision", precision, get_args(Precision))
    check_choice("channels", channels, ("bgr", "rgb"))
    check_flags(engine=engine, standalone=standalone, overwrite=overwrite)
    checked_number("the least PSNR", min_psnr, 1, 89)
    layout = PixelLayout.named(pixel_format or "bgr", yuv, black_level)
    is_described = bool(pixel_format or bit_depth)
    if (size or is_described) and not (engine or standalone):
        raise ArgumentError(
            "--size, --pixel-format and --bit-depth describe a device's frames; "
            "pass --engine or --standalone too"
        )
    if not size and (standalone or is_described):
        raise ArgumentError("give the frames' size too, as in --size 1280x720")
    frames = DeviceFrames.checked(size, layout, bit_depth) if size else None
    if standalone and layout.bayer_order and (bit_depth or 8) > 8 and black_level is None:
        raise ArgumentError("a standalone graph cannot find a sensor's black; give --black-level")
    merging = ModelOptions.checked("fast", temporal=standalone and temporal)
    merging.temporal_bundle()  # check it now, not after the long calibration
    target = Path(out)
    check_target(target, model, calibration, overwrite=overwrite)
    if engine:  # check the GPU now, not after the long calibration
        TensorRt(find_gpu()).engines.cache.require_writable()

    report(None, "reading the model")
    source = _source(model, rgb=channels == "rgb")
    if standalone and source.kind != "denoiser":
        raise ArgumentError(f"--standalone needs a denoiser, and this is a {source.kind} model")
    report(None, "choosing frames")
    footage = None if calibration is None else read_footage(Path(calibration))
    inputs = [] if calibration is None else footage_files(Path(calibration))
    if isinstance(model, str | os.PathLike) and model not in shipped_names():
        inputs.append(Path(model))
    with staged(target, overwrite, inputs) as folder:
        graphs = gated(source, footage, cast(Precision, precision), min_psnr, report)
        manifest = write_bundle(folder, source, graphs)
        if engine:
            report(None, "building engines")
            frame = frames.example(0) if frames and is_described else _blank(footage, size)
            _build_engines(folder, manifest, frame, layout)
        if standalone and frames:
            report(None, "writing the standalone files")
            write_standalone(folder, frames, merging.temporal_bundle(Bundle(folder)))
    written = [entry.file for entry in manifest.graphs]
    remove_stale_files(target, written * standalone)
    for name in GRAPH_FILES - set(written):
        (target / name).unlink(missing_ok=True)  # left over from the replaced bundle
    return manifest


def gated(
    source: ExportedModel,
    footage: Footage | None,
    lowest: Precision = "int8",
    min_psnr: float = MEAN_PSNR,
    report: OnStatus = silent,
) -> GraphSet:
    rule = source.size_rule
    seen, held_out = (footage.for_calibration, footage.held_out) if footage else ([], [])
    frames = [*seen, *examples.generated_frames(held_out=False)]
    scenes, extremes = examples.generated_frames(held_out=True), examples.extreme_inputs(rule)
    kind = MODEL_KINDS[source.kind]
    inputs, extremes = (
        kind.fitted(source.core, each) for each in (kind.examples(frames, rule), extremes)
    )
    _check_runs(source, [*extremes, inputs[0]])
    gate = kind.gate(source, GateFrames(held_out, scenes, inputs[0]), min_psnr)
    graphs = graphs_at_each_precision(
        source.core, lowest, inputs, extremes, gate, report, kind.float_layers
    )
    if not all(row.passed for row in graphs.rows):
        raise GateError(graphs.rows)
    # Counts, and no file names: those may name a patient.
    graphs.provenance |= {
        "frames_read": footage.frames_read if footage else 0,
        "frames_calibrated_on": len(seen),
        "frames_held_out": len(held_out),
    }
    return graphs


def check_target(target: Path, *inputs: object, overwrite: bool) -> None:
    for given in inputs:
        if isinstance(given, str | os.PathLike):
            path = Bundle(given).folder if given in shipped_names() else Path(given)
            refuse_same_file(path, target, target / WEIGHTS_FILE)
    if not overwrite:
        refuse_to_replace(target)
    elif target.is_file():
        raise ArgumentError(f"{target} is a file, and a bundle is a folder; choose another name")


def _source(model: "AnyPath | nn.Module", rgb: bool) -> ExportedModel:
    if isinstance(model, str | os.PathLike):
        if model in shipped_names() or not Path(model).is_file():
            return ExportedModel.of(Bundle(model, *RUNNERS))
        if Path(model).suffix in (".json", ".onnx"):
            raise ArgumentError(f"{model} is not a checkpoint; for a bundle, give its folder")
    require_extra("train", "exporting a checkpoint or a module")
    from torch import nn

    from whitener_edge.export.checkpoints import read_checkpoint
    from whitener_edge.export.tracing import traced

    if isinstance(model, str | os.PathLike):
        return traced(*read_checkpoint(Path(model)))
    if not isinstance(model, nn.Module):
        raise ArgumentError(
            f"the model is a {type(model).__name__}; give a name, a path or an nn.Module"
        )
    return traced(model, {}, rgb)


def _check_runs(source: ExportedModel, inputs: list[Array]) -> None:
    try:
        output = source.core.graph.output[0].name
        results = [each[output] for each in tensors_on(source.core, [output], inputs)]
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        raise ExportError(f"the model's graph does not run: {first_line(error)}") from error
    if not all(np.isfinite(result).all() for result in results):
        raise ExportError("the model gives NaN or infinity in FP32; its training may have diverged")


def _blank(footage: Footage | None, size: tuple[int, int] | None) -> Array:
    like = footage.blank if footage else np.zeros((*_USUAL_SIZE[::-1], 3), np.uint8)
    return np.zeros((*(size[::-1] if size else like.shape[:2]), *like.shape[2:]), like.dtype)


def _build_engines(bundle: Path, manifest: Manifest, frame: Array, layout: PixelLayout) -> None:
    """Run a frame through the model, which fills the cache with the engines that it needs."""
    precisions = [entry.precision for entry in manifest.graphs if "tensorrt" in entry.targets]
    for precision in precisions[1:] or precisions:
        MODEL_KINDS[manifest.kind].warm_up(bundle, precision, frame, layout)
