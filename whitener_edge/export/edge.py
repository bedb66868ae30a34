"""Exporting a trained edge denoiser as a bundle."""

from collections.abc import Sequence
from pathlib import Path

import torch
from pydantic import JsonValue

from whitener_edge.arrays import Array
from whitener_edge.calibration.quantise import quantise
from whitener_edge.export.tracing import trace
from whitener_edge.export.writing import write_bundle
from whitener_edge.networks.edge import EdgeDenoiser, to_blocks
from whitener_edge.runtime.manifest import GraphEntry, Manifest, SizeRule


def export_edge(
    network: EdgeDenoiser, folder: Path, examples: Sequence[Array], training: dict[str, JsonValue]
) -> None:
    """Write FP32 and INT8 graphs, calibrated on `examples`: noisy float BGR pictures."""
    blocks = [to_blocks(torch.from_numpy(noisy)[None]).numpy() for noisy in examples]
    core = trace(network)
    int8 = quantise(core, blocks)
    graphs = {GraphEntry(file="fp32.onnx", precision="fp32", targets=("cpu", "tensorrt")): core}
    for target, graph in int8.graphs.items():
        graphs[GraphEntry(file=f"int8-{target}.onnx", precision="int8", targets=(target,))] = graph
    manifest = Manifest(
        kind="denoiser",
        architecture="edge",
        channels="bgr",
        size_rule=SizeRule(
            block=network.block, multiple=network.size_multiple, reach=network.reach
        ),
        graphs=tuple(graphs),
        sha256={},
        training=training,
        calibration={
            "examples": len(examples),
            "psnr_against_fp32": round(int8.psnr_against_fp32, 2),
        },
    )
    weights = {name: tensor.contiguous().numpy() for name, tensor in network.state_dict().items()}
    write_bundle(folder, manifest, {entry.file: graph for entry, graph in graphs.items()}, weights)
