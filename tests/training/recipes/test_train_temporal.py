import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")

from whitener_edge import Denoiser
from whitener_edge.metrics import psnr
from whitener_edge.phantom import Phantom
from whitener_edge.synthesis.scenes import Scenes
from whitener_edge.training.loop import Budget, train
from whitener_edge.training.recipes.temporal import METHOD, TemporalObjective, TemporalRecipe
from whitener_edge.training.run import TrainingRun, run_recipe

PICTURES = [Phantom(160, 200, seed).clean(0) for seed in range(3)]


def test_a_few_steps_lower_the_loss(tmp_path):
    recipe = TemporalObjective(Scenes(PICTURES, 0), seed=0)
    batch = [torch.from_numpy(part) for part in recipe.batch(np.random.default_rng(1), 4)]
    before = recipe.loss(*batch).item()
    train(recipe, Budget(5, steps=40), 0, tmp_path / "checkpoint", lambda *_: None, METHOD)
    assert recipe.loss(*batch).item() < before - 0.1


def test_training_on_writes_a_bundle_that_streams(tmp_path, quick_calibration, denoise, phantom):
    for number, picture in enumerate(PICTURES):
        cv2.imwrite(str(tmp_path / f"{number}.png"), picture)
    out = tmp_path / "new" / "mine"
    run_recipe(TemporalRecipe, TrainingRun(tmp_path, out, Budget(5, 2), 0, "temporal", 1e-5))
    with Denoiser(precision=denoise.info.precision, temporal=out) as mine:
        frames = list(map(phantom.noisy, range(4)))
        ours, shipped = ([*map(each.stream(), frames)][-1] for each in (mine, denoise))
    assert psnr(ours, shipped) > 46
