"""`export` of a bundle, which needs no torch."""

import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

from whitener_edge import Denoiser, WhitenerError
from whitener_edge.calibration.precision import quantise
from whitener_edge.calibration.precision.ranges import entropy_cut
from whitener_edge.export import GateError, export
from whitener_edge.metrics import psnr
from whitener_edge.runtime.bundle import Bundle

pytestmark = pytest.mark.usefixtures("quick_calibration")


@pytest.fixture(scope="module")
def clip(tmp_path_factory, phantom):
    """Six dim frames of one scene: far narrower than what the model will meet."""
    folder = tmp_path_factory.mktemp("patient-0417")
    for number in range(6):
        cv2.imwrite(str(folder / f"{number}.png"), phantom.noisy(number) // 4)
    return folder


def scale_ranges(monkeypatch, factor, only=""):
    real = quantise.candidate_ranges

    def scaled(statistics, source):
        by = factor if only in ("", source) else 1
        return {"min-max": tuple(by * end for end in real(statistics, source)["min-max"])}

    monkeypatch.setattr(quantise, "candidate_ranges", scaled)


def test_the_command_writes_a_gated_bundle_without_torch(
    tmp_path, clip, phantom, rtx_build_if_here
):
    program = "import sys; sys.modules['torch'] = None\n"
    program += "from whitener_edge.cli.app import main; main()"
    command = [
        sys.executable,
        "-c",
        program,
        "export",
        "fast",
        "--out",
        "new",
        "--calibration",
        clip,
    ]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert all(check in printed for check in ("worst frame", "colour cast", "banding", "spot"))

    stored = (tmp_path / "new/model.json").read_text()
    manifest = json.loads(stored)
    assert {row["graph"] for row in manifest["gate"]} == {"fp16", "int8-cpu", "int8-tensorrt"}
    assert {"min-max", "percentile 94", "entropy"} < manifest["calibration"][
        "psnr_by_method"
    ].keys()
    assert manifest["calibration"]["frames_held_out"] == 1
    assert manifest["training"] == Bundle("fast").manifest.training
    assert "0417" not in stored
    assert Bundle(tmp_path / "new").weights().keys() == Bundle("fast").weights().keys()
    rtx_build_if_here(tmp_path / "new")

    # The dim clip has not narrowed the ranges.
    clean = phantom.clean(0)
    noisy = np.clip(clean + np.random.default_rng(0).normal(0, 40, clean.shape), 0, 255).astype(
        "u1"
    )
    int8, fp32 = (Denoiser(tmp_path / "new", precision=p)(noisy) for p in ("int8", "fp32"))
    assert psnr(int8, clean) > psnr(fp32, clean) - 0.15


@pytest.mark.parametrize("factor", [0.05, 30])
def test_a_bad_calibration_fails_the_gate_and_leaves_nothing(tmp_path, clip, monkeypatch, factor):
    scale_ranges(monkeypatch, factor)
    monkeypatch.setattr(quantise, "_MOST_WORK_IN_FLOAT", 0.2)
    with pytest.raises(GateError, match=r"int8-cpu PSNR.*int8-tensorrt PSNR") as raised:
        export("fast", tmp_path / "new", calibration=clip)
    assert all(row.passed for row in raised.value.rows if row.graph == "fp16")
    assert not list(tmp_path.iterdir())


def test_a_sensitive_layer_is_left_in_float(tmp_path, monkeypatch):
    plan = quantise.LayerPlan(Bundle("fast").core("fp32", "cpu"))
    (layer,) = (each for each in plan.layers.values() if each.label == "decode4.0")
    scale_ranges(monkeypatch, 60, only=layer.output)
    floats = export("fast", tmp_path / "new").calibration["layers_in_float"]
    assert set(floats["int8-cpu"][:2]) == {"decode4.0", "decode4.2"}
    assert floats["int8-tensorrt"][0] == "decode4.2"


def test_a_failing_command_exits_1_and_keeps_the_old_bundle(cli, tmp_path):
    shutil.copytree(Bundle("fast").folder, tmp_path / "old")
    failing = ("--precision", "fp16", "--min-psnr", 89)
    done = cli("export", "fast", "--out", "old", "--overwrite", *failing, status=1)
    assert "FAILS" in done.stdout
    assert "gate failed" in done.stderr.splitlines()[-1]
    assert Bundle(tmp_path / "old").manifest == Bundle("fast").manifest
    assert [path.name for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("precision", "written"), [("fp32", ["fp32"]), ("fp16", ["fp32", "fp16"])])
def test_precision_is_the_lowest_that_is_written(tmp_path, precision, written):
    shutil.copytree(Bundle("fast").folder, tmp_path / "new")
    manifest = export("fast", tmp_path / "new", precision=precision, overwrite=True)
    assert [entry.precision for entry in manifest.graphs] == written
    assert sorted(path.stem for path in tmp_path.glob("new/*.onnx")) == sorted(written)
    assert Denoiser(tmp_path / "new").info.precision == "fp32"


def test_engines_built_ahead_are_the_ones_that_a_run_asks_for(tmp_path, clip, machine, phantom):
    export("fast", tmp_path / "new", precision="fp16", calibration=clip, engine=True)
    built = machine.counts["builds"]
    with Denoiser(tmp_path / "new", strength=0.5) as denoise:
        denoise(phantom.noisy(0))
    assert denoise.info.backend == "tensorrt"
    assert machine.counts["builds"] == built

    camera = {"pixel_format": "yuyv", "yuv": "bt709"}
    export("fast", tmp_path / "yuyv", precision="fp32", engine=True, size=(64, 48), **camera)
    built = machine.counts["builds"]
    with Denoiser(tmp_path / "yuyv", **camera) as denoise:
        denoise.stream()(np.zeros((48, 64, 2), np.uint8))
    assert machine.counts["builds"] == built

    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    with pytest.raises(WhitenerError, match="XDG_CACHE_HOME"):
        export("fast", tmp_path / "other", engine=True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"model": "fsat"}, "no model 'fsat'"),
        ({"model": "mine/model.json"}, "give its folder"),
        ({"model": "mine", "out": "./mine", "overwrite": True}, "same as"),
        ({"out": Bundle("fast").folder, "overwrite": True}, "same as"),
        ({"model": "mine/weights.safetensors", "out": "mine", "overwrite": True}, "same as"),
        ({"out": "mine"}, "--overwrite"),
        ({"out": "mine/fp32.onnx", "overwrite": True}, "is a file"),
        ({"calibration": "nowhere"}, "nowhere does not exist"),
        ({"calibration": "mine"}, "no picture or video"),
        ({"calibration": "mine/model.json"}, "as a video"),
        ({"precision": "int4"}, "int4"),
        ({"size": (640, 480)}, "--engine"),
        ({"standalone": True}, "--size"),
        ({"standalone": True, "size": (64, 47), "pixel_format": "nv12"}, "even"),
        ({"standalone": True, "size": (64, 48), "model": "iqa"}, "needs a denoiser"),
        (
            {"standalone": True, "size": (8, 8), "pixel_format": "bayer_rggb", "bit_depth": 10},
            "--black-level",
        ),
        ({"engine": True}, "no NVIDIA driver"),
    ],
)
def test_a_bad_request_is_refused_and_writes_nothing(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(Bundle("fast").folder, "mine")
    with pytest.raises(WhitenerError, match=cause):
        export(**{"model": "fast", "out": "new"} | arguments)
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


def test_entropy_cuts_a_lone_outlier_and_keeps_an_even_spread():
    magnitudes = np.abs(np.random.default_rng(0).normal(size=200_000))
    assert 3 < 40 * entropy_cut(np.histogram([*magnitudes, 40], 2048, (0, 40))[0]) < 8
    assert entropy_cut(np.full(2048, 50)) == 1
