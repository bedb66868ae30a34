import json
import pickle

import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")

from safetensors.torch import load_file

from whitener_edge import Denoiser, WhitenerError
from whitener_edge.export.checkpoints import read_checkpoint
from whitener_edge.metrics import psnr
from whitener_edge.networks.catalogue import network_with
from whitener_edge.networks.edge import EdgeDenoiser, to_blocks
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.synthesis.scenes import Scenes
from whitener_edge.training import loop
from whitener_edge.training.data.replay_pool import echoed
from whitener_edge.training.invention import invention
from whitener_edge.training.loop import Budget, train
from whitener_edge.training.losses import clinical_loss, seams
from whitener_edge.training.recipes.edge import EdgeObjective
from whitener_edge.training.soap import Soap


class Regression:
    """A linear fit with inputs so correlated that plain Adam would stall."""

    learning_rate = 0.05
    identity = "regression"

    def __init__(self):
        torch.manual_seed(0)
        self.network = torch.nn.Linear(6, 3)

    def batch(self, rng, count):
        return [
            (rng.normal(size=(2 * count, 1)) + 0.05 * rng.normal(size=(2 * count, 6))).astype(
                np.float32
            )
        ]

    def loss(self, inputs):
        with torch.autocast(inputs.device.type, enabled=False):
            return (self.network(inputs) - (inputs[:, :3] - inputs[:, 3:])).square().mean()


def fit(checkpoint, budget, seed=0, report=lambda *_: None):
    recipe = Regression()
    return recipe.network.weight, train(recipe, budget, seed, checkpoint, report)


def test_the_loop_solves_an_ill_conditioned_problem(tmp_path):
    weight, _ = fit(tmp_path / "a", Budget(5, steps=400))
    assert torch.allclose(weight, torch.cat([torch.eye(3), -torch.eye(3)], 1), atol=0.02)


def test_a_gradient_that_vanishes_after_the_first_step_throws_nothing_far():
    bias = torch.zeros(4)
    optimiser = Soap([("bias", bias)])
    for number, size in ((1, 1.0), (2, 0.0)):
        optimiser.step([torch.full((4,), size)], torch.tensor(0.01), torch.tensor(float(number)))
        optimiser.refresh_bases(number)
    assert -0.05 < bias.min() < 0


def test_echoes_keep_an_examples_parts_together_and_forget_old_ones():
    batches = ([numbers, -numbers[:, None]] for numbers in torch.arange(200).reshape(50, 4))
    *_, (numbers, negatives) = echoed(batches, 10, 5 * 64, torch.device("cpu"), 0)
    assert torch.equal(numbers, -negatives[:, 0])
    assert len(numbers) == 40
    assert 180 <= numbers.min() < 190 < numbers.max()


def test_a_resumed_run_ends_exactly_like_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # a GPU's echoes are not stored

    def interrupt(_, progress):
        if progress.steps == 25:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_SECONDS_PER_CHECKPOINT", 0)
    budget, steps = Budget(5, steps=60), []
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "a", budget, report=interrupt)
    resumed, _ = fit(tmp_path / "a", budget, report=lambda _, now: steps.append(now.steps))
    assert steps == list(range(26, 61))
    assert torch.equal(resumed, fit(tmp_path / "b", budget)[0])
    assert not torch.equal(resumed, fit(tmp_path / "c", budget, seed=1)[0])


def test_minutes_end_a_run_and_count_across_a_resume(tmp_path):
    _, first = fit(tmp_path / "a", Budget(0.03))
    assert first.seconds >= 1.8
    assert fit(tmp_path / "a", Budget(0.03))[1].steps == first.steps


def test_a_foreign_or_damaged_checkpoint_is_refused(tmp_path):
    fit(tmp_path / "a", Budget(5, steps=1))
    with pytest.raises(WhitenerError, match="another job"):
        fit(tmp_path / "a", Budget(5, steps=2), seed=1)
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:-9])
    with pytest.raises(WhitenerError, match="damaged"):
        fit(tmp_path / "a", Budget(5, steps=2))


def test_the_loss_minds_a_faded_or_false_spot_and_a_cast_more_than_other_errors_of_their_size():
    findings = torch.zeros(1, 32, 32, 1, dtype=torch.uint8)
    findings[:, 8:13, 8:13] = 1
    painted = findings * torch.tensor([-0.1, -0.1, 0])
    grain = 0.01 * torch.randn(1, 32, 32, 3, generator=torch.manual_seed(0))

    places = to_blocks(findings).flatten().nonzero().T
    listed = (places, to_blocks(painted).reshape(1, -1, 3)[:, places[0]], torch.ones_like(places))
    heights = torch.full((1, 10), 9.0)

    def loss(error):
        pictures = map(to_blocks, (painted + error, painted + grain, painted))
        return clinical_loss(*pictures, *listed, heights, torch.ones(1))

    for harm in (-0.5 * painted, 0.5 * painted, 0.5 * painted.roll(12, 1)):
        assert loss(harm) > loss(grain * harm.norm() / grain.norm()) + 0.5
    assert loss(torch.full_like(grain, 0.01)) > loss(grain) + 1
    faded = loss(-0.5 * painted)
    heights[:] = 2  # the noise hides the spot
    assert loss(-0.5 * painted) < faded - 0.1


def test_colour_that_the_input_lacks_counts_even_if_it_is_true():
    red = torch.zeros(1, 32, 32, 3)
    red[:, 8:13, 8:13, :2] = -0.03
    brown = red.mean(3, keepdim=True).expand_as(red)

    def invented(*pictures):
        return invention(*(to_blocks(0.5 + each) for each in pictures), torch.ones(1)).item()

    assert invented(red, red, red) == invented(brown, brown, brown) == 0
    assert invented(red, brown, brown) > invented(red, brown, red) > 0


def test_training_can_start_from_a_shipped_model(phantom):
    start, _ = read_checkpoint(Bundle("fast").folder / "weights.safetensors")
    scenes = Scenes([phantom.clean(0)], 0)
    recipe = EdgeObjective(scenes, 0, start)
    assert recipe.identity != EdgeObjective(scenes, 0).identity
    torch.testing.assert_close(recipe.trained().state_dict(), start.state_dict())


def test_batches_can_be_drawn_in_a_spawned_worker(phantom):
    draw = EdgeObjective(Scenes([phantom.clean(0)], 0), seed=0).batch
    here, there = (
        each(np.random.default_rng(1), 4) for each in (draw, pickle.loads(pickle.dumps(draw)))
    )
    assert all(map(np.array_equal, here, there))


def test_a_batch_lists_the_pixels_of_its_findings(phantom):
    scenes = Scenes([phantom.clean(0)], 0)
    _, _, places, painted, findings, *_ = EdgeObjective(scenes, 0).batch(
        np.random.default_rng(1), 6
    )
    rng = np.random.default_rng(1)
    for crop in range(6):
        example = scenes.draw(rng, 128)
        whole = to_blocks(torch.from_numpy(example.painted)[None]).reshape(-1, 3)
        assert np.array_equal(whole[places[crop]], painted[crop])
        assert np.count_nonzero(findings[crop]) == min(1536, np.count_nonzero(example.findings))
    assert findings.any()


def test_seams_tell_a_blocky_ramp_from_a_smooth_one():
    ramp = torch.arange(32.0)[None, :, None, None].expand(1, 32, 32, 3)
    assert seams(to_blocks(ramp / 1000)) < 1e-4
    assert seams(to_blocks(ramp // 4 * 4 / 1000)) > 1


@pytest.mark.parametrize("large", [False, True])
@torch.no_grad()
def test_each_size_trains_is_known_by_its_weights_and_keeps_to_its_reach(phantom, large):
    recipe = EdgeObjective(Scenes([phantom.clean(0)], 0), 0, large=large)
    assert recipe.loss(*map(torch.from_numpy, recipe.batch(np.random.default_rng(0), 2))).isfinite()
    network = network_with(recipe.network.state_dict())
    assert network.large == large
    for row in range(30, 34):
        spoilt = torch.zeros(1, 64, 4, 48).index_fill(1, torch.tensor(row), torch.nan)
        assert 4 * (network(spoilt).isnan().nonzero()[:, 1] - row).abs().max() + 3 <= network.reach


@pytest.mark.parametrize("model", ["fast", "best"])
def test_the_shipped_weights_and_graph_are_the_same_network(phantom, model):
    network = EdgeDenoiser(large=model == "best")
    stored = load_file(Bundle(model).folder / "weights.safetensors")
    network.load_state_dict({name: stored[name] for name in network.state_dict()})
    frame = phantom.noisy(0)
    expected = network(to_blocks(torch.from_numpy(frame)[None] / 255)).clamp(0, 1) * 255
    result = to_blocks(torch.from_numpy(Denoiser(model, precision="fp32")(frame))[None])
    assert (result - expected).abs().max() < 0.51


def test_train_edge_writes_a_bundle_that_denoises(cli, tmp_path, phantom, quick_calibration):
    (tmp_path / "data" / "scope").mkdir(parents=True)
    for number in range(3):
        cv2.imwrite(str(tmp_path / f"data/scope/{number}.png"), phantom.clean(40 * number))
    cv2.imwrite(str(tmp_path / "data/deep.png"), phantom.clean(0)[..., 1].astype(np.uint16) * 16)
    command = ("train", "edge", "data", "--out", "mine", "--steps", 40, "--seed", 5)
    cli(*command)

    training = json.loads((tmp_path / "mine/model.json").read_text())["training"]
    assert (training["steps"], training["seed"], training["pictures"]) == (40, 5, 4)
    noisy, clean = phantom.noisy(7)[:203, :301], phantom.clean(7)[:203, :301]
    int8, fp32 = (Denoiser(tmp_path / "mine", precision=p)(noisy) for p in ("int8", "fp32"))
    assert psnr(int8, clean) > psnr(noisy, clean) + 1
    assert psnr(int8, fp32) > 45
    assert b".py" not in (tmp_path / "mine/fp32.onnx").read_bytes()
    from_checkpoint = read_checkpoint(tmp_path / "mine.checkpoint")[0].state_dict()
    stored = Bundle(tmp_path / "mine").weights()
    assert all(np.array_equal(from_checkpoint[name], array) for name, array in stored.items())
    assert "--overwrite" in cli(*command, status=1).stderr
