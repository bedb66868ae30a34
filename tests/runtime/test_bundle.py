import hashlib
import json
import shutil

import numpy as np
import onnx
import pytest

from whitener_edge import Denoiser, WhitenerError
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.graphs.builder import constants_of


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(Bundle("fast").folder, tmp_path / "my model")


def edit_manifest(bundle, **changes):
    manifest = bundle / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))


def assert_refused(bundle, cause):
    with pytest.raises(WhitenerError, match=cause) as raised:
        Denoiser(bundle)
    assert "\n" not in str(raised.value)


def test_a_bundle_is_accepted_by_its_path(bundle, denoise, phantom):
    assert np.array_equal(Denoiser(str(bundle))(phantom.noisy(0)), denoise(phantom.noisy(0)))


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors", "int8-cpu.onnx"])
def test_a_cut_or_missing_file_is_named(bundle, name):
    (bundle / name).write_bytes((bundle / name).read_bytes()[:-20])
    assert_refused(bundle, name)
    (bundle / name).unlink()
    assert_refused(bundle, name)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 2}, "version 2.*upgrade"),
        ({"size_rule": {"block": 0}}, r"size_rule\.block"),
        ({"size_rule": {"block": 4, "multiple": 6, "reach": 80}}, "size_rule"),
        (
            {"graphs": [{"file": "../x.onnx", "precision": "fp32", "targets": []}]},
            r"graphs\.0\.file",
        ),
    ],
)
def test_a_wrong_manifest_is_refused(bundle, changes, cause):
    edit_manifest(bundle, **changes)
    assert_refused(bundle, cause)


def test_a_bundle_with_no_gate_self_check_or_fp16_opens_whole(bundle, denoise, phantom):
    """As release 0.1.0 wrote them."""
    fields = json.loads((bundle / "model.json").read_text())
    del fields["gate"]
    fields["graphs"] = [
        {key: entry[key] for key in ("file", "precision", "targets")}
        for entry in fields["graphs"]
        if entry["precision"] != "fp16"
    ]
    weights = (bundle / "weights.safetensors").read_bytes().replace(b"self-check/", b"graph/00000")
    (bundle / "weights.safetensors").write_bytes(weights)
    fields["sha256"]["weights.safetensors"] = hashlib.sha256(weights).hexdigest()
    (bundle / "model.json").write_text(json.dumps(fields))
    assert Bundle(bundle).self_check_result() is None
    assert np.array_equal(Denoiser(bundle)(phantom.noisy(0)), denoise(phantom.noisy(0)))
    with pytest.raises(WhitenerError, match=r"no fp16 graph.*export"):
        Denoiser(bundle, precision="fp16")


def test_a_file_is_not_taken_for_a_bundle(bundle):
    assert_refused(bundle / "fp32.onnx", "give the folder")


def test_other_onnx_tools_can_read_the_graphs(bundle):
    opened = Bundle(bundle)
    for entry in opened.manifest.graphs:
        model = onnx.load(bundle / entry.file)
        onnx.checker.check_model(model)
        ours = constants_of(opened.core(entry.precision, entry.targets[0]))
        assert all(np.array_equal(array, ours[name]) for name, array in constants_of(model).items())


def test_int8_weights_cannot_saturate_a_cpu_without_vnni():
    constants = constants_of(Bundle("fast").core("int8", "cpu")).values()
    largest = max(np.abs(array.astype(int)).max() for array in constants if array.dtype == np.int8)
    assert 2 * 255 * largest < 2**15


def test_models_lists_what_is_shipped(cli):
    lines = cli("models").stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [
        ["best", "denoiser"], ["dip-start", "dip-start"], ["dip-stop", "scorer"],
        ["fast", "denoiser"], ["iqa", "scorer"],
        ["temporal", "temporal"], ["temporal-large", "temporal"], ["whitenner", "denoiser"],
    ]  # fmt: skip
    assert sum("int8" in line for line in lines) == 6
