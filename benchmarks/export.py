"""What each precision loses against FP32, and what export takes, beside ONNX Runtime's quantiser.

    python benchmarks/export.py DATA [--model fast]

DATA is as for `quality.py`, with `clips` too. Graphs for TensorRT are simulated on the CPU.
"""

import argparse
import logging
import tempfile
import time
from pathlib import Path
from statistics import median
from types import SimpleNamespace

import numpy as np
import onnx
from processes import cli
from quality import SETS, read

from whitener_edge.calibration.examples import core_inputs
from whitener_edge.export import export
from whitener_edge.metrics import psnr
from whitener_edge.offline.bench import milliseconds
from whitener_edge.phantom import Phantom
from whitener_edge.runtime.backends.onnx_runtime import OnnxRuntime
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.runners.denoiser import DenoiserRunner

SHORT_CLIP = "pairs/clip/sensor"
OTHER_FOOTAGE = ("clips/laparoscopy.mp4", "clips/pcle_colon.mpeg", "clips/capsule")


def denoiser(core, rule, target):
    runner = DenoiserRunner(core, rule, OnnxRuntime(target=target))

    def denoise(frame):
        result = np.empty_like(frame)
        runner.run(frame, result)
        return result

    return denoise


def with_onnx_runtimes_quantiser(bundle, frames, scratch):
    """Its defaults, but for per-channel weights and convolutions only, which help it."""
    from onnxruntime.quantization import quantize_static

    logging.disable(logging.WARNING)
    inputs = ({"noisy": each} for each in core_inputs(frames, bundle.manifest.size_rule))
    onnx.save(bundle.core("fp32", "cpu"), scratch / "fp32.onnx")
    reader = SimpleNamespace(get_next=lambda: next(inputs, None))
    quantize_static(
        scratch / "fp32.onnx",
        scratch / "peer.onnx",
        reader,
        op_types_to_quantize=["Conv"],
        per_channel=True,
    )
    return onnx.load(scratch / "peer.onnx")


def report(data, model, scratch):
    given = Bundle(model)
    rule, bundles = given.manifest.size_rule, {"as given": given}
    for footage in (SHORT_CLIP, *OTHER_FOOTAGE):
        out = scratch / Path(footage).stem
        seconds, memory = cli("export", model, "--out", out, "--calibration", data / footage)
        bundles[out.name] = Bundle(out)
        floats = bundles[out.name].manifest.calibration["layers_in_float"]
        print(
            f"export on {footage}: {seconds:.1f} s, {memory:.0f} MB, in float: {floats}", flush=True
        )
    started = time.perf_counter()
    export(model, scratch / "generated")
    print(f"export in Python, with no footage: {time.perf_counter() - started:.1f} s")
    bundles["no footage"], started = Bundle(scratch / "generated"), time.perf_counter()
    peer = with_onnx_runtimes_quantiser(given, read(data / SHORT_CLIP), scratch)
    print(f"quantize_static on {SHORT_CLIP}: {time.perf_counter() - started:.1f} s")

    graphs = {
        "fp32": (given.core("fp32", "cpu"), "cpu"),
        "fp16": (given.core("fp16", "tensorrt"), "tensorrt"),
        **{
            f"int8-{target}, {name}": (bundle.core("int8", target), target)
            for name, bundle in bundles.items()
            for target in ("cpu", "tensorrt")
        },
        "quantize_static, sensor": (peer, "cpu"),
    }
    sets = [[read(data / folder) for folder in folders] for folders in SETS.values()]
    frame, exact = Phantom(720, 1280).noisy(0), 0
    print(f"\n{'PSNR, then change':28}", *(f"{name:>8}" for name in SETS), " 720p ms")
    for name, (core, target) in graphs.items():
        denoise = denoiser(core, rule, target)
        scores = np.array(
            [np.mean(list(map(psnr, map(denoise, noisy), clean))) for noisy, clean in sets]
        )
        spans = milliseconds(lambda: denoise(frame), 15) if target == "cpu" else [np.nan]  # noqa: B023
        print(
            f"{name:28}",
            *(f"{each:8.2f}" for each in scores - exact),
            f"{median(spans):8.1f}",
            flush=True,
        )
        exact = scores if name == "fp32" else exact


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="fast")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        report(arguments.data, arguments.model, Path(scratch))


if __name__ == "__main__":
    main()
