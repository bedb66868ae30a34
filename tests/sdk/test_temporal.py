"""What a stream must gain from earlier frames, and what it must never take from them."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import with_white_noise

from whitener_edge import Denoiser, WhitenerError
from whitener_edge.errors import BackendError
from whitener_edge.export import export
from whitener_edge.metrics import psnr
from whitener_edge.phantom import Phantom
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.runners import strips

Y, X = np.indices((240, 320))
SPOTS = np.hypot(Y % 43 - 21, X % 41 - 20) <= 2.5


def last_of(denoise, frames):
    *_, last = map(denoise.stream(), frames)
    return last


@pytest.fixture(scope="module")
def clip(phantom):
    return list(map(phantom.noisy, range(10)))


@pytest.fixture(scope="module")
def still(phantom):
    return [with_white_noise(phantom.clean(0), 14, seed) for seed in range(10)]


@pytest.mark.parametrize(
    "change",
    [lambda x: x, lambda x: x[:231, :301, 1], lambda x: x * np.uint16(257)],
    ids=["colour", "grey", "deep"],
)
@pytest.mark.parametrize("model", ["fast", "best", "whitenner"])
def test_earlier_frames_help_any_model(phantom, clip, model, change):
    frames, clean = list(map(change, clip[:7])), change(phantom.clean(6))
    with Denoiser(model) as denoise:
        assert np.array_equal(last_of(denoise, frames[:1]), denoise(frames[0]))
        errors = [cv2.norm(each, clean) for each in (last_of(denoise, frames), denoise(frames[-1]))]
    assert 20 * np.log10(errors[1] / errors[0]) > 0.4


@pytest.mark.parametrize("step", [(0, 0), (5, -3), (-14, 9)])
def test_motion_is_followed(denoise, step):
    scene = Phantom(480, 640).clean(0)
    places = [(120 + number * step[1], 200 + number * step[0]) for number in range(8)]
    clean = [scene[top : top + 240, left : left + 320] for top, left in places]
    frames = [with_white_noise(each, 20, seed) for seed, each in enumerate(clean)]
    assert psnr(last_of(denoise, frames), clean[-1]) > psnr(denoise(frames[-1]), clean[-1]) + 0.6


@pytest.mark.parametrize(("model", "least"), [("fast", 3.2), ("best", 1.0)])
def test_fine_texture_that_moves_by_half_a_pixel_gains(model, least):
    """With alignment in whole pixels, `fast` gains 2.3 dB here, and `best` 0.3."""
    rng = np.random.default_rng(0)
    texture = cv2.GaussianBlur(rng.normal(0, 90, (384, 512)), (0, 0), 2.4)[..., None]
    scene = np.uint8(np.clip(texture * 2 + (90, 110, 160), 0, 255))

    views = (np.roll(scene, number, (0, 1)) for number in range(8))
    clean = [cv2.resize(each, (256, 192), interpolation=cv2.INTER_AREA) for each in views]
    frames = [with_white_noise(each, 12, seed) for seed, each in enumerate(clean)]
    with Denoiser(model) as denoise:
        merged, single = last_of(denoise, frames), denoise(frames[-1])
    assert psnr(merged, clean[-1]) > psnr(single, clean[-1]) + least


def test_each_denoiser_gets_the_merge_that_suits_its_speed():
    chosen = [Denoiser(model).info.temporal for model in ("fast", "best", "whitenner")]
    assert chosen == ["temporal", "temporal-large", "temporal-large"]


def test_a_still_dark_scene_flickers_less(denoise, phantom):
    frames = [with_white_noise(phantom.clean(0) // 5, 6, seed) for seed in range(12)]
    stream, single = (np.std([*map(f, frames)][5:], 0).mean() for f in (denoise.stream(), denoise))
    assert stream < 0.9 * single


def test_a_cut_gives_the_single_frame_result(denoise, clip):
    for after in (Phantom(240, 320, seed=8).noisy(0), 255 - clip[0], 0 * clip[0]):
        assert np.array_equal(last_of(denoise, [*clip[:4], after]), denoise(after))


def test_a_spot_in_one_frame_is_shown_and_leaves_no_ghost(denoise, still):
    painted = np.clip(still[7] + SPOTS[..., None] * np.array([-25, -25, 0]), 0, 255).astype(
        np.uint8
    )
    put_in = painted - still[7].astype(float)
    spotted, plain = (
        np.array([*map(denoise.stream(), frames)], float)
        for frames in ([*still[:7], painted, *still[8:]], still)
    )
    kept, *ghosts = np.sum((spotted - plain)[7:] * put_in, (1, 2, 3)) / np.sum(put_in**2)
    assert kept > 0.7
    assert max(ghosts) < 0.1


def test_a_fast_red_dot_leaves_no_trace(denoise, still):
    dotted = [
        cv2.circle(f.copy(), (40 + 25 * n, 120), 4, (20, 20, 230), -1) for n, f in enumerate(still)
    ]
    trace = last_of(denoise, dotted).astype(np.float32) - last_of(denoise, still)
    assert np.abs(cv2.blur(trace, (5, 5))[:, :255]).max() < 6


def test_brightness_and_colour_do_not_lag(denoise, still):
    frames = [cv2.add(each, (n, 0, -2 * n, 0)) for n, each in enumerate(still)]
    lag = last_of(denoise, frames).mean((0, 1)) - denoise(frames[-1]).mean((0, 1))
    assert np.abs(lag).max() < 0.3


def test_a_clean_video_stays_clean(denoise, phantom):
    frames = list(map(phantom.clean, range(8)))
    assert psnr(last_of(denoise, frames), frames[-1]) > 45


@pytest.mark.parametrize("strength", [1, 0.5])
def test_a_repeated_frame_gives_the_same_result_again(clip, strength):
    with Denoiser(strength=strength) as denoise:
        once = list(map(denoise.stream(), clip[:4]))
        twice = list(map(denoise.stream(), np.repeat(clip[:4], 2, 0)))
    # The blend is rounded apart from the result that is kept.
    assert np.abs(np.subtract(twice, np.repeat(once, 2, 0), dtype=int)).max() <= (strength < 1)


def test_a_nearly_frozen_picture_does_not_grow_noisy(denoise, phantom, clip):
    frames = [with_white_noise(clip[0], 0.6, seed) for seed in range(25)]
    clean = phantom.clean(0)
    assert psnr(last_of(denoise, frames), clean) > psnr(denoise(clip[0]), clean) - 0.5


def test_the_distant_past_is_forgotten(denoise, phantom):
    scene = phantom.clean(0)[60:156, 80:208]
    frames = [with_white_noise(scene, 14, seed) for seed in range(600)]
    late, early = (
        np.array([*map(denoise.stream(), part)][-20:]) for part in (frames, frames[-40:])
    )
    assert abs(late.mean() - early.mean()) < 0.05
    assert psnr(late, scene + 0 * late) > psnr(early, scene + 0 * late) - 0.1


def test_strength_blends_with_the_frame_itself(denoise, clip):
    with Denoiser(precision=denoise.info.precision, strength=0.25, channels="rgb") as weak:
        result = last_of(weak, [each[..., ::-1] for each in clip])[..., ::-1]
    assert np.abs(result - (0.75 * clip[-1] + 0.25 * last_of(denoise, clip))).max() < 1


def test_a_reset_or_another_kind_of_frame_starts_afresh(denoise, clip):
    stream = denoise.stream()
    for frame in (
        clip[0],
        clip[1][1:],
        clip[2],
        clip[3][..., 0],
        clip[4] * np.uint16(4),
        clip[5] * np.uint16(16),
    ):
        assert np.array_equal(stream(frame), denoise(frame))
    stream.reset()
    assert np.array_equal(stream(deep := clip[6] * np.uint16(16)), denoise(deep))


def test_results_are_the_callers_to_change(denoise, clip):
    stream = denoise.stream()
    for frame in clip[:3]:
        stream(copy := frame.copy(), out=copy).fill(0)
    assert np.array_equal(stream(clip[3]), last_of(denoise, clip[:4]))


def test_strips_each_keep_their_own_past(denoise, phantom, clip, monkeypatch):
    frames, clean = [np.vstack([each] * 3) for each in clip[:6]], np.vstack([phantom.clean(5)] * 3)
    whole = last_of(denoise, frames)
    monkeypatch.setattr(strips, "MOST_PIXELS_AT_ONCE", 320 * 400)
    assert psnr(last_of(denoise, frames), clean) == pytest.approx(psnr(whole, clean), abs=0.15)


@given(
    st.integers(1, 70), st.integers(1, 70), st.sampled_from([(), (3,)]), st.sampled_from([1, 16])
)
def test_any_size_streams(denoise, height, width, channels, gain):
    rng, stream = np.random.default_rng(height), denoise.stream()
    for _ in range(3):
        frame = rng.normal(140 * gain, 9 * gain, (height, width, *channels))
        result = stream(frame := frame.astype(np.uint8 if gain == 1 else np.uint16))
        assert (result.shape, result.dtype) == (frame.shape, frame.dtype)
        assert abs(result.mean() - frame.mean()) < 10 * gain


def test_it_can_be_turned_off(cli, tmp_path, phantom, clip):
    with Denoiser(temporal=False) as denoise:
        assert denoise.info.temporal is None
        assert np.array_equal(last_of(denoise, clip), denoise(clip[-1]))
    for name, frames in (("noisy", clip), ("clean", map(phantom.clean, range(10)))):
        (tmp_path / name).mkdir()
        for number, frame in enumerate(frames, 5):
            cv2.imwrite(str(tmp_path / f"{name}/{number}.png"), frame)
    on, off = (
        float(cli("eval", "noisy", "clean", "--temporal", each).stdout.split("PSNR")[2].split()[0])
        for each in ("on", "off")
    )
    assert on > off + 0.4
    assert (
        "needs a temporal model"
        in cli("eval", "noisy", "clean", "--temporal", "best", status=2).stderr
    )


def test_one_that_fails_its_self_check_is_not_used(monkeypatch, caplog, clip):
    stored = Bundle.self_check_result
    monkeypatch.setattr(
        Bundle, "self_check_result", lambda self: stored(self) // (1 + (self.name == "temporal"))
    )
    with Denoiser() as denoise:
        assert np.array_equal(last_of(denoise, clip[:3]), denoise(clip[2]))
    assert "will not use earlier frames" in caplog.text
    with pytest.raises(BackendError, match="self-check"):
        Denoiser(temporal="temporal")


def test_it_is_exported_and_gated(tmp_path, quick_calibration, denoise, clip, monkeypatch):
    manifest = export("temporal", tmp_path / "mine")
    assert {row.graph for row in manifest.gate} == {"fp16", "int8-cpu", "int8-tensorrt"}
    with Denoiser(precision=denoise.info.precision, temporal=tmp_path / "mine") as mine:
        assert psnr(last_of(mine, clip), last_of(denoise, clip)) > 46

    def spoilt(core, *_):
        core = Bundle("temporal").core("fp32", "cpu")
        (weights,) = (each for each in core.graph.initializer if each.name == "shares.0.weight")
        weights.raw_data = bytes(len(weights.raw_data))
        return core

    monkeypatch.setattr("whitener_edge.export.precisions.in_half", spoilt)
    with pytest.raises(WhitenerError, match="gate failed"):
        export("temporal", tmp_path / "spoilt", precision="fp16")
