"""The parts of training that need no torch."""

from importlib.util import find_spec

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whitener_edge.metrics import psnr
from whitener_edge.phantom import Phantom
from whitener_edge.synthesis.clips import draw_clip
from whitener_edge.synthesis.enlarging import Enlarger
from whitener_edge.synthesis.example import Example
from whitener_edge.synthesis.findings import MOST_FINDINGS, heights_above_noise
from whitener_edge.synthesis.fluorescence import draw_fluorescence
from whitener_edge.synthesis.noise import add_noise
from whitener_edge.synthesis.scenes import Mix, Scenes
from whitener_edge.synthesis.surfaces import with_relief

PICTURES = [Phantom(96, 128).clean(0), np.zeros((64, 64, 3), np.uint8)]
SCENES = Scenes(PICTURES, seed=0, mix=Mix(developed=0.3, enlarged=0.3, fluorescent=0.15))


@settings(max_examples=200)
@given(st.integers(0, 2**32))
def test_an_example_is_in_range_and_depends_only_on_its_seed(seed):
    example, again = (SCENES.draw(np.random.default_rng(seed), 64) for _ in range(2))
    assert all(map(np.array_equal, example, again))
    for picture in (example.noisy, example.clean):
        assert (picture.shape, picture.dtype) == ((64, 64, 3), np.float32)
        assert -1e-6 <= picture.min() <= picture.max() <= 1 + 1e-6
    assert example.findings.max() <= MOST_FINDINGS


@settings(max_examples=100)
@given(st.integers(0, 2**32))
def test_a_clip_is_in_range_and_depends_only_on_its_seed(seed):
    clip, again = (draw_clip(SCENES, np.random.default_rng(seed), 64, 4) for _ in range(2))
    np.testing.assert_equal(clip, again)
    assert len(clip) == 4
    for frame in clip:
        for picture in (frame.noisy, frame.clean):
            assert (picture.shape, picture.dtype) == ((64, 64, 3), np.float32)
            assert -1e-6 <= picture.min() <= picture.max() <= 1 + 1e-6
        assert frame.findings.max() <= MOST_FINDINGS


def test_noise_ranges_from_none_to_heavy_and_adds_no_colour_cast():
    clean, rng = np.full((64, 64, 3), 128 / 255, np.float32), np.random.default_rng(0)
    noisy = [add_noise(rng, clean, grey=False) for _ in range(300)]
    scores = [psnr(each, clean, white=1) for each in noisy]
    assert np.histogram(scores, [0, 18, 25, 32, 45, 99, 101])[0][[0, 1, 2, 3, 5]].min() > 10
    assert np.abs(255 * np.median(np.mean(noisy, (1, 2)), 0) - 128).max() < 0.3


@pytest.mark.skipif(find_spec("torch") is not None, reason="is for the base install")
def test_train_without_its_extra_says_how_to_install_it(cli):
    (line,) = cli("train", "edge", ".", "--out", "mine", status=1).stderr.splitlines()
    assert 'pip install ".[train]"' in line


def test_photon_noise_leaves_a_dark_ground_where_it_is():
    rng, errors = np.random.default_rng(0), []
    for _ in range(60):
        example = draw_fluorescence(rng, SCENES.background(rng, 64))
        errors.append((example.noisy - example.clean)[example.clean < 10 / 255])
    errors = 255 * np.concatenate(errors)
    assert errors.std() > 2
    assert abs(errors.mean()) < 0.1


@given(st.integers(0, 2**32))
def test_an_enlarged_finding_stays_where_it_was_painted(seed):
    enlarger = Enlarger.drawn(np.random.default_rng(seed), 64)
    findings = np.zeros((enlarger.sensor_side,) * 2, np.uint8)
    findings[6:12, 8:14] = 1
    spot = np.dstack(3 * [findings / np.float32(2)])
    example = enlarger.enlarged(Example(spot, spot, spot, findings))
    assert example.clean.shape == (64, 64, 3)
    assert np.mean((example.clean[..., 0] > 0.25) == example.findings) > 0.98


def test_coarse_noise_hides_a_spot_better_than_fine_noise_of_the_same_size():
    findings = cv2.circle(np.zeros((128, 128), np.uint8), (60, 60), 2, 1, -1)
    spot = np.dstack(3 * [findings * np.float32(0.1)])
    fine = np.random.default_rng(0).normal(0, 1, spot.shape)
    heights = [
        heights_above_noise(Example(spot + 0.04 * noise / noise.std(), spot, spot, findings))[1]
        for noise in (fine, cv2.GaussianBlur(fine, (0, 0), 1.5))
    ]
    assert heights[0] > 3 * heights[1] > 0


def test_grey_stays_grey():
    clean, rng = np.full((32, 32, 3), 0.4, np.float32), np.random.default_rng(0)
    assert all(np.ptp(add_noise(rng, clean, grey=True), axis=2).max() == 0 for _ in range(100))


@pytest.mark.parametrize("seed", range(8))
def test_relief_shades_tissue_and_keeps_its_hue(seed):
    tissue = np.full((64, 64, 3), (0.2, 0.3, 0.5), np.float32)
    shaded = with_relief(np.random.default_rng(seed), tissue)
    assert (shaded.shape, shaded.dtype) == (tissue.shape, tissue.dtype)
    assert shaded.min() > 0
    assert shaded.max() <= 1
    blue, green, _ = np.log(shaded / tissue).reshape(-1, 3).T
    assert green.std() > 0.005
    assert np.corrcoef(blue, green)[0, 1] > 0.99
