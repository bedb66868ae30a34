"""Standalone graphs: whole streams in single ONNX files, with their test vectors and contract."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import metadata, resources
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
import onnx

from whitener_edge.arrays import Array
from whitener_edge.export.device_frames import DeviceFrames
from whitener_edge.export.precisions import GRAPH_FILES
from whitener_edge.frames.value_range import ValueRange
from whitener_edge.runtime.backends.base import shape_and_type
from whitener_edge.runtime.backends.onnx_runtime import OnnxRuntime
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.graphs.frame_format import FrameFormat
from whitener_edge.runtime.graphs.rewriting import with_tensors_fixed
from whitener_edge.runtime.graphs.temporal.designs import design_of
from whitener_edge.runtime.graphs.temporal.merge import RESCALING
from whitener_edge.runtime.graphs.wrapping import wrap
from whitener_edge.runtime.manifest import GraphEntry
from whitener_edge.runtime.runners.state import StripState

FOLDER = "standalone"
_CONTRACT, _FRAMES = "README.md", "frames.bin"
_VECTOR_FRAMES = 3  # the third is the first whose state has itself been merged


class _Graph(NamedTuple):
    file: str
    model: onnx.ModelProto
    form: FrameFormat
    least_psnr: float  # that other hardware must reach


def write_standalone(folder: Path, frames: DeviceFrames, temporal: Bundle | None) -> None:
    """Add the standalone files to the bundle in `folder`."""
    bundle, target = Bundle(folder), folder / FOLDER
    clip = list(map(frames.example, range(_VECTOR_FRAMES)))
    graphs = [_graph(bundle, entry, frames, temporal) for entry in bundle.manifest.graphs]
    target.mkdir()
    (target / _FRAMES).write_bytes(b"".join(each.tobytes() for each in clip))
    for entry, graph in zip(bundle.manifest.graphs, graphs, strict=True):
        (target / entry.file).write_bytes(graph.model.SerializeToString())
        results = _results(graph, OnnxRuntime(target=entry.targets[0]), clip)
        (target / _results_file(entry.file)).write_bytes(
            b"".join(each.tobytes() for each in results)
        )
    template = resources.files(__package__).joinpath("standalone.md").read_text("utf-8")
    contract = jinja2.Template(template, trim_blocks=True, keep_trailing_newline=True).render(
        version=metadata.version("whitener-edge"),
        checksum=bundle.checksum,
        temporal=temporal,
        frames=frames,
        frame_bytes=clip[0].nbytes,
        count=len(clip),
        graphs=graphs,
        shape_and_type=shape_and_type,
        results_file=_results_file,
    )
    (target / _CONTRACT).write_text(contract, "utf-8")


def remove_stale_files(folder: Path, written: Sequence[str]) -> None:
    """Remove the standalone files of a replaced bundle, which hold its old weights."""
    stale = GRAPH_FILES - set(written)
    names = [*stale, *map(_results_file, stale), *([] if written else [_CONTRACT, _FRAMES])]
    for name in names:
        (folder / FOLDER / name).unlink(missing_ok=True)
    with suppress(OSError):  # it is missing, or holds other files
        (folder / FOLDER).rmdir()


def _graph(
    bundle: Bundle, entry: GraphEntry, frames: DeviceFrames, temporal: Bundle | None
) -> _Graph:
    for_cpu, target = entry.targets == ("cpu",), entry.targets[0]
    merge, least_psnr = None, entry.self_check_psnr
    if temporal:
        precision = temporal.precision_beside(entry.precision, target)
        merge = temporal.core(precision, target)
        least_psnr = min(least_psnr, temporal.entry(precision, target).self_check_psnr)
    form = FrameFormat(
        frames.height, frames.width, frames.layout, frames.dtype,
        byte_pairs=frames.dtype == "uint16" and not for_cpu and entry.precision != "fp32",
        temporal=design_of(merge) if merge else None, for_cpu=for_cpu,
    )  # fmt: skip
    model = wrap(
        bundle.core(entry.precision, target), bundle.manifest.size_rule, form, for_cpu, merge
    )
    values = ValueRange.of_sensor(*frames.values)
    # The range never changes, so the state needs no rescaling.
    fixed = zip(("black", "span", *RESCALING), (values.black, values.span, 1, 0), strict=True)
    model = with_tensors_fixed(model, {name: np.array(value, np.float32) for name, value in fixed})
    return _Graph(entry.file, model, form, least_psnr)


def _results(graph: _Graph, backend: OnnxRuntime, clip: Sequence[Array]) -> Iterator[Array]:
    program = backend.load(graph.model)
    state = StripState(graph.form.temporal_graph, backend) if graph.form.temporal else None
    for frame in clip:
        result = np.empty_like(frame)
        if state:
            state.call(program, {"frame": frame}, {"result": result})
        else:
            program({"frame": frame}, {"result": result})
        yield result


def _results_file(graph_file: str) -> str:
    return f"{Path(graph_file).stem}.results.bin"
