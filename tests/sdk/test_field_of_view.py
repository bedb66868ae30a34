"""A stream skips a black surround, and nothing else."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from live_parts import wait_until
from samples import with_white_noise

from whitener_edge import Denoiser
from whitener_edge.frames.blend import Region
from whitener_edge.frames.field_of_view import FieldOfView
from whitener_edge.frames.pixel_layouts import BGR, PixelLayout
from whitener_edge.frames.value_range import EIGHT_BITS
from whitener_edge.media.conversion import from_bgr
from whitener_edge.metrics import psnr
from whitener_edge.synthesis.noise import through_h264

PICTURE, MENU = np.s_[:, 160:], np.s_[:, :120]


def framed(picture, text="ID 0042"):
    frame = np.zeros((240, 480, 3), np.uint8)
    frame[PICTURE] = picture
    for row in (40, 70, 100):
        cv2.putText(frame, text, (8, row), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (90, 170, 200))
    return frame


def windows_of(frames):
    view = FieldOfView()
    return [view.window_for(each, BGR, EIGHT_BITS) for each in frames]


@pytest.fixture(scope="module")
def clip(phantom):
    return [framed(phantom.noisy(number)) for number in range(12)]


@pytest.mark.parametrize("name", ["bgr", "i420", "yuyv"])
def test_menus_come_back_exactly_and_the_picture_gains_as_much(phantom, clip, name):
    layout = PixelLayout(name)
    frames, clean = (
        [from_bgr(each, layout) for each in clip],
        from_bgr(framed(phantom.clean(11)), layout),
    )
    with Denoiser(pixel_format=None if name == "bgr" else name) as denoise:
        *_, result = map(denoise.stream(), frames)
        single = denoise(frames[-1])

    def part(frame, first, last):
        return layout.joined(layout.part_of(frame, slice(0, 240), slice(first, last)))

    assert np.array_equal(part(result, 0, 120), part(frames[-1], 0, 120))
    assert not np.array_equal(part(single, 0, 120), part(frames[-1], 0, 120))
    merged, alone = (psnr(part(each, 160, 480), part(clean, 160, 480)) for each in (result, single))
    assert merged > alone + 0.4


def test_a_picture_that_grows_is_denoised_whole_at_once(denoise, phantom, clip):
    stream = denoise.stream()
    for frame in clip:
        stream(frame)
    wide = with_white_noise(cv2.resize(phantom.clean(0), (480, 240)), 12)
    assert np.array_equal(stream(wide), denoise(wide))


def test_a_live_stream_denoises_every_frame_while_its_window_is_prepared(clip):
    with Denoiser() as denoise:
        stream, frames = denoise.stream(wait=False), iter(clip * 1000)

        def skips_the_menu():
            result = stream(frame := next(frames))
            assert psnr(result[PICTURE], frame[PICTURE]) < 40
            return np.array_equal(result[MENU], frame[MENU])

        wait_until(skips_the_menu, 60)


@pytest.mark.parametrize("shown", [1, 2])
@pytest.mark.parametrize(("level", "noise"), [(0, 1), (0, 4), (3, 1), (12, 2)])
def test_a_dark_lumen_is_never_skipped(clip, level, noise, shown):
    frames = [each.copy() for each in clip[:5]]
    for seed, frame in enumerate(frames):
        frame[:, :160] = with_white_noise(np.full((240, 160, 3), level), noise, seed)
    assert not any(windows_of(np.repeat(frames, shown, 0)))


def test_sparse_photons_on_black_are_never_skipped(clip):
    frames, rng = [each.copy() for each in clip], np.random.default_rng(0)
    for frame in frames:
        frame[:, :160, 1] = 16 * rng.poisson(0.03, (240, 160))
    assert not any(windows_of(frames))


def test_menus_are_skipped_in_compressed_video(clip):
    bold = [cv2.putText(each.copy(), "GIF-H190", (8, 150), 0, 0.6, (230,) * 3, 2) for each in clip]
    windows = windows_of(through_h264(bold, quantiser=23))
    assert min(each.x for each in windows[3:]) >= 128


def test_a_ticking_clock_keeps_the_window(phantom):
    picture = phantom.noisy(0)
    windows = windows_of(framed(picture, f"10:42:{n // 25:02}") for n in range(600))
    assert len(set(windows[3:])) == 1
    assert windows[-1].width < 360


@given(st.integers(64, 200), st.integers(64, 200), st.data())
def test_the_window_holds_the_whole_picture(height, width, data):
    x, y, radius = (data.draw(st.integers(*ends)) for ends in ((0, width), (0, height), (24, 90)))
    lit = cv2.circle(np.zeros((height, width), np.uint8), (x, y), radius, 1, -1)[..., None]
    frames = [with_white_noise(np.full((height, width, 3), 90), 9, n) * lit for n in range(5)]
    window = windows_of(frames)[-1] or Region(0, 0, width, height)
    assert lit[window.slices].sum() == lit.sum()
