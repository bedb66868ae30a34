"""Writing a bundle's files."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import onnx
import safetensors.numpy
from onnx import numpy_helper

from whitener_edge.arrays import Array
from whitener_edge.runtime.bundle import MANIFEST_FILE, WEIGHTS_FILE
from whitener_edge.runtime.manifest import Manifest

_SMALLEST_SHARED_TENSOR = 1024  # bytes


def write_bundle(
    folder: Path,
    manifest: Manifest,
    graphs: Mapping[str, onnx.ModelProto],
    weights: Mapping[str, Array],
) -> None:
    """Write `graphs` (by file name), the network's `weights`, and `manifest` with checksums.

    The graphs are changed: they point into the weights file, so each tensor is stored once.
    """
    files = {WEIGHTS_FILE: _share_weights(graphs.values(), weights)}
    files |= {name: graph.SerializeToString() for name, graph in graphs.items()}
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    manifest = manifest.model_copy(update={"sha256": checksums})
    files[MANIFEST_FILE] = f"{manifest.model_dump_json(indent=2)}\n".encode()
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)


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
        name = name_by_content.setdefault(tensor.raw_data, f"graph/{len(stored)}")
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
