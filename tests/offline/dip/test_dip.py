import math
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from threading import Event, Timer

import cv2
import numpy as np
import pytest
from samples import with_sensor_noise, with_white_noise

torch = pytest.importorskip("torch", reason="needs the train extra")

from whitener_edge import WhitenerError
from whitener_edge.arrays import to_float
from whitener_edge.metrics import psnr
from whitener_edge.networks.dip import PaperSkipNet
from whitener_edge.offline import DeepImagePrior
from whitener_edge.offline.dip import fitting
from whitener_edge.offline.dip.presets import PRESETS
from whitener_edge.phantom import paint_tissue


@pytest.fixture(scope="module", autouse=True)
def _shorter_fits():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(PRESETS, "default", replace(PRESETS["default"], most_steps=120))
        yield


@pytest.fixture(scope="module")
def prior(_shorter_fits):
    with DeepImagePrior() as opened:
        yield opened


@pytest.fixture(scope="module")
def tissue():
    return np.rint(255 * paint_tissue(np.random.default_rng(4), 120, 140).clip(0, 1)).astype("u1")


@pytest.fixture(scope="module")
def noisy(tissue):
    return with_sensor_noise(tissue)


def test_it_beats_the_ordinary_model_and_keeps_colour(prior, denoise, tissue, noisy):
    given = noisy.copy()
    result = prior(given)
    assert (given == noisy).all()
    assert psnr(result.frame, tissue) > psnr(denoise(noisy), tissue) + 0.3
    assert np.abs(result.frame.mean((0, 1)) - tissue.mean((0, 1))).max() < 1
    (curve,) = result.curves
    assert curve.stop in curve.steps
    assert not result.diverged


@pytest.mark.parametrize("grain", [0.1, 0.8])
def test_clipped_noise_does_not_lift_the_shadows(prior, denoise, tissue, grain):
    dark = tissue // 6
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=dark.shape), (0, 0), grain)
    noisy = np.rint(dark + 30 * noise / noise.std()).clip(0, 255).astype(np.uint8)
    assert noisy.mean() > dark.mean() + 3
    assert psnr(prior(noisy).frame, dark) > psnr(denoise(noisy), dark) - 0.1


def test_a_clean_picture_is_changed_no_more_than_without(prior, denoise, tissue):
    assert psnr(prior(tissue).frame, tissue) > psnr(denoise(tissue), tissue) - 0.3


def test_a_small_red_spot_survives(prior, tissue):
    y, x = np.indices(tissue.shape[:2])
    spots = (np.hypot(y % 31 - 15, x % 29 - 14) <= 2.5)[..., None] * np.array([-20, -20, 0])
    plain = with_sensor_noise(tissue)
    spotted = (plain + spots).clip(0, 255).astype(np.uint8)
    painted = spotted - plain.astype(float)
    came_out = prior(spotted).frame.astype(float) - prior(plain).frame
    assert (came_out * painted).sum() / (painted**2).sum() > 0.65


@pytest.mark.parametrize("level", [0, 90, 255])
@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 500), (64, 48, 3), (40, 40, 1)])
def test_flat_and_tiny_pictures_stay(prior, shape, level):
    flat = np.full(shape, level, np.uint8)
    result = prior(flat)
    assert result.frame.shape == shape
    assert np.abs(result.frame.astype(int) - level).max() <= 1
    assert not result.diverged


@pytest.mark.parametrize("white", [255, 1023, 65535])
def test_grey_at_any_depth(prior, denoise, tissue, white):
    grey = tissue[:75, :91, 1]
    kind = np.uint8 if white == 255 else np.uint16
    clean, noisy = (
        (each / 255 * white).astype(kind) for each in (grey, with_white_noise(grey, 15))
    )
    result = prior(noisy).frame
    assert (result.shape, result.dtype) == (noisy.shape, kind)
    assert psnr(result, clean, white) > psnr(denoise(noisy), clean, white)


def test_rgb_and_strength(prior, noisy):
    noisy = noisy[:64, :64]
    whole = prior(noisy).frame
    with DeepImagePrior(strength=0.5, channels="rgb") as half:
        assert psnr(half(noisy[..., ::-1]).frame[..., ::-1], whole / 2 + noisy / 2) > 50
    with DeepImagePrior(strength=0) as nothing:
        assert (nothing(noisy).frame == noisy).all()


def test_threads_and_earlier_fits_change_nothing(prior, noisy):
    crops = [noisy[:48, :48], noisy[50:98, 50:98], noisy[:40, 60:124], noisy[:48, :48]]
    alone = [prior(crop).frame for crop in crops]
    with ThreadPoolExecutor(4) as pool:
        for one, other in zip(alone, pool.map(prior, crops), strict=True):
            assert psnr(one, other.frame) >= (50 if torch.cuda.is_available() else 100)


def test_tiles_leave_no_seam(monkeypatch, tissue, noisy, prior):
    monkeypatch.setitem(PRESETS, "default", replace(PRESETS["default"], tile_side=96))
    with DeepImagePrior() as tiled:
        result = tiled(noisy)
    assert len(result.curves) == 4
    assert psnr(result.frame, prior(noisy).frame) > 44
    assert psnr(result.frame, tissue) > psnr(prior(noisy).frame, tissue) - 0.25


@pytest.mark.parametrize("rate", [0.3, 1e6])
def test_a_diverging_fit_falls_back_and_says_so(monkeypatch, denoise, tissue, noisy, rate):
    monkeypatch.setitem(PRESETS, "default", replace(PRESETS["default"], learning_rate=rate))
    with DeepImagePrior() as prior:
        result = prior(noisy)
    assert result.diverged
    assert psnr(result.frame, tissue) > psnr(denoise(noisy), tissue)


def test_the_fit_really_stops(monkeypatch, noisy):
    monkeypatch.setitem(PRESETS, "default", replace(PRESETS["default"], most_steps=3000))
    with DeepImagePrior() as prior:
        (curve,) = prior(noisy[:64, :64]).curves
    assert curve.stop <= curve.steps[-1] < 1000


def test_the_warm_start_is_ahead_of_a_cold_one(prior, denoise, tissue, noisy):
    tissue, noisy = tissue[:, :136], noisy[:, :136]
    cold = fitting.skip_network(PRESETS["default"], None)

    def after(steps, start):
        fit = prior.fitter.trajectory(to_float(noisy), to_float(denoise(noisy)), start)
        return psnr(255 * next(islice(fit, steps - 1, None))(), tissue)

    assert after(20, None) > after(70, cold)


def test_a_stream_needs_fewer_steps_and_leaves_no_ghost(prior, tissue):
    y, x = np.indices(tissue.shape[:2])
    spot = np.hypot(y - 60, x - 70) <= 4
    spotted = (tissue - spot[..., None] * np.array([50, 50, 0])).clip(0, 255).astype(np.uint8)
    stream, after = prior.stream(), with_white_noise(tissue, 15, 1)
    stream(with_white_noise(spotted, 15, 0))
    carried, alone = stream(after), prior(after)
    assert carried.curves[0].steps[-1] < alone.curves[0].steps[-1]
    assert psnr(carried.frame, tissue) > psnr(alone.frame, tissue) - 0.1
    assert abs((carried.frame.astype(float) - alone.frame)[spot].mean()) < 1


def test_a_stream_starts_afresh_when_the_noise_or_the_size_changes(prior, tissue):
    stream = prior.stream()
    for level, side in ((10, 48), (30, 48), (30, 56)):
        frame = with_white_noise(tissue[:side, :side], level)
        assert stream(frame).curves[0].steps[0] == PRESETS["default"].first_check


def test_an_abandoned_call_ends_soon(monkeypatch, noisy):
    endless = replace(PRESETS["default"], most_steps=10**6, patience=10**6)
    monkeypatch.setitem(PRESETS, "default", endless)
    abandoned = Event()
    with DeepImagePrior() as prior, pytest.raises(CancelledError):
        prior(noisy, Timer(0.3, abandoned.set).start() or abandoned)


def test_the_papers_network_is_as_published():
    assert math.isclose(sum(p.numel() for p in PaperSkipNet().parameters()), 2.218e6, rel_tol=1e-3)


def test_the_papers_preset_draws_the_picture_from_noise(monkeypatch, tissue):
    short = replace(PRESETS["paper"], most_steps=125, averaging=0.9)
    monkeypatch.setitem(PRESETS, "paper", short)
    monkeypatch.setattr(fitting, "PaperSkipNet", lambda: PaperSkipNet(24))
    clean = cv2.GaussianBlur(tissue[:60, :64], (0, 0), 2)
    noisy = with_white_noise(clean, 30)
    with DeepImagePrior(preset="paper") as prior:
        result = prior(noisy)
    assert not result.diverged
    assert psnr(result.frame, clean) > psnr(noisy, clean) + 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "quick"}, "unknown DIP preset"),
        ({"start": "fast"}, "needs a dip-start"),
        ({"scorer": "fast"}, "needs a scorer"),
        ({"model": "iqa"}, "needs a denoiser"),
        ({"preset": "paper", "start": "dip-start"}, "not for the paper-skip network"),
        ({"strength": 2}, "from 0 to 1"),
    ],
)
def test_wrong_arguments_are_named(options, message):
    with pytest.raises(WhitenerError, match=message):
        DeepImagePrior(**options)


def test_the_hosts_torch_is_left_as_it_was(noisy):
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    with torch.no_grad(), DeepImagePrior() as prior:
        assert prior(noisy[:48, :48]).curves
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == threads
    assert (torch.get_rng_state() == state).all()
