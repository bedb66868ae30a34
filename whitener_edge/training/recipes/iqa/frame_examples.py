"""What `iqa` learns from: whole frames that are good, noisy, blurred or badly exposed."""

from collections.abc import Sequence

import cv2
import numpy as np

from whitener_edge.arrays import Array, log_uniform, to_float, to_uint8
from whitener_edge.networks.iqa import MobileNetIqa
from whitener_edge.runtime.runners.scorer import BEST_PSNR
from whitener_edge.synthesis.example import in_8_bits
from whitener_edge.synthesis.noise import compressed
from whitener_edge.synthesis.scenes import Mix, Scenes, any_cameras_noise
from whitener_edge.training.data.guides import Guided, denoised_by, draw_guided
from whitener_edge.training.recipes.iqa.bad_frames import badly_exposed, blurred, field_of_view
from whitener_edge.training.recipes.iqa.fit_examples import any_version
from whitener_edge.training.recipes.iqa.labels import label_of, score_of

_VERSIONS = 2
_CROP = MobileNetIqa.size_multiple  # a frame is 2x2 crops
_BLURRED_SHARE, _BADLY_EXPOSED_SHARE, _CLEAN_SHARE, _BORDER_SHARE = 0.42, 0.08, 0.13, 0.2
_FADED_SHARE = 0.35
_LARGE_MODEL_SHARE = 0.2  # of the denoised versions
# Mostly real tissue near its own scale, since the scorer must learn how sharp tissue looks.
# A soft picture that is labelled as clean teaches it to overlook blur, so there are few.
_MIX = Mix(
    generated=0.06, unshrunk=0.5, developed=0.2, enlarged=0.04, fluorescent=0.03, relief=0.08,
    soft=0.15,
)  # fmt: skip


def frame_scenes(pictures: Sequence[Array], seed: int) -> Scenes:
    return Scenes(pictures, seed, any_cameras_noise, _MIX)


def draw_frames(scenes: Scenes, rng: np.random.Generator, count: int) -> Sequence[Array]:
    """Return crops by scene, version and crop, and each version's label."""
    crops, scores = [], []
    for _ in range(count):
        example = draw_guided(scenes, rng, 2 * _CROP, _LARGE_MODEL_SHARE)
        if rng.random() < _FADED_SHARE:
            example = _faded(rng, example)
        versions, wanted = zip(*(_version(rng, example) for _ in range(_VERSIONS)), strict=True)
        frames = np.array(versions)
        if rng.random() < _BORDER_SHARE:  # after the labels, so that a border changes no score
            frames *= field_of_view(rng, 2 * _CROP)
        frames = np.rot90(frames, int(rng.integers(4)), (1, 2))
        quarters = frames.reshape(_VERSIONS, 2, _CROP, 2, _CROP, 3).swapaxes(2, 3)
        crops.append(quarters.reshape(_VERSIONS, 4, _CROP, _CROP, 3))
        scores.append(wanted)
    return np.array(crops, np.float32), label_of(np.array(scores))


def _faded(rng: np.random.Generator, example: Guided) -> Guided:
    """Lower the contrast. The training pictures have few scenes that are both smooth and lit."""
    kept = np.float32(rng.uniform(0.2, 0.8))
    ground = (1 - kept) * example.clean[::8, ::8].mean((0, 1))
    return Guided(*(in_8_bits(kept * each + ground) for each in example))


def _version(rng: np.random.Generator, example: Guided) -> tuple[Array, float]:
    """Return one version of the scene, and its score."""
    clean, limit, kind = example.clean, BEST_PSNR, rng.random()
    if kind < _BLURRED_SHARE:
        version, limit = blurred(rng, example[int(rng.choice([0, 0, 1, 2]))])
        version = _recorded(rng, version)
    elif kind < _BLURRED_SHARE + _BADLY_EXPOSED_SHARE:
        clean = badly_exposed(rng, clean)
        version = _recorded(rng, clean)
    elif kind > 1 - _CLEAN_SHARE:
        version = clean
    else:
        version = any_version(rng, example, widest_blur=2)
    version = in_8_bits(version)
    return version, score_of(version, clean, limit)


def _recorded(rng: np.random.Generator, picture: Array) -> Array:
    """A camera adds noise and compression after its lens, and they must not pass for detail."""
    kind = rng.random()
    if kind < 0.55:
        return picture
    if kind < 0.7:
        return to_float(compressed(rng, to_uint8(picture), False, lowest_quality=70))
    noisy = any_cameras_noise(rng, picture, False)
    if kind < 0.9:
        share = log_uniform(rng, 0.05, 1)
        return cv2.addWeighted(noisy, share, picture, 1 - share, 0)
    return to_float(denoised_by("fast", to_uint8(noisy), "fp32"))
