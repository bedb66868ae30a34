"""The parts of DIP that need no torch."""

import weakref

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import with_sensor_noise

from whitener_edge import Denoiser
from whitener_edge.errors import ArgumentError, NotInstalledError
from whitener_edge.metrics import psnr
from whitener_edge.offline import clean
from whitener_edge.offline.cleaning.dip.choice import FrameChoice
from whitener_edge.offline.dip import tiles
from whitener_edge.offline.dip.guide import fit_share, mean_result, with_guides_spots
from whitener_edge.offline.dip.stop import EarlyStop


def follow(scores, patience=8, tolerance=0):
    stop = EarlyStop(patience, tolerance)
    for number, score in enumerate(scores):
        stop.add(score, np.array(number))
        if stop.is_past_the_peak:
            break
    return stop


def test_a_lone_spike_is_passed_over_and_the_best_near_the_peak_is_kept():
    scores = -(((np.arange(100) - 30) / 20) ** 2)
    scores[8] += 1.5
    scores[31] += 0.05
    stop = follow(scores)
    assert stop.best() == (31, 31)
    assert len(stop.scores) < 42


def test_a_slight_fall_is_a_tie_and_a_clear_one_stops_the_fit():
    scores = np.concatenate([-0.001 * np.arange(30), -0.03 - 0.1 * np.arange(70)])
    assert follow(scores).best()[0] == 0
    stop = follow(scores, tolerance=0.05)
    assert 26 <= stop.best()[0] <= 30
    assert len(stop.scores) < 42


@given(st.lists(st.floats(0, 10), min_size=1, max_size=60))
def test_the_picture_is_that_of_the_chosen_check(scores):
    place, picture = follow(scores).best()
    assert place == picture


@pytest.mark.parametrize(("scores", "wanted"), [(range(40), 39), (range(40, 0, -1), 0)])
def test_a_peak_at_either_end(scores, wanted):
    assert follow(scores).best()[0] == wanted


def test_few_pictures_are_held():
    stop, held = EarlyStop(10**6), []
    for score in np.random.default_rng(0).random(300):
        held.append(weakref.ref(picture := np.zeros(3)))
        stop.add(score, picture)
    assert sum(each() is not None for each in held) <= 6


@given(st.integers(1, 900), st.integers(1, 900))
def test_tiles_are_equal_and_join_to_the_picture(height, width):
    picture = np.random.default_rng(0).random((height, width, 1), np.float32)
    mosaic, windows = tiles.Mosaic(picture.shape), tiles.windows_of(picture.shape, 288, 8)
    (shape,) = {tiles.padded(picture[window], 8).shape for window in windows}
    assert max(shape) <= 288
    for window in windows:
        mosaic.add(window, picture[window])
    assert np.allclose(mosaic.whole(), picture, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "places"), [("all", [0, 1, 2, 3, 4, 5]), ("2, 4 - 5", [1, 3, 4]), (" 06", [5])]
)
def test_choosing_frames(text, places):
    assert list(filter(FrameChoice.parse(text).names, range(6))) == places


@pytest.mark.parametrize(("text", "count"), [("Worst:2", 2), ("worst : 9", 9), ("2", 0)])
def test_choosing_the_worst_frames(text, count):
    assert FrameChoice.parse(text).worst == count


@pytest.mark.parametrize("text", ["", "0", "5-2", "worst:0", "worst", "1,,2", "-3", "9" * 5000])
def test_a_wrong_choice_is_refused(text):
    with pytest.raises(ArgumentError, match="worst:N"):
        FrameChoice.parse(text)


def test_without_torch_the_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr("whitener_edge.extras.find_spec", lambda name: None)
    with pytest.raises(NotInstalledError, match=r"\[train\]"):
        clean(tmp_path, tmp_path / "out", dip="all")


def test_a_fit_keeps_its_broad_changes_but_may_not_fade_or_add_a_spot():
    guide = np.full((96, 96, 3), 0.5, np.float32)
    guide[20:25, 20:25] = 0.4
    grain = np.random.default_rng(0).normal(0, 0.003, guide.shape).astype(np.float32)
    fitted = guide + grain
    fitted[20:25, 20:25] += 0.03
    fitted[60:65, 60:65, 2] += 0.03
    change = with_guides_spots(fitted, guide) - guide
    assert np.abs(change[21:24, 21:24]).max() < 0.003
    assert np.abs(change[61:64, 61:64]).max() < 0.003
    assert np.vdot(change[80:], grain[80:]) > 0.8 * np.vdot(grain[80:], grain[80:])


def test_on_tissue_in_jpeg_noise_the_guide_beats_one_pass_and_the_fit_counts_little(phantom):
    clean = phantom.clean(0)
    packed = cv2.imencode(".jpg", with_sensor_noise(clean), [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
    noisy = cv2.imdecode(packed, cv2.IMREAD_COLOR)
    with Denoiser("best") as denoise:
        guide = mean_result(noisy / np.float32(255), denoise)
        plain = denoise(noisy)
    tissue = clean.max(2) > 0  # on the noisy black border, either result may be nearer by chance
    assert psnr(255 * guide[tissue], clean[tissue]) > psnr(plain[tissue], clean[tissue]) + 0.1
    removed = noisy / np.float32(255) - guide
    light, heavy = (removed * (levels / 255 / removed.std()) for levels in (4, 11))
    assert fit_share(guide + heavy, guide) < fit_share(guide + light, guide) / 2
