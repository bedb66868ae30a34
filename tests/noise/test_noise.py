import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whitener_edge import WhitenerError
from whitener_edge.arrays import to_float, to_uint8
from whitener_edge.calibration.spots import deviation_by_kind, local_contrast
from whitener_edge.noise.clipping import before_clipping, mean_after_clipping
from whitener_edge.noise.compression import through_jpeg
from whitener_edge.noise.measuring import measure
from whitener_edge.noise.probing import STRENGTH, probed
from whitener_edge.noise.regions import live_pixels
from whitener_edge.phantom import paint_tissue

SIDE = 192


def scenes():
    """Tissue that fades to black, in levels of 255."""
    fade = np.linspace(-0.25, 1.2, SIDE).clip(0, 1)[:, None, None]
    tissues = (paint_tissue(np.random.default_rng(seed), SIDE, SIDE) for seed in range(4))
    return [230 * np.rot90(fade * each.clip(0, 1), turns) for turns, each in enumerate(tissues)]


SCENES = scenes()


def grain(rng, width=0, colours=3):
    noise = rng.normal(size=(SIDE, SIDE, colours))
    noise = np.atleast_3d(cv2.GaussianBlur(noise, (0, 0), width)) if width else noise
    return noise / noise.std()


def filmed(add_noise, clean=SCENES):
    rng = np.random.default_rng(0)
    return [to_uint8(add_noise(rng, each) / 255).copy() for each in clean]


def measured(frames):
    return measure(frames, live_pixels(frames))


@given(st.floats(-0.1, 0.3), st.floats(0.08, 0.15), st.booleans())
def test_clipping_can_be_undone(centre, spread, at_white):
    centre = np.array(1 - centre if at_white else centre)
    clipped = np.random.default_rng(0).normal(centre, spread, 100_000).clip(0, 1)
    assert mean_after_clipping(centre, spread) == pytest.approx(clipped.mean(), abs=2e-3)
    found = before_clipping(clipped.mean(), clipped.std())
    assert np.array(found) == pytest.approx(np.array([centre, spread]), abs=6e-3)


@pytest.mark.parametrize("level", [4, 40])
def test_white_noise_is_found_white_and_lifting_black(level):
    noise = measured(filmed(lambda rng, x: x + level * grain(rng)))
    assert 255 * noise.unclipped(1)[1][[0, 100]] == pytest.approx(level, rel=0.12)
    assert np.abs(noise.spectrum.correlation(3).ravel()[1:]).max() < 0.05
    assert noise.spectrum.colour_correlation == pytest.approx(np.eye(3), abs=0.06)
    assert (noise.impulses, noise.jpeg_quality) == (None, None)


def test_correlation_in_space_and_between_colours_is_measured_and_drawn():
    noise = measured(filmed(lambda rng, x: x + 10 * grain(rng, width=1, colours=1)))
    drawn = noise.spectrum.draw(np.random.default_rng(0), 256)
    # Blurring by 1 pixel gives exp(-lag^2 / 4).
    assert noise.spectrum.correlation(2)[0] == pytest.approx([1, 0.78, 0.37], abs=0.1)
    assert np.mean(drawn[1:] * drawn[:-1]) == pytest.approx(0.78, abs=0.08)
    assert np.corrcoef(drawn.reshape(-1, 3).T).min() > 0.9


def test_row_noise_is_drawn_along_whole_rows():
    noise = measured(filmed(lambda rng, x: x + 5 * grain(rng) + rng.normal(0, 8, (SIDE, 1, 1))))
    drawn = 255 * noise.added_to(np.random.default_rng(0), np.full((256, 256, 3), 0.4, "f4"), 1)
    assert drawn.mean((1, 2)).std() == pytest.approx(8, rel=0.25)
    assert drawn.mean((0, 2)).std() < 1


def test_photon_noise_grows_with_brightness_and_keeps_the_mean():
    noise = measured(filmed(lambda rng, x: 6.0 * rng.poisson(x[..., 2:] / 6)))
    assert 255 * noise.deviation[[24, 96], 0] == pytest.approx([12, 24], rel=0.12)
    dark = np.full((256, 256, 1), 3 / 255, np.float32)
    assert 255 * noise.added_to(np.random.default_rng(0), dark, 1).mean() == pytest.approx(3, 0.05)


def test_a_change_of_gain_is_followed_from_frame_to_frame():
    levels = iter([4, 8, 8, 16])
    noise = measured(filmed(lambda rng, x: 30 + 0.7 * x + next(levels) * grain(rng)))
    assert noise.gains == pytest.approx([0.5, 1, 1, 2], rel=0.15)


def test_stray_pixels_and_compression_are_recognised():
    strays = filmed(lambda rng, x: x + 3 * grain(rng) + 255 * (rng.random((SIDE, SIDE, 1)) < 0.02))
    noise = measured(strays)
    assert noise.impulses.rate == pytest.approx(0.02, rel=0.2)
    assert 255 * noise.deviation[80] == pytest.approx(3, rel=0.2)

    noise = measured([through_jpeg(each, 40) for each in filmed(lambda r, x: x + 12 * grain(r))])
    assert noise.jpeg_quality == 40
    assert noise.before_jpeg


def test_borders_overlays_and_highlights_are_left_out():
    frames = filmed(lambda rng, x: 30 + 0.7 * x + 8 * grain(rng))
    for number, frame in enumerate(frames):
        frame[:, :80] = 16
        cv2.putText(frame, "A. Name", (2, 90), 0, 0.6, (255, 255, 255))
        cv2.circle(frame, (140, 40 + 30 * number), 22, (255, 255, 255), -1)
    frames = [through_jpeg(frame, 100) for frame in frames]
    assert not any(live[:, :76].any() for live in live_pixels(frames))
    noise = measured(frames)
    # Half-resolution chroma leaves about 0.7 of each colour's noise.
    assert 255 * noise.deviation[:, 1] == pytest.approx(5.8, rel=0.2)


def test_texture_is_not_taken_for_noise():
    def textured(rng, x):
        strength = np.exp(0.6 * grain(rng, width=24, colours=1))
        return 30 + 0.7 * x + strength * (3 * grain(rng, 2, 1) + 4 * grain(rng, 5, 1))

    noise = measured(filmed(textured))
    assert noise.under_texture
    assert 255 * noise.deviation.max() < 3  # the texture has 6
    assert not measured(filmed(lambda rng, x: 30 + 0.7 * x + 8 * grain(rng, 2))).under_texture


def test_coarse_texture_does_not_add_to_strong_even_noise():
    def textured(rng, x):
        strength = np.exp(0.35 * grain(rng, width=16, colours=1))
        return 40 + 0.6 * x + 3 * strength * grain(rng, 1.5, 1) + 9 * grain(rng, 0.6)

    noise, rng = measured(filmed(textured)), np.random.default_rng(1)
    rebuilt = 255 * noise.added_to(rng, np.full((SIDE, SIDE, 3), 0.4, np.float32), 1)
    ours, true = (
        deviation_by_kind(local_contrast(each))["dark"] for each in (rebuilt, 9 * grain(rng, 0.6))
    )
    assert ours == pytest.approx(true, rel=0.1)


def test_footage_with_no_noise_in_sight_is_refused():
    with pytest.raises(WhitenerError, match="too little noise"):
        measured([np.full((SIDE, SIDE, 3), level, np.uint8) for level in (0, 80, 255)])


@pytest.mark.parametrize("width", [0, 1])
def test_probing_ranks_denoisers_as_the_clean_pictures_do(width):
    frames = filmed(lambda rng, x: x + 20 * grain(rng, width))
    noise, rng, live = measured(frames), np.random.default_rng(1), np.ones((SIDE, SIDE), bool)
    examples = [probed(rng, noise, to_float(frame), live, 1) for frame in frames]

    def errors(blur):
        def error(given, wanted):
            return np.mean((cv2.GaussianBlur(given.clip(0, 1), (0, 0), blur) - wanted) ** 2)

        true = [error(to_float(x), clean / 255) for x, clean in zip(frames, SCENES, strict=True)]
        told = [
            error(noisy + sign * STRENGTH * probe, target - sign * probe / STRENGTH)
            for noisy, target, probe, _ in examples
            for sign in (1, -1)
        ]
        return np.array([np.mean(true), np.mean(told)])

    true, told = errors(0.3) - errors(2)
    assert told == pytest.approx(true, rel=0.25)
