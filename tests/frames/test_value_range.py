"""Deep frames as real sensors give them: with a black level, hot pixels, padding and flashes."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whitener_edge import QualityScorer
from whitener_edge.frames.value_range import StreamRange, range_of
from whitener_edge.live import Frame
from whitener_edge.media.video.format import VideoFormat
from whitener_edge.offline import DeepImagePrior, clean
from whitener_edge.runtime.live.display import Display


def rms(one, other, where=...):
    return np.sqrt(np.mean(np.square(one.astype(float) - other)[where]))


def noisy(truth, deviation=20, seed=0):
    noise = np.random.default_rng(seed).normal(0, deviation, truth.shape)
    return np.rint(truth + noise).clip(0, 65535).astype(np.uint16)


@pytest.fixture(scope="module")
def truth(phantom):
    return 100 + 2.0 * phantom.clean(0)[..., 1]


@pytest.mark.parametrize(("bits", "black"), [(10, 64), (12, 256)])
@pytest.mark.parametrize("brightness", [0.12, 0.25, 0.5])
@pytest.mark.parametrize("channels", [slice(None), 1])
def test_a_black_level_and_hot_pixels_cost_under_half_a_decibel(
    denoise, best, phantom, bits, black, brightness, channels
):
    white, rng = 2**bits - 1, np.random.default_rng(0)
    light = phantom.clean(0)[..., channels] / 255 * brightness * white
    read = light + rng.normal(size=light.shape) * np.sqrt(
        (0.006 * white) ** 2 + light * white / 600
    )
    plain, real = (np.rint(read + each).clip(0, white).astype(np.uint16) for each in (0, black))
    hot = rng.random(light.shape) < 1e-4
    real[hot] = rng.integers(0.9 * white, white + 1, hot.sum())
    for model in (denoise, best):
        result = model(real)
        loss = 20 * np.log10(rms(result, light + black, ~hot) / rms(model(plain), light, ~hot))
        assert abs(loss) < 0.5
        assert np.array_equal(result[hot], real[hot])


@pytest.mark.parametrize("offset", [0, 4096, 32768, 64000])
def test_an_offset_only_moves_the_result(best, truth, offset):
    frame = noisy(truth)
    assert np.array_equal(best(frame + np.uint16(offset)) - offset, best(frame))
    assert rms(best(frame), truth) < 8


@pytest.mark.parametrize(
    "place",
    [
        np.s_[50, 60], np.s_[50:52, 60:62], np.s_[:, 77], np.s_[77], np.s_[:40, :90],
        np.s_[::19, ::23],
    ],
    ids=["pixel", "cluster", "column", "row", "overlay", "many"],
)  # fmt: skip
@pytest.mark.parametrize("value", [65535, 0])
def test_outliers_keep_their_values_and_spoil_nothing(best, truth, place, value):
    plain = noisy(truth + 20_000)
    frame, is_picture = plain.copy(), np.ones(plain.shape, bool)
    frame[place], is_picture[place] = value, False
    result = best(frame)
    assert (result[place] == value).all()
    assert rms(result, truth + 20_000, is_picture) < 1.1 * rms(best(plain), truth + 20_000)
    assert best(frame, out=frame) is frame
    assert np.array_equal(frame, result)


@pytest.mark.parametrize("scene", ["tissue", "flat", "two levels"])
def test_hot_pixels_in_a_clean_frame_leave_no_holes(best, truth, scene):
    scenes = {
        "tissue": truth,
        "flat": 0 * truth + 300,
        "two levels": np.where(np.indices(truth.shape)[1] < 64, 300, 600),
    }
    plain = scenes[scene].astype(np.uint16)
    frame = plain.copy()
    frame[20::37, 100::41] = 65535
    assert np.abs(best(frame) - np.where(frame == 65535, frame, best(plain).astype(int))).max() < 8


def test_a_dark_frame_of_a_16_bit_sensor_loses_its_noise(denoise):
    frame = noisy(np.full((240, 320, 3), 4096), 120)
    frame[::53, ::59] = 65535
    quiet = denoise(frame)[frame < 65535]
    assert (quiet.std() < 25, abs(quiet.mean() - 4096) < 5) == (True, True)


def test_hot_pixels_that_demosaicing_has_spread_do_not_set_the_range():
    mosaic = noisy(np.full((400, 400), 4096), 100)
    plain = range_of(cv2.cvtColor(mosaic, cv2.COLOR_BayerBG2BGR))
    mosaic[np.random.default_rng(1).random(mosaic.shape) < 1e-3] = 65535
    assert range_of(cv2.cvtColor(mosaic, cv2.COLOR_BayerBG2BGR)).span < 1.1 * plain.span


@pytest.mark.parametrize("height", [150, 400, 3000])
def test_rare_bright_findings_are_kept_and_none_is_added(best, height):
    """Too few to count for the range, and from inside it to far outside."""
    y, x = np.indices((480, 640))
    spot = height * np.exp(-((y - 200) ** 2 + (x - 300) ** 2) / 8)
    result = best(noisy(1000 + spot)) - 1000.0
    assert 0.85 < (result * spot).sum() / (spot * spot).sum() < 1.05
    assert np.abs(result[spot < 1]).max() < 30


@pytest.mark.parametrize("fault", ["hot pixel", "burnt out", "flash"])
@pytest.mark.parametrize("when", [0, 4])
def test_one_bad_frame_spoils_no_later_one(denoise, truth, fault, when):
    frames = [noisy(truth, seed=seed) for seed in range(10)]
    usual = [rms(each, truth) for each in map(denoise.stream(), frames)]
    if fault == "hot pixel":
        frames[when][9, 9] = 65535
    else:
        frames[when] = noisy(truth * 100) if fault == "flash" else np.full_like(frames[0], 65535)
    errors = [rms(each, truth) for each in map(denoise.stream(), frames)]
    assert max(errors[when + 1 :]) < 1.05 * usual[0]
    assert errors[-1] < 1.05 * usual[-1]


def test_the_range_recovers_from_a_long_flash_without_flicker(denoise, truth):
    """A lamp in one corner sets the range for a while. The rest of the scene stays."""
    frames = [noisy(truth, seed=seed) for seed in range(45)]
    usual = [rms(each, truth, np.s_[80:]) for each in map(denoise.stream(), frames)]
    for frame in frames[:5]:
        frame[:30, :60] = noisy(np.full((30, 60), 2000), 50)
    errors = [rms(each, truth, np.s_[80:]) for each in map(denoise.stream(), frames)]
    assert errors[-1] < 1.03 * usual[-1]
    assert np.diff(errors[8:]).max() < 0.1 * usual[-1]


def test_reset_forgets_the_range(denoise, truth):
    stream = denoise.stream()
    for seed in range(4):
        stream(noisy(truth * 100, seed=seed))
    stream.reset()
    assert np.array_equal(stream(noisy(truth)), denoise(noisy(truth)))


def test_a_change_of_gain_is_not_taken_for_a_repeat(denoise, truth):
    stream, frame = denoise.stream(), noisy(truth)
    stream(frame * np.uint16(4))
    assert rms(stream(frame), truth) < 8
    assert np.array_equal(stream(frame), stream(frame))


@given(st.integers(0, 9999), st.integers(1, 40), st.integers(1, 40), st.integers(0, 65535))
def test_each_range_is_valid_and_holds_most_of_its_frame(seed, height, width, level):
    rng, values = np.random.default_rng(seed), StreamRange()
    for _ in range(5):
        frame = noisy(np.full((height, width), level), 10 ** rng.uniform(0, 4), seed)
        for found in (range_of(frame), values.range_for(frame)[0]):
            assert 0 <= found.black <= found.white - 255 <= 65535 - 255
            assert len(found.outliers_of(frame)) <= frame.size / 2


@pytest.fixture
def with_hot_pixel(truth):
    frame = noisy(truth)
    frame[120, 160] = 65535
    return frame


def test_a_hot_pixel_darkens_no_screen_and_raises_no_score(truth, with_hot_pixel):
    frames = noisy(truth), with_hot_pixel
    plain, hot = (
        Display().render(Frame(f, f, "denoised", 0, VideoFormat("gray16le"))) for f in frames
    )
    assert np.count_nonzero(plain != hot) == 3
    with QualityScorer() as score:
        assert score(frames[1]) == pytest.approx(score(frames[0]), abs=0.2)


def test_a_hot_pixel_changes_no_brightening(tmp_path, truth, with_hot_pixel):
    for name, frame in {"plain": noisy(truth), "hot": with_hot_pixel}.items():
        cv2.imwrite(str(tmp_path / f"{name}.png"), frame)
        clean(tmp_path / f"{name}.png", tmp_path / f"{name}-out.png", enhance=True)
    plain, hot = (cv2.imread(str(tmp_path / f"{name}-out.png"), -1) for name in ("plain", "hot"))
    assert hot[120, 160] == 65535
    assert rms(plain, hot, hot < 65535) < 1


def test_dip_has_the_same_range(truth, with_hot_pixel):
    pytest.importorskip("torch", reason="needs the train extra")
    part, wanted = with_hot_pixel[88:152, 128:192].copy(), truth[88:152, 128:192] + 32768
    part[part < 65535] += 32768
    with DeepImagePrior() as prior:
        result = prior(part).frame
    assert result[32, 32] == 65535
    assert rms(result, wanted, part < 65535) < 8
