import importlib
import math

import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")

from whitener_edge import Denoiser, WhitenerError
from whitener_edge.arrays import to_float, to_uint8
from whitener_edge.export import export
from whitener_edge.export.checkpoints import read_checkpoint
from whitener_edge.metrics import psnr
from whitener_edge.networks.catalogue import network_with
from whitener_edge.networks.edge import from_blocks, to_blocks
from whitener_edge.networks.whitenner import WhiteNNer
from whitener_edge.noise.probing import STRENGTH
from whitener_edge.runtime.backends.torch_graphs import _for_inference
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.training.loop import Budget
from whitener_edge.training.recipes.whitenner import losses
from whitener_edge.training.recipes.whitenner.objective import PRESETS, segmented
from whitener_edge.training.recipes.whitenner.recipe import WhitennerRecipe
from whitener_edge.training.run import TrainingRun, run_recipe

Y, X = (
    each[None, :, :, None].float()
    for each in torch.meshgrid(*2 * [torch.arange(32)], indexing="ij")
)
CHECKERS = 1 - 2 * ((X + Y) % 2)
WHITE = torch.randn(8, 64, 64, 3, generator=torch.Generator().manual_seed(0))


def with_noise(clean, seed, sigma=30):
    return to_uint8(
        to_float(clean) + np.random.default_rng(seed).normal(0, sigma / 255, clean.shape)
    )


def write_noisy(folder, pictures):
    folder.mkdir(parents=True)
    for number, clean in enumerate(pictures):
        cv2.imwrite(folder / f"{number}.png", with_noise(clean, number))
    return folder


def trained(data, out, steps, start=None, report=lambda *_: None, **options):
    run_recipe(
        WhitennerRecipe,
        TrainingRun(data, out, Budget(5, steps), 0, start, on_step=report, **options),
    )


def test_reconstruction_is_what_signal_and_noise_leave():
    assert losses.reconstruction(X + CHECKERS, X, CHECKERS) == 0
    assert losses.reconstruction(X + CHECKERS, X + 1, CHECKERS + 2) == 9


def test_autocorrelation_is_that_of_the_lag():
    def at(noise, *lag, expected=0):
        return losses.autocorrelation(noise, torch.tensor(lag), expected).item()

    assert at(WHITE, 0, 1) < 1e-4
    assert at(CHECKERS, 0, 1) == at(CHECKERS, -3, 1) == pytest.approx(1)
    assert at(CHECKERS, 0, 1, expected=-1) == pytest.approx(0)
    smeared = WHITE + WHITE.roll(1, 2)
    assert at(smeared, 0, -1) == pytest.approx(0.5**2, abs=0.01)
    assert at(smeared, 1, 0) < 1e-4
    assert at(WHITE + 1, 5, 3) == pytest.approx(0.5**2, abs=0.01)  # so the mean is the signal's


@pytest.mark.parametrize("choice", range(4))
def test_stationarity_compares_the_blocks_deviations(choice):
    def of(noise):
        return losses.stationarity(noise, torch.tensor(choice)).item()

    assert of(CHECKERS + 5 * (X >= 16)) == pytest.approx(0, abs=1e-6)
    assert of(CHECKERS * (1 + 2 * (X >= 16))) == pytest.approx(math.log(math.cosh(1)))
    # Stripes 4 wide even out in blocks of 8 and 16.
    assert (of(CHECKERS * (1 + X // 4 % 2)) > 0.1) == (losses.BLOCK_SIDES[choice] <= 4)


def test_the_signal_priors_look_at_gradients():
    step = 1.0 * (X >= 16)
    assert losses.piecewise_constant(step + 3, step) == 0
    assert losses.piecewise_constant(step + 2 * Y, step) == 4
    assert losses.total_variation(step) == pytest.approx(1 / 31)
    assert losses.total_variation(2 * X - 3 * Y) == 5


@pytest.mark.parametrize("kept", [0, 0.5, 1])
def test_independence_is_the_signals_error_plus_the_noises_variance(kept):
    probe = WHITE.roll(1, 0)  # the clean picture is black
    raised, lowered = (kept * (WHITE + sign * STRENGTH * probe) for sign in (1, -1))
    error = kept**2 * (1 + STRENGTH**2)
    assert losses.independence(raised, lowered, WHITE, probe) == pytest.approx(error + 1, rel=0.02)


def test_answering_the_probe_with_the_opposite_sign_earns_nothing():
    probe = WHITE.roll(1, 0)
    honest = losses.independence(0 * WHITE, 0 * WHITE, WHITE, probe)
    assert losses.independence(WHITE - probe, WHITE + probe, WHITE, probe) > honest


def test_segments_take_their_mean_colour():
    pytest.importorskip("skimage")
    halves = np.full((64, 64, 3), (40, 90, 200), np.uint8)
    halves[:, 32:] = (150, 20, 60)
    noisy = with_noise(halves, 0, sigma=3)
    assert psnr(to_uint8(segmented(noisy).astype(float)), halves) > psnr(noisy, halves) + 10


def test_the_paper_preset_has_the_published_size_and_schedule():
    paper = PRESETS["paper"]
    assert paper.shape(1).widths == (64, 128, 256, 512, 1024)
    rates = [paper.method.schedule(epoch / 500, 0) for epoch in (0, 99, 100, 499)]
    assert rates == [1, 1, 0.5, 1 / 16]

    ours, theirs = (torch.nn.Parameter(WHITE[0, :4, :4].clone()) for _ in range(2))
    optimiser, adam = paper.method.optimiser([("w", ours)]), torch.optim.Adam([theirs], 0.1)
    for number, gradient in enumerate(WHITE[1:, :4, :4], 1):
        optimiser.step([gradient], torch.tensor(0.1), torch.tensor(float(number)))
        optimiser.refresh_bases(number)
        theirs.grad = gradient
        adam.step()
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(("colours", "latents"), [(1, 2), (3, 1), (3, 2)])
@torch.no_grad()
def test_every_shape_is_known_by_its_weights_and_keeps_to_its_reach(preset, colours, latents):
    network = WhiteNNer(PRESETS[preset].shape(colours, width=4, latents=latents))
    again = network_with(network.state_dict())
    assert again.shape == network.shape
    blocks = to_blocks(WHITE[:2, ..., :colours], network.block)
    signal, noise = network.separate(blocks, 2)
    torch.testing.assert_close(_for_inference(again, half=False)(blocks), signal)
    assert torch.allclose(signal + noise, blocks, atol=1e-5) == (latents == 1)

    picture = torch.zeros(1, 480, 32, colours)
    for row in range(232, 248, 5):
        spoilt = picture.index_fill(1, torch.tensor(row), torch.nan)
        result = from_blocks(network(to_blocks(spoilt, network.block)), network.block)
        assert (result.isnan().nonzero()[:, 1] - row).abs().max() <= network.reach


def test_colour_training_writes_a_bundle_for_clean_and_export(
    cli, tmp_path, phantom, quick_calibration, rtx_build_if_here
):
    write_noisy(tmp_path / "data", [phantom.clean(40 * number) for number in range(4)])
    cli("train", "whitenner", "data", "--out", "mine", "--steps", 120, "--width", 16)
    assert read_checkpoint(tmp_path / "mine.checkpoint")[0].shape.widths == (16, 24, 32)
    clean = phantom.clean(7)[:203, :301]
    noisy = with_noise(clean, 9)
    cv2.imwrite(tmp_path / "in.png", noisy)
    cli("clean", "in.png", "out.png", "--model", "mine")
    assert psnr(cv2.imread(tmp_path / "out.png"), clean) > psnr(noisy, clean) + 8

    manifest = export(tmp_path / "mine", tmp_path / "small")
    assert {graph.precision for graph in manifest.graphs} == {"fp32", "fp16", "int8"}
    names = [
        tensor.name for tensor in Bundle(tmp_path / "small").core("fp32", "cpu").graph.initializer
    ]
    assert any("signal_latent" in name for name in names)
    assert not any("noise_latent" in name for name in names)
    rtx_build_if_here(tmp_path / "small")


def test_grey_training_resumes_and_writes_a_bundle_for_any_frame(tmp_path, phantom, monkeypatch):
    def interrupt(_, progress):
        if progress.steps == 30:
            raise KeyboardInterrupt

    greys = [np.dstack(3 * [with_noise(phantom.clean(40 * n)[..., 1], n)]) for n in range(3)]
    cv2.imwritemulti(tmp_path / "stack.tif", greys)
    job, steps = (tmp_path / "stack.tif", tmp_path / "mine", 80), []
    monkeypatch.setattr("whitener_edge.training.loop._SECONDS_PER_CHECKPOINT", 0)
    with pytest.raises(KeyboardInterrupt):
        trained(*job, width=8, report=interrupt)
    trained(*job, width=8, report=lambda _, now: steps.append(now.steps))
    assert steps == list(range(31, 81))

    denoise, clean = Denoiser(tmp_path / "mine"), phantom.clean(7)[:101, :203]
    noisy = with_noise(clean, 9)
    assert psnr(denoise(noisy[..., 1]), clean[..., 1]) > psnr(noisy, clean) + 6
    assert psnr(denoise(noisy)[..., 1], denoise(noisy[..., 1])) > 60
    with pytest.raises(WhitenerError, match="grey network"):
        trained(write_noisy(tmp_path / "colour", [clean]), tmp_path / "b", 1, str(job[1]))


def test_the_paper_preset_writes_a_bundle(tmp_path, phantom):
    pytest.importorskip("skimage")
    for device in ("one", "other"):
        write_noisy(tmp_path / "data" / device, [phantom.clean(0)[:128, :128]])
    trained(tmp_path / "data", tmp_path / "mine", 3, preset="paper", width=2, latents=1)
    manifest = Bundle(tmp_path / "mine").manifest
    assert (manifest.training["pictures"], manifest.size_rule.multiple) == (2, 16)
    assert Denoiser(tmp_path / "mine")(phantom.noisy(0)[:50, :70]).shape == (50, 70, 3)


@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_the_shipped_model_denoises_colour_and_grey(phantom, precision):
    denoise, clean = Denoiser("whitenner", precision=precision), phantom.clean(0)[:203, :301]
    for truth in (clean, clean[..., 1]):
        noisy = with_noise(truth, 0)
        assert psnr(denoise(noisy), truth) > psnr(noisy, truth) + 10


def test_the_shipped_model_runs_on_the_torch_backend(phantom, machine, monkeypatch):
    importlib.import_module("standin_torch").install(monkeypatch)
    frame = phantom.noisy(0)[:101, :203]
    with Denoiser("whitenner", "torch", "fp32") as ours:
        result = ours(frame)
    assert psnr(result, Denoiser("whitenner", "onnxruntime", "int8")(frame)) > 48


def test_a_start_of_the_other_kind_is_refused(tmp_path):
    with pytest.raises(WhitenerError, match="holds the edge network"):
        trained(tmp_path, tmp_path / "mine", 1, start="fast")
