"""`export --standalone`: its files run with ONNX Runtime alone, from Python and from C++."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from live_parts import lacking, program

from whitener_edge import Denoiser
from whitener_edge.export import export
from whitener_edge.export.device_frames import DeviceFrames
from whitener_edge.export.standalone import write_standalone
from whitener_edge.frames.pixel_layouts import PixelLayout
from whitener_edge.runtime.bundle import Bundle

SIZE = (100, 70)
CPU_FILES = {"fp32": "fp32.onnx", "fp16": "fp16.onnx", "int8": "int8-cpu.onnx"}


def results_alone(file, frames):
    """Follow the contract, with nothing of whitener-edge."""
    session = onnxruntime.InferenceSession(file.read_bytes())
    names = [each.name for each in session.get_outputs()]
    types = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8}
    state = {each.name: np.zeros(each.shape, types[each.type]) for each in session.get_inputs()[1:]}
    for frame in frames:
        outputs = dict(zip(names, session.run(names, {"frame": frame, **state}), strict=True))
        state = {name: outputs[f"next/{name}"] for name in state}
        yield outputs["result"]


def largest_difference(results, wanted):
    return np.abs(np.array(list(results), int) - list(wanted)).max()


@pytest.fixture(scope="module")
def cpp_example(tmp_path_factory):
    source, build = Path(__file__).parents[2] / "examples/cpp", tmp_path_factory.mktemp("build")
    if not (prefix := os.environ.get("WHITENER_EDGE_ONNXRUNTIME")):
        lacking("needs ONNX Runtime's C++ library; see docs/development.md")
    flags = {
        "LDFLAGS": f"-L{prefix}/lib -Wl,-rpath,{prefix}/lib",
        "CXXFLAGS": "-Wall -Wextra -Werror",
    }
    command = [program("cmake"), "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}"]
    subprocess.run(command, env=os.environ | flags, check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    return build / "denoise_stream"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """The shipped graphs stand in for a new calibration, which other tests cover."""
    folder = tmp_path_factory.mktemp("export") / "bundle"
    shutil.copytree(Bundle("fast").folder, folder)
    write_standalone(folder, DeviceFrames(*SIZE, PixelLayout(), 8), Bundle("temporal"))
    return folder


@pytest.fixture(scope="module")
def clip(phantom):
    return [phantom.noisy(number)[80:150, 100:200].copy() for number in range(8)]


@pytest.mark.parametrize("precision", CPU_FILES)
def test_each_file_gives_the_sdks_stream(bundle, clip, precision):
    results = results_alone(bundle / "standalone" / CPU_FILES[precision], clip)
    assert (
        largest_difference(results, map(Denoiser(bundle, precision=precision).stream(), clip)) <= 1
    )


@pytest.mark.parametrize("name", ["fp32", "fp16", "int8-tensorrt"])
def test_tensorrt_builds_the_file(bundle, rtx_build, name):
    assert len(rtx_build(onnx.load(bundle / f"standalone/{name}.onnx"))) > 100_000


def test_the_cpp_example_passes_the_vectors_and_gives_the_sdks_stream(bundle, clip, cpp_example):
    def run(*arguments, frames):
        return subprocess.run(
            [cpp_example, *arguments], input=frames, capture_output=True, cwd=bundle / "standalone"
        )

    vectors = (bundle / "standalone/frames.bin").read_bytes()
    contract = (bundle / "standalone/README.md").read_text()
    rows = re.findall(r"\| `(\S+)` \| `(\S+)` \| (\S+) dB", contract)
    assert len(rows) == 4
    for row in rows:
        if row[0] in CPU_FILES.values():
            assert run(*row, frames=vectors).stdout.endswith(b"pass\n")
    assert run(*rows[0], frames=vectors[::-1]).stdout.endswith(b"FAIL\n")
    assert b"cut off" in run("fp32.onnx", frames=vectors[:-1]).stderr

    results = np.frombuffer(run("int8-cpu.onnx", frames=b"".join(clip)).stdout, np.uint8)
    assert (
        largest_difference(results.reshape(-1, 70, 100, 3), map(Denoiser(bundle).stream(), clip))
        <= 1
    )


@pytest.mark.parametrize(
    "options",
    [
        {"pixel_format": "nv12", "yuv": "bt709"},
        {"pixel_format": "bayer_bggr", "bit_depth": 10, "black_level": 64},
    ],
    ids=str,
)
def test_a_devices_pixels_give_the_sdks_stream_and_the_vectors(tmp_path, options):
    export("fast", tmp_path / "new", precision="fp32", standalone=True, size=SIZE, **options)
    folder, dtype = tmp_path / "new/standalone", np.uint16 if "bit_depth" in options else np.uint8
    frames, expected = (
        np.fromfile(folder / name, dtype).reshape(3, -1, 100)
        for name in ("frames.bin", "fp32.results.bin")
    )
    assert largest_difference(results_alone(folder / "fp32.onnx", frames), expected) == 0
    assert (
        largest_difference(map(Denoiser(tmp_path / "new", **options).stream(), frames), expected)
        <= 1
    )
    assert largest_difference(frames, expected) > 10


def test_a_replaced_bundle_keeps_no_old_standalone_file(cli, tmp_path):
    common = ("export", "fast", "--out", "new", "--precision", "fp32", "--overwrite")
    cli(*common, "--standalone", "--size", "32x32", "--temporal", "off", "--pixel-format", "grey")
    graph = onnx.load(tmp_path / "new/standalone/fp32.onnx").graph
    assert [each.name for each in (*graph.input, *graph.output)] == ["frame", "result"]
    cli(*common)
    assert not (tmp_path / "new/standalone").exists()
