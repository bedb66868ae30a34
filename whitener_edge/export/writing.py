"""Writing a bundle's files."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
from onnx import numpy_helper
from pydantic import JsonValue

from whitener_edge.arrays import Array
from whitener_edge.export.folding import with_constants_folded
from whitener_edge.export.precisions import GraphSet
from whitener_edge.export.source import ExportedModel
from whitener_edge.metrics import psnr
from whitener_edge.runtime.backends.onnx_runtime import OnnxRuntime
from whitener_edge.runtime.bundle import (
    GRAPH_TENSORS,
    MANIFEST_FILE,
    SELF_CHECK_TENSOR,
    WEIGHTS_FILE,
)
from whitener_edge.runtime.manifest import Manifest, SizeRule
from whitener_edge.runtime.runners.kinds import RUNNERS

_SMALLEST_SHARED_TENSOR = 1024  # bytes
# Other hardware rounds differently, so its self-check may be this far below the one at export.
_SELF_CHECK_SLACK_DB, _STRICTEST_SELF_CHECK_DB = 4, 50


def write_bundle(folder: Path, source: ExportedModel, graph_set: GraphSet) -> Manifest:
    """This may change the graphs to point into the weights file, so each tensor is stored once."""
    graphs = {entry: with_constants_folded(graph) for entry, graph in graph_set.graphs.items()}
    runner = RUNNERS[source.kind]
    results = [
        runner(graph, source.size_rule, OnnxRuntime(target=entry.targets[0])).self_check_result()
        for entry, graph in graphs.items()
    ]
    reference = np.ascontiguousarray(results[0])
    limits = (
        min(psnr(each, reference) - _SELF_CHECK_SLACK_DB, _STRICTEST_SELF_CHECK_DB)
        for each in results
    )
    entries = [
        entry.model_copy(update={"self_check_psnr": round(float(limit), 1)})
        for entry, limit in zip(graphs, limits, strict=True)
    ]

    tensors = {**source.weights, SELF_CHECK_TENSOR: reference}
    files = {WEIGHTS_FILE: _share_weights(graphs.values(), tensors)}
    files |= {entry.file: graph.SerializeToString() for entry, graph in graphs.items()}
    manifest = Manifest(
        kind=source.kind,
        architecture=source.architecture,
        channels=source.channels,
        size_rule=source.size_rule,
        graphs=tuple(entries),
        sha256=_checksums(files),
        training=source.training,
        calibration=graph_set.provenance,
        gate=tuple(graph_set.rows),
    )
    return _write(folder, manifest, files)


def write_start(
    folder: Path,
    architecture: str,
    multiple: int,
    weights: dict[str, Array],
    training: dict[str, JsonValue],
) -> Manifest:
    """Write DIP's starting weights. Only torch runs them, so the bundle has no graphs."""
    files = {WEIGHTS_FILE: safetensors.numpy.save(weights)}
    manifest = Manifest(
        kind="dip-start",
        architecture=architecture,
        channels="bgr",
        size_rule=SizeRule(block=1, multiple=multiple, reach=0),
        graphs=(),
        sha256=_checksums(files),
        training=training,
        calibration={},
    )
    return _write(folder, manifest, files)


def _checksums(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}


def _write(folder: Path, manifest: Manifest, files: dict[str, bytes]) -> Manifest:
    files[MANIFEST_FILE] = f"{manifest.model_dump_json(indent=2)}\n".encode()
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return manifest


def _share_weights(graphs: Iterable[onnx.ModelProto], weights: Mapping[str, Array]) -> bytes:
    stored = dict(weights)
    name_by_content = {array.tobytes(): name for name, array in stored.items()}
    shared = [
        tensor
        for model in graphs
        for tensor in model.graph.initializer
        if len(tensor.raw_data) >= _SMALLEST_SHARED_TENSOR
    ]
    for tensor in shared:
        name = name_by_content.setdefault(tensor.raw_data, f"{GRAPH_TENSORS}{len(stored)}")
        stored.setdefault(name, numpy_helper.to_array(tensor))

    content = safetensors.numpy.save(stored)
    data_start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:data_start])
    for tensor in shared:
        start, end = header[name_by_content[tensor.raw_data]]["data_offsets"]
        onnx.external_data_helper.set_external_data(
            tensor, WEIGHTS_FILE, data_start + start, end - start
        )
        tensor.ClearField("raw_data")
    return content
