"""Fine relief on tissue, such as villi and pits, which looks much like coarse noise.

A network that sees coarse noise often, and such relief seldom, learns to erase both.
"""

import cv2
import numpy as np

from whitener_edge.arrays import Array, log_uniform


def with_relief(rng: np.random.Generator, picture: Array) -> Array:
    """Shade a square float BGR picture, or a part of it, with a fine irregular pattern."""
    side = len(picture)
    size = log_uniform(rng, 0.8, 3.2)
    pattern = _cells(rng, side, size) if rng.random() < 0.4 else _ripples(rng, side, size)
    pattern = cv2.GaussianBlur(pattern, (0, 0), rng.uniform(0.5, 1))
    pattern = (pattern - pattern.mean()) / pattern.std()
    strength = log_uniform(rng, 0.035, 0.3) * np.exp(0.3 * _smooth_field(rng, side))
    if rng.random() < 0.4:
        strength *= (0.5 + rng.uniform(1, 8) * _smooth_field(rng, side)).clip(0, 1)
    # Shading changes all channels by nearly the same share. Noise does not.
    tint = (1 + rng.normal(0, 0.12, 3)).astype(np.float32)
    return np.asarray(np.minimum(picture * np.exp((strength * pattern)[..., None] * tint), 1))


def _ripples(rng: np.random.Generator, side: int, size: float) -> Array:
    """Grain, ridges or a maze, which may be stretched in one direction."""
    grain: Array = _field(rng, 2 * side, size, stretch=log_uniform(rng, 1, 3.5))
    turn = cv2.getRotationMatrix2D((side, side), rng.uniform(0, 180), 1) - [0, 0, side / 2]
    grain = cv2.warpAffine(grain, turn, (side, side))
    grain = grain - rng.random() * cv2.GaussianBlur(grain, (0, 0), 2 * size)
    grain = grain / grain.std()
    shapes = (grain, np.abs(grain), np.tanh(2 * grain), np.maximum(grain, 0))
    return np.asarray(shapes[rng.integers(len(shapes))] * int(rng.choice([-1, 1])))


def _cells(rng: np.random.Generator, side: int, size: float) -> Array:
    """Bumps or pits around scattered centres, which may be lit from one side."""
    field = _field(rng, side, size)
    outside = (field < cv2.dilate(field, np.ones((3, 3)))).astype(np.uint8)
    height = cv2.distanceTransform(outside, cv2.DIST_L2, 5) ** rng.uniform(0.7, 2)
    across, down = rng.normal(0, size, 2).tolist()
    slope = across * cv2.Sobel(height, -1, 1, 0) + down * cv2.Sobel(height, -1, 0, 1)
    return np.asarray(height * int(rng.choice([-1, 1])) + slope / 8)


def _field(rng: np.random.Generator, side: int, size: float, stretch: float = 1) -> Array:
    white = rng.standard_normal((side, side), np.float32)
    return cv2.GaussianBlur(white, (0, 0), size * stretch**0.5, sigmaY=size / stretch**0.5)


def _smooth_field(rng: np.random.Generator, side: int) -> Array:
    coarse = rng.standard_normal((4, 4), np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)
