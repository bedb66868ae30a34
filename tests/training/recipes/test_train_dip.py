"""`train iqa`, `train dip-stop` and `train dip-start`."""

import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")

from safetensors.torch import load_file, save_file

from whitener_edge import QualityScorer
from whitener_edge.errors import TrainingError
from whitener_edge.export import export
from whitener_edge.networks.dip import PaperSkipNet
from whitener_edge.networks.iqa import MobileNetIqa
from whitener_edge.networks.sharpness import SharpnessBranch
from whitener_edge.offline import DeepImagePrior
from whitener_edge.offline.dip import fitting
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.runners.scorer import BIN_SCORES
from whitener_edge.training.loop import Budget
from whitener_edge.training.recipes.dip_start import DipStartRecipe
from whitener_edge.training.recipes.iqa import fit_examples
from whitener_edge.training.recipes.iqa.labels import (
    label_of,
    limit_of_defocus,
    limit_of_streak,
    score_of,
    score_of_psnr,
)
from whitener_edge.training.recipes.iqa.objective import earth_movers_distance
from whitener_edge.training.recipes.iqa.recipe import DipStopRecipe, IqaRecipe, from_imagenet
from whitener_edge.training.run import TrainingRun, run_recipe


def silent(*_):
    pass


@pytest.fixture
def data(tmp_path, phantom, denoise):
    (tmp_path / "data").mkdir()
    cv2.imwrite(str(tmp_path / "data/0.png"), denoise(phantom.noisy(0))[:128, :192])
    return tmp_path / "data"


@pytest.fixture
def published(monkeypatch, tmp_path):
    """Random weights under the published names, in place of the download."""
    pytest.importorskip("huggingface_hub")
    weights = {
        f"{name}.{key}": tensor
        for name, layer in MobileNetIqa().published_layers()
        for key, tensor in layer.state_dict().items()
    }
    save_file(weights, tmp_path / "imagenet")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: tmp_path / "imagenet")
    return weights


def test_labels_are_the_papers():
    labels = label_of(score_of_psnr(np.array([20.0, 30, 40]), worst=20, best=40))
    assert labels.sum(1) == pytest.approx(1)
    assert labels @ BIN_SCORES == pytest.approx([2.5, 5, 7.5], abs=0.08)
    assert np.sqrt(labels[1] @ (BIN_SCORES - 5) ** 2) == pytest.approx(1.5, abs=0.05)


def test_labels_put_a_bad_frame_under_a_denoised_frame_of_a_busier_scene(phantom):
    busy = phantom.clean(0) / np.float32(255)
    good = score_of(busy + np.float32(0.015), busy)  # 36 dB
    smooth = cv2.GaussianBlur(busy, (0, 0), 3)
    assert score_of(cv2.GaussianBlur(smooth, (0, 0), 6), smooth, limit_of_defocus(6)) < good
    for exposed in (busy * 0, busy * 0.15, np.minimum(4 * busy, 1)):
        assert score_of(exposed, exposed) < good


def test_labels_put_a_long_streak_under_a_denoised_frame(phantom):
    busy = phantom.clean(0) / np.float32(255)
    streaked = cv2.blur(cv2.GaussianBlur(busy, (0, 0), 1), (25, 1))
    assert score_of(streaked, busy, limit_of_streak(25)) < score_of(busy + np.float32(0.03), busy)


@pytest.mark.parametrize("angle", [0, 35, 90, 160])
def test_the_sharpness_branch_sees_a_streak_in_any_direction(angle):
    kernel = np.zeros((21, 21), np.float32)
    kernel[10] = 1 / 21
    kernel = cv2.warpAffine(kernel, cv2.getRotationMatrix2D((10, 10), angle, 1), (21, 21))
    sharp = np.random.default_rng(angle).random((128, 128, 3), np.float32)
    crops = torch.from_numpy(np.array([sharp, cv2.filter2D(sharp, -1, kernel), 0 * sharp + 0.7]))
    mean, weakest, _ = SharpnessBranch(128, 1, 1).measures(crops).chunk(3, 1)
    assert weakest[0, 1] > -0.15
    assert weakest[1, 1] < -0.6
    assert (mean[2].exp() < 0.04).all()  # a flat picture has no detail


def test_the_loss_grows_with_the_distance_between_bins():
    bins = torch.eye(10)
    assert earth_movers_distance(bins[0], bins[[1, 9]]).tolist() == pytest.approx(
        [0.1**0.5, 0.9**0.5]
    )


@pytest.mark.parametrize("recipe", [IqaRecipe, DipStopRecipe])
def test_a_scorer_trains_in_two_stages_and_exports(
    monkeypatch, tmp_path, data, published, pictures, recipe
):
    monkeypatch.setattr(fit_examples, "_GUIDED_STEPS", (2, 3, 4))
    run_recipe(recipe, TrainingRun(data, tmp_path / "mine", Budget(5, 2)))
    first, second = (load_file(tmp_path / f"mine{n}.checkpoint") for n in (".head", ""))
    frozen = published["blocks.5.0.conv.weight"]
    assert (first["network/last.conv.weight"] == frozen).all()
    assert (second["network/last.conv.weight"] != frozen).any()

    export(tmp_path / "mine.checkpoint", tmp_path / "again", precision="fp32")
    one, other = (QualityScorer(tmp_path / name)(pictures[0]) for name in ("mine", "again"))
    assert one == pytest.approx(other, abs=1e-4)


def test_folding_the_norms_changes_nothing():
    network, crops = MobileNetIqa(), torch.rand(4, 128, 128, 3)
    for _ in range(30):
        network(crops)
    assert torch.allclose(network.folded()(crops), network.eval()(crops), atol=1e-5)


def test_a_failed_download_names_the_way_out(monkeypatch, published):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: open("/no/such/file"))  # noqa: SIM115
    with pytest.raises(TrainingError, match="--start iqa"):
        from_imagenet()


def test_dip_start_writes_a_bundle_that_dip_takes(cli, tmp_path, data, pictures):
    cli("train", "dip-start", data, "--out", "mine", "--steps", 3, "--start", "dip-start")
    mine, shipped = Bundle(tmp_path / "mine"), Bundle("dip-start")
    assert 0 < np.abs(mine.weights()["head.weight"] - shipped.weights()["head.weight"]).max() < 0.01
    with DeepImagePrior(start=tmp_path / "mine") as prior:
        assert not prior(pictures[0][:48, :48]).diverged


def test_the_papers_start_is_a_fit_to_one_picture(monkeypatch, tmp_path, data):
    monkeypatch.setattr(fitting, "PaperSkipNet", lambda: PaperSkipNet(8))
    losses = []
    job = (data, tmp_path / "mine", Budget(5, 45))
    run = TrainingRun(*job, on_step=lambda _, now: losses.append(now.loss), preset="paper")
    run_recipe(DipStartRecipe, run)
    assert losses[-1] < losses[0] / 2
    DeepImagePrior(preset="paper", start=tmp_path / "mine").close()
