"""Which frames calibration takes from footage."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import with_white_noise, write_video

from whitener_edge import WhitenerError
from whitener_edge.calibration import footage
from whitener_edge.calibration.footage import choose_frames, read_footage
from whitener_edge.phantom import Phantom

SMALL = Phantom(96, 128, seed=1)
H264 = {"codec": "libx264", "pix_fmt": "yuv420p"}


def chosen(frames):
    found = choose_frames(frames, "the clip")
    return found.for_calibration + found.held_out


def contains(frames, wanted):
    return any(np.array_equal(frame, np.atleast_3d(wanted)) for frame in frames)


@given(st.integers(4, 60), st.integers(1, 3))
def test_no_frame_is_both_calibrated_on_and_held_out(count, showings):
    found = choose_frames([SMALL.noisy(n // showings) for n in range(count * showings)], "")
    frames = found.for_calibration + found.held_out
    assert len({frame.tobytes() for frame in frames}) == len(frames) == min(count, 40)
    assert len(found.for_calibration) > len(found.held_out) > 0


def test_rare_dark_bright_and_glinting_frames_survive_a_long_clip():
    frames = [SMALL.noisy(number) for number in range(300)]
    frames[20] //= 8
    frames[90] = cv2.multiply(frames[90], (1.8,) * 4)
    frames[150][30:44, 40:60] = 255
    kept = chosen(iter(frames))
    assert all(contains(kept, frames[number]) for number in (20, 90, 150))


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([np.zeros((64, 64, 3), np.uint8)] * 9, "has 0: of 9 frames, 9 are flat"),
        ([np.full((64, 64, 3), (n, 90, 200), np.uint8) for n in range(0, 200, 20)], "10 are flat"),
        ([with_white_noise(np.full((480, 640, 3), 9 + n), 3) for n in range(6)], "6 are flat"),
        ([SMALL.noisy(n % 3) for n in range(12)], "has 3.*9 are repeats"),
        ([np.full((1, 1), n, np.uint8) for n in range(5)], "5 are flat"),
    ],
)
def test_too_few_distinct_frames_are_refused(frames, cause):
    with pytest.raises(WhitenerError, match=cause):
        chosen(frames)


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(16)])
def test_dark_fluorescence_is_not_flat(scale):
    rng, frames = np.random.default_rng(0), []
    for _ in range(6):
        glow = cv2.circle(np.full((240, 320), 4.0), rng.integers(30, 200, 2).tolist(), 9, 16, -1)
        frames.append(rng.poisson(glow).astype(np.uint8) * scale)
    assert np.median(frames) == 4 * scale
    assert len(chosen(frames)) == 6


def test_repeats_are_found_through_compression(tmp_path):
    write_video(tmp_path / "a.mp4", [SMALL.noisy(9 * (n // 4)) for n in range(12)], **H264)
    with pytest.raises(WhitenerError, match="has 3"):
        read_footage(tmp_path / "a.mp4")


def test_a_long_video_is_sampled_from_end_to_end(tmp_path, monkeypatch):
    monkeypatch.setattr(footage, "_MOST_FRAMES_READ", 8)
    monkeypatch.setattr(footage, "_FRAMES_KEPT", 8)
    fading = [cv2.convertScaleAbs(SMALL.noisy(n), alpha=1 - n / 220) for n in range(200)]
    write_video(tmp_path / "a.mp4", fading, gop_size=10, **H264)
    found = read_footage(tmp_path / "a.mp4")
    means = [frame.mean() for frame in found.for_calibration]
    assert found.frames_read == 8
    assert min(means) < 0.35 * max(means)


def test_a_folder_may_mix_videos_sizes_depths_and_stray_files(tmp_path):
    (tmp_path / "day 2").mkdir()
    write_video(tmp_path / "day 2/a.MP4", [SMALL.noisy(20 * n) for n in range(2)], **H264)
    cv2.imwrite(str(tmp_path / "b.png"), cv2.cvtColor(SMALL.noisy(70), cv2.COLOR_BGR2BGRA))
    cv2.imwrite(str(tmp_path / "c.tif"), SMALL.noisy(90)[:50, :77, 1].astype(np.uint16) * 4)
    for name in ("notes.txt", "._b.png"):
        (tmp_path / name).write_text("no picture")
    assert read_footage(tmp_path).frames_read == 4
    (tmp_path / "d.png").write_text("no picture")
    with pytest.raises(WhitenerError, match=r"d\.png is damaged"):
        read_footage(tmp_path)
