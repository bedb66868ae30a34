"""What users stored with a release opens in every later one. Never edit `released/` to pass.

The bundles are that release's shipped models, from the git history. A checkpoint is megabytes of
numbers, so `released/` has only the layout that the release wrote, and the test fills it.
"""

import io
import json
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from live_parts import lacking, program
from safetensors.numpy import save_file

from whitener_edge import Denoiser, QualityScorer
from whitener_edge.export import export
from whitener_edge.metrics import psnr
from whitener_edge.offline import DeepImagePrior
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.synthesis.scenes import Scenes

RELEASE_0_7_0 = "c7213b7"
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    command = [program("git"), "archive", f"{RELEASE_0_7_0}:whitener_edge/models"]
    archive = subprocess.run(command, cwd=HERE.parent, capture_output=True)
    if archive.returncode:
        lacking("needs a clone with the whole git history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder := tmp_path_factory.mktemp("released"), filter="data")
    return folder


@pytest.mark.parametrize("precision", ["int8", "fp16", "fp32"])
@pytest.mark.parametrize("name", ["fast", "best", "whitenner"])
def test_its_denoisers_and_its_temporal_model_run(bundles, phantom, name, precision):
    """Opening one compares its result with the one that the release stored in it."""
    with Denoiser(bundles / name, precision=precision, temporal=bundles / "temporal") as denoise:
        *_, result = map(denoise.stream(), map(phantom.noisy, range(3)))
    assert psnr(result, phantom.clean(2)) > psnr(phantom.noisy(2), phantom.clean(2)) + 2


@pytest.mark.parametrize("precision", ["int8", "fp16", "fp32"])
def test_its_scorer_runs(bundles, phantom, precision):
    with QualityScorer(bundles / "iqa", precision=precision) as score:
        assert score(phantom.clean(0)) > score(phantom.noisy(0))


def test_its_bundles_can_be_exported_again(bundles, tmp_path):
    export(bundles / "fast", tmp_path / "again", precision="fp32")
    np.testing.assert_equal(
        Bundle(tmp_path / "again").weights(), Bundle(bundles / "fast").weights()
    )


def test_its_dip_start_fits(bundles, phantom):
    pytest.importorskip("torch", reason="needs the train extra")
    noisy, clean = (each[:64, :64] for each in (phantom.noisy(0), phantom.clean(0)))
    with DeepImagePrior(
        bundles / "best", start=bundles / "dip-start", scorer=bundles / "iqa"
    ) as prior:
        assert psnr(prior(noisy).frame, clean) > psnr(noisy, clean) + 2


@pytest.mark.parametrize("name", ["edge", "temporal"])
def test_its_checkpoints_resume_and_export(tmp_path, name):
    pytest.importorskip("torch", reason="needs the train extra")
    from whitener_edge.export.checkpoints import read_checkpoint
    from whitener_edge.training import loop
    from whitener_edge.training.recipes import edge, temporal

    layout = json.loads((HERE / f"released/{name}-checkpoint-1.json").read_text())
    rng = np.random.default_rng(0)
    stored = {
        key: np.asarray(rng.uniform(0.01, 0.02, shape), np.float32)
        for key, shape in layout["shapes"].items()
    }
    save_file(stored, path := tmp_path / "old.checkpoint", layout["metadata"])
    network, training = read_checkpoint(path)
    assert (network.architecture, training["steps"]) == (name, 2)

    scenes = Scenes([np.full((96, 96, 3), 100, np.uint8)], 0)
    recipe, method = {
        "edge": (edge.EdgeObjective, None),
        "temporal": (temporal.TemporalObjective, temporal.METHOD),
    }[name]
    recipe, steps = recipe(scenes, 0), []
    loop.train(recipe, loop.Budget(5, 2), 0, path, lambda _, now: steps.append(now.steps), method)
    assert not steps  # the stored steps count
    np.testing.assert_equal(
        {f"network/{key}": each.numpy() for key, each in recipe.network.state_dict().items()},
        {key: each for key, each in stored.items() if key.startswith("network/")},
    )
