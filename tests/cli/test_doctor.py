"""The self-check, and `doctor`."""

import hashlib
import json
import shutil
import threading

import numpy as np
import onnxruntime
import pytest

from whitener_edge import Denoiser, WhitenerError
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.runners import self_check
from whitener_edge.sdk import diagnosis


def test_the_built_in_picture_never_changes():
    """Every stored bundle holds its result for this picture."""
    assert hashlib.sha256(self_check.picture()).hexdigest()[:16] == "020d54158ec4ecff"


def test_a_graph_that_gives_a_wrong_picture_is_not_used(monkeypatch):
    real = Bundle.core

    def core(bundle, precision, target):
        model = real(bundle, precision, target)
        for tensor in model.graph.initializer:
            if precision == "int8" and len(tensor.dims) == 4:  # as if large weights saturated
                tensor.raw_data = np.frombuffer(tensor.raw_data, np.int8).clip(-40, 40).tobytes()
        return model

    monkeypatch.setattr(Bundle, "core", core)
    with pytest.raises(WhitenerError, match="wrong picture"):
        Denoiser(precision="int8")
    assert Denoiser().info.precision == "fp32"


def test_a_cuda_provider_that_does_not_start_is_not_reported_as_a_gpu(machine, monkeypatch, caplog):
    real = onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda model, options, providers: real(model, options)
    )
    assert Denoiser(backend="onnxruntime").info.device == "cpu"
    assert "cuDNN" in caplog.text

    monkeypatch.setattr(real, "get_providers", lambda _: ["CUDAExecutionProvider"])
    assert Denoiser(backend="onnxruntime").info.precision == "fp16"
    assert Denoiser(backend="onnxruntime", precision="int8").info.device == "cpu"


def test_a_cuda_provider_that_is_old_or_needs_the_cpu_gets_a_warning(machine, monkeypatch, caplog):
    """The real library refuses a strict session here, since every operation needs the CPU."""
    real = onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(real, "get_providers", lambda _: ["CUDAExecutionProvider"])
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda model, options, providers: real(model, options)
    )
    assert Denoiser(backend="onnxruntime", temporal=False).info.device != "cpu"
    assert "part of the model on the CPU" in caplog.text

    monkeypatch.setattr(onnxruntime, "__version__", "1.24.2")
    assert Denoiser(backend="onnxruntime", temporal=False).info.device == "cpu"
    assert "1.24.2; upgrade" in caplog.text


def test_doctor_names_what_works_and_the_fix_for_the_rest(cli):
    report = json.loads(cli("doctor", "--json").stdout)
    found = {each["name"]: each for each in report["backends"]}
    assert report["installed"]["numpy"] == np.__version__
    assert found["onnxruntime, CPU, int8"]["works"]
    assert not found["tensorrt, GPU"]["works"]
    assert "driver" in found["tensorrt, GPU"]["detail"]
    assert "self-check" in cli("doctor").stdout


def test_doctor_exits_1_when_no_backend_passes(cli, tmp_path):
    manifest = shutil.copytree(Bundle("fast").folder, tmp_path / "mine") / "model.json"
    fields = json.loads(manifest.read_text())
    for entry in fields["graphs"]:
        entry["self_check_psnr"] = 101
    manifest.write_text(json.dumps(fields))
    assert "wrong picture" in cli("doctor", "--model", "mine", status=1).stdout


def test_doctor_checks_each_precision_on_a_gpu(machine):
    working = [each.name for each in diagnosis.backends(Bundle("fast")) if each.works]
    assert working[:3] == [f"tensorrt, GPU, {precision}" for precision in ("fp32", "fp16", "int8")]
    assert diagnosis.gpu().detail == "Stand-in GPU, compute capability 8.7, driver for CUDA 12.6"


@pytest.mark.parametrize(("hangs", "detail"), [(False, "64x48 at 25 fps"), (True, "no frame")])
def test_doctor_tries_a_camera_and_does_not_hang_with_it(monkeypatch, hangs, detail):
    released = threading.Event()

    class Capture:
        def __init__(self, *_):
            self.isOpened, self.release = lambda: True, lambda: None
            self.get = {3: 64, 4: 48, 5: 25.0}.get

        def read(self):
            released.wait(30 * hangs)
            return True, np.zeros((48, 64, 3), np.uint8)

    monkeypatch.setattr("cv2.VideoCapture", Capture)
    monkeypatch.setattr("sys.platform", "darwin")  # Linux's cameras are tried in test_v4l2.py
    monkeypatch.setattr(diagnosis, "_CAMERA_SECONDS", 0.1 if hangs else 30)
    camera = next(diagnosis.cameras())
    released.set()
    assert (camera.works, detail in camera.detail) == (not hangs, True)
