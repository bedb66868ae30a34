"""The parts of training that need no torch."""

from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whitener_edge.metrics import psnr
from whitener_edge.phantom import Phantom
from whitener_edge.synthesis.clips import draw_clip
from whitener_edge.synthesis.noise import add_noise
from whitener_edge.synthesis.scenes import MOST_FINDINGS, Scenes

SCENES = Scenes([Phantom(96, 128).clean(0), np.zeros((64, 64, 3), np.uint8)], seed=0)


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


def test_grey_stays_grey():
    clean, rng = np.full((32, 32, 3), 0.4, np.float32), np.random.default_rng(0)
    assert all(np.ptp(add_noise(rng, clean, grey=True), axis=2).max() == 0 for _ in range(100))
