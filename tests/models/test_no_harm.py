"""What `fast` and `best` must do to a picture, and what they must not."""

import cv2
import numpy as np
import pytest
from samples import with_sensor_noise, with_white_noise

from whitener_edge import Denoiser
from whitener_edge.calibration.spots import false_spots, strengthened_specks
from whitener_edge.metrics import psnr

TISSUE = np.full((256, 256, 3), (85, 105, 190), np.uint8)
Y, X = np.indices(TISSUE.shape[:2])


@pytest.fixture(scope="module", params=["fast", "best"])
def denoise(request):
    with Denoiser(request.param) as denoiser:
        yield denoiser


def contrast_kept(denoise, mask, change):
    painted = (TISSUE + mask[..., None] * np.array(change)).astype(np.uint8)
    result = denoise(with_sensor_noise(painted)).astype(float)
    far = cv2.dilate(mask.astype(np.uint8), np.ones((9, 9))) == 0
    return (result[mask].mean(0) - result[far].mean(0)) @ change / np.dot(change, change)


@pytest.mark.parametrize("channels", [slice(None), 1])
@pytest.mark.parametrize(("deviation", "gain"), [(5, 4), (25, 10), (50, 12)])
def test_white_noise_is_removed_without_being_told_its_level(
    denoise, phantom, channels, deviation, gain
):
    clean = phantom.clean(0)[..., channels]
    noisy = with_white_noise(clean, deviation)
    assert psnr(denoise(noisy), clean) > psnr(noisy, clean) + gain


def test_sensor_noise_is_removed_and_the_mean_colour_stays(denoise, phantom):
    clean, noisy = phantom.clean(0), phantom.noisy(0)
    result = denoise(noisy)
    assert psnr(result, clean) > psnr(noisy, clean) + 7
    assert np.abs(result.mean((0, 1)) - noisy.mean((0, 1))).max() < 0.5


def test_a_clean_picture_comes_back_as_it_was(denoise, phantom):
    assert psnr(denoise(phantom.clean(0)), phantom.clean(0)) > 45


@pytest.mark.parametrize(
    "colour", [(0, 0, 0), (255, 255, 255), (4, 4, 4), (20, 30, 220), (200, 90, 10)]
)
def test_a_flat_colour_keeps_its_value(denoise, colour):
    result = denoise(np.full((96, 96, 3), colour, np.uint8))
    assert np.abs(result.mean((0, 1)) - colour).max() < 0.5


def test_a_faint_red_spot_keeps_its_contrast(denoise):
    spots = np.hypot(Y % 43 - 21, X % 41 - 20) <= 2.5
    assert contrast_kept(denoise, spots, (-20, -20, 0)) > 0.7


def test_a_thin_vessel_survives(denoise):
    vessels = (Y + 12 * np.sin(X / 17)) % 61 < 2
    assert contrast_kept(denoise, vessels, (-25, -25, -5)) > 0.55


def test_no_spot_is_made_out_of_noise(denoise):
    """Keeping faint spots must not mean inventing them: none reaches the 20 levels kept above."""
    change = denoise(with_sensor_noise(TISSUE))[..., :2].mean(2) - TISSUE[..., :2].mean()
    assert cv2.blur(change, (4, 4))[4:-4, 4:-4].min() > -14


@pytest.mark.parametrize("zoom", [1, 2.7])
def test_no_false_red_spot_is_left_in_noise_of_any_size(denoise, zoom):
    tissue = np.tile(TISSUE, (2, 1, 1))
    noisy, clean = (
        cv2.resize(each, None, None, zoom, zoom, cv2.INTER_CUBIC)
        for each in (with_sensor_noise(tissue), tissue)
    )
    result = denoise(noisy)
    assert not [spot for spot in false_spots(result, clean) if spot.kind == "red"]
    assert psnr(result, clean) > psnr(noisy, clean) + 8


def test_grey_specks_in_a_jpeg_are_not_reddened(denoise):
    specks = cv2.GaussianBlur((np.hypot(Y % 43 - 21, X % 41 - 20) <= 2) * 20.0, (0, 0), 0.8)
    grain = np.random.default_rng(0).normal(0, 3, TISSUE.shape)
    picture = (TISSUE - specks[..., None] + grain).astype(np.uint8)
    frame = cv2.imdecode(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1], 1)
    result = denoise(frame)
    assert not strengthened_specks(result, frame)
    change = (result - frame.astype(float))[specks > 10].mean(0)
    assert change[2] - change[1] < 2


@pytest.mark.parametrize("photon", [3, 12])
def test_photon_noise_is_removed_and_a_dark_ground_stays(denoise, photon):
    glow = 90 * np.exp(-(((Y + 12 * np.sin(X / 17)) % 61 - 30) ** 2) / 12)
    clean = np.rint(5 + glow).astype(np.uint8)
    noisy = (photon * np.random.default_rng(0).poisson(clean / photon)).clip(0, 255).astype("u1")
    result = denoise(noisy)
    assert abs((result - noisy.astype(float))[glow < 0.01].mean()) < 0.3
    blurs = (cv2.GaussianBlur(noisy, (0, 0), sigma) for sigma in (0.8, 1, 1.3, 1.6, 2, 2.5))
    assert psnr(result, clean) > max(psnr(each, clean) for each in blurs)


@pytest.mark.parametrize("depth", [np.uint8, np.uint16, ">u2"])
def test_grey_that_is_stored_in_colour_stays_grey_and_its_caption_stays_green(
    denoise, phantom, depth
):
    frame = phantom.noisy(0)[..., [2, 2, 2]].astype(depth)
    frame[100:104, 100:104] = (0, 200, 0)
    stream = denoise.stream()
    for result in (denoise(frame), stream(frame), stream(frame[::-1].copy()[::-1])):
        assert result[101, 101, 1] > result[101, 101, 2] + 100
        result[96:108, 96:108] = 0
        assert not np.ptp(result, axis=2).any()


def test_a_clean_grid_of_dots_survives(denoise):
    dots = np.hypot(Y % 8 - 4, X % 8 - 4) <= 1.5
    result = denoise(np.dstack(3 * [140 - 30 * dots]).astype(np.uint8))
    assert result[~dots].mean() - result[dots].mean() > 0.85 * 30


def test_burned_in_text_and_the_black_border_survive(denoise):
    frame = with_sensor_noise(TISSUE)
    border = np.hypot(Y - 128, X - 150) > 121
    frame[border] = 0
    ink = np.zeros(border.shape, np.uint8)
    for origin in ((2, 20), (90, 130)):
        cv2.putText(ink, "ID 0417 12:30", origin, cv2.FONT_HERSHEY_SIMPLEX, 0.45, 255)
    frame[ink > 127] = 255
    result = denoise(frame)
    assert result[ink > 127].mean() > 240
    assert result[border & (ink == 0)].mean() < 0.5


@pytest.mark.parametrize("add_noise", [with_sensor_noise, lambda flat: with_white_noise(flat, 25)])
def test_flat_noise_leaves_no_pattern_at_the_networks_strides(denoise, add_noise):
    result = denoise(add_noise(np.tile(TISSUE, (2, 2, 1))))[32:-32, 32:-32].astype(float)
    repeating = result.reshape(28, 16, 28, 16, 3).mean((0, 2))
    assert repeating.std((0, 1)).max() < 0.25
    for axis in (0, 1):
        steps = np.abs(np.diff(result, axis=axis)).mean((1 - axis, 2))
        assert steps[3::4].mean() - np.delete(steps, np.s_[3::4]).mean() < 0.4


def test_a_dark_16_bit_ramp_gets_no_steps():
    ramp = np.tile(np.linspace(500, 4500, 1024), (128, 1))
    noisy = np.rint(ramp + np.random.default_rng(0).normal(0, 100, ramp.shape)).astype(np.uint16)
    profile = (Denoiser(bit_depth=16)(noisy) - ramp).mean(0)[32:-32]
    # Rounding to 8 bits on the way would leave a sawtooth with a deviation of 74.
    assert profile.std() < 10


@pytest.mark.parametrize("square", [8, 12, 16])
def test_a_checkerboard_survives(denoise, square):
    board = (255 * ((Y // square + X // square) % 2)).astype(np.uint8)
    assert psnr(denoise(board), board) > 35
