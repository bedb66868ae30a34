"""What `fast` and `best` must do to a picture, and what they must not."""

import cv2
import numpy as np
import pytest
from media import with_sensor_noise, with_white_noise

from whitener_edge import Denoiser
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
