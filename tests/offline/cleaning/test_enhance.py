import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from samples import read_video, with_sensor_noise, with_white_noise, write_video

from whitener_edge.offline.cleaning.enhance import brightened


def luma(picture):
    return cv2.cvtColor(picture.astype(np.float32), cv2.COLOR_BGR2GRAY)


def hue(colour):
    return cv2.cvtColor(np.float32(colour).reshape(1, 1, 3), cv2.COLOR_BGR2HSV)[0, 0, 0]


@pytest.fixture
def scene(phantom):
    """Tissue that fades from well lit to dark, inside the phantom's black border."""
    light = np.geomspace(1.5, 0.12, 320)[None, :, None]
    return np.rint(phantom.clean(0) * light).clip(0, 255).astype(np.uint8)


@pytest.fixture
def enhanced(tmp_path, copy_to):
    def enhance(picture, strength=1, **options):
        cv2.imwrite(str(tmp_path / "in.png"), picture)
        result = copy_to(
            tmp_path / "in.png", "out.png", strength, enhance=True, overwrite=True, **options
        )
        return cv2.imread(str(result), cv2.IMREAD_UNCHANGED)

    return enhance


def test_dark_tissue_doubles_and_the_rest_stays(scene, enhanced):
    noisy = with_white_noise(scene, 3) * (scene.max(2, keepdims=True) > 0)
    result, level = enhanced(noisy), luma(scene)
    dark, lit, border = (level > 8) & (level < 50), level > 128, scene.max(2) == 0
    assert min(dark.sum(), lit.sum(), border.sum()) > 1000
    assert luma(result)[dark].mean() >= 2 * level[dark].mean()
    assert luma(result)[lit].mean() == pytest.approx(level[lit].mean(), rel=0.1)
    assert not ((result == 255) & (noisy < 255)).any()
    assert result[border].mean() < 0.5
    assert abs(hue(result[dark].mean(0)) - hue(scene[dark].mean(0))) < 3


@pytest.mark.parametrize(
    "noise", [with_sensor_noise, lambda clean, seed: with_white_noise(clean, 4, seed)]
)
def test_the_amplified_noise_is_removed(scene, enhanced, noise):
    dark = (luma(scene) > 8) & (luma(scene) < 50)

    def noise_left(strength):
        one, other = (enhanced(noise(scene, seed), strength).astype(float) for seed in (1, 2))
        return (one - other)[dark].std()

    assert noise_left(1) < noise_left(0) / 2


@given(arrays(np.uint8, st.tuples(st.integers(1, 40), st.integers(1, 40), st.just(3))))
def test_nothing_darkens_and_nothing_new_clips(picture):
    result = brightened(picture, 255, 255, np.uint8)
    assert (result >= picture).all()
    assert (result[picture < 250] <= 250).all()
    assert np.array_equal(result[picture >= 250], picture[picture >= 250])


def test_brighter_stays_brighter():
    levels = [
        brightened(np.full((9, 9), n, np.uint8), 255, 255, np.uint8)[4, 4] for n in range(256)
    ]
    assert levels == sorted(levels)
    assert all(levels[n] >= 2 * n for n in range(7, 51))
    assert all(levels[n] <= 1.1 * n for n in range(128, 256))


def test_an_edge_gets_no_halo_and_a_red_spot_keeps_its_contrast():
    picture = np.full((336, 336, 3), (15, 22, 45), np.uint8)
    picture[:, 168:] = (90, 130, 200)
    cv2.circle(picture, (60, 60), 3, (8, 12, 45), -1)
    result = brightened(picture, 255, 255, np.uint8)
    row = luma(result)[250]
    assert row[:168] == pytest.approx(row[0], rel=0.1)
    assert row[168:] == pytest.approx(row[-1], rel=0.05)
    assert result[60, 60, 1] / result[60, 80, 1] == pytest.approx(12 / 22, rel=0.05)


def test_dark_tissue_holds_steady_while_the_light_elsewhere_jumps(tmp_path, scene, copy_to):
    frames = [with_white_noise(scene, 3, seed) for seed in range(6)]
    for frame in frames[::2]:
        frame[:, :120] //= 8
    source = write_video(tmp_path / "in.mkv", frames)
    results = read_video(copy_to(source, "out.mkv", strength=1, enhance=True))
    means = [frame.to_ndarray(format="bgr24")[90:150, 220:260].mean() for frame in results]
    assert np.ptp(means) < 0.5


def test_deep_pictures_of_a_sequence_share_one_white(tmp_path, scene, copy_to, enhanced):
    (study := tmp_path / "study").mkdir()
    dim = scene // 5
    for name, picture in {"1.png": scene, "2.png": dim}.items():
        cv2.imwrite(str(study / name), picture.astype(np.uint16) * 16)
    result = cv2.imread(
        str(copy_to(study, "out", enhance=True, sequence=True) / "2.png"), cv2.IMREAD_UNCHANGED
    )
    assert np.abs(result / 16 - enhanced(dim, 0)).mean() < 0.5


def test_a_dark_ramp_gets_no_steps(enhanced):
    ramp = np.tile(np.linspace(10, 30, 400)[None, :, None], (64, 1, 3))
    row = enhanced(with_white_noise(ramp, 2))[16:48].astype(int)
    assert set(range(35, 75)) <= set(np.unique(row))


@pytest.mark.parametrize("tissue", [(20, 30, 70), (45, 60, 120), (60, 80, 200)])
def test_a_grey_speck_beside_an_edge_gets_the_gain_of_its_surroundings(tissue):
    plain = np.full((336, 336, 3), tissue, np.uint8)
    plain[:, 168:] = (150, 180, 240)
    specked = plain.copy()
    specked[98:103, 148:153] -= 18
    before, after = (brightened(each, 255, 255, np.uint8)[100, 150] for each in (plain, specked))
    gain = before.sum() / sum(tissue)
    assert before.astype(int) - after == pytest.approx(18 * gain, abs=1.5)
