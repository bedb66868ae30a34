"""The ways in which a frame is lost: defocus, motion, darkness and overexposure.

Pictures are float BGR, with white at 1.0.
"""

import cv2
import numpy as np

from whitener_edge.arrays import Array, log_uniform
from whitener_edge.training.recipes.iqa.labels import limit_of_defocus, limit_of_streak

_WIDEST_BLUR = 14  # the standard deviation of the kernel, in pixels
_STREAK_POINTS = 200


def blurred(rng: np.random.Generator, picture: Array) -> tuple[Array, float]:
    """Return the picture out of focus or streaked, and the most dB that its label may have."""
    kind, width = rng.random(), log_uniform(rng, 1, _WIDEST_BLUR)
    limit = limit_of_defocus(width)
    if kind < 0.42:
        return cv2.GaussianBlur(picture, (0, 0), width), limit
    if kind < 0.5:
        kernel = _disc(2 * width)
    else:  # the hardest to learn, since a streak keeps its sharp edges in one direction
        length = 5 * max(width, log_uniform(rng, 1, _WIDEST_BLUR))
        kernel, limit = _streak(rng, length), limit_of_streak(length)
    return cv2.filter2D(picture, -1, kernel / kernel.sum()).clip(0, 1), limit


def badly_exposed(rng: np.random.Generator, picture: Array) -> Array:
    kind = rng.random()
    if kind < 0.08:
        return np.full_like(picture, rng.choice([0, 0, 16 / 255, 1]))
    if kind < 0.5:
        return picture * np.float32(log_uniform(rng, 0.01, 0.5))
    gain = log_uniform(rng, 1.2, 8)
    if kind < 0.85:
        return np.minimum(picture * gain, 1)
    # The light is close to the wall on one side.
    glare = cv2.resize(rng.random((2, 2), np.float32), picture.shape[1::-1])[..., None]
    return np.asarray(np.minimum(picture + glare * min(gain / 3, 1.5), 1))


def field_of_view(rng: np.random.Generator, side: int) -> Array:
    """Return a mask with the edge of a scope's picture in it. Outside, it is 0."""
    y, x = np.indices((side, side)) / side - 0.5
    if rng.random() < 0.5:
        inside = np.hypot(x, y) < rng.uniform(0.4, 0.65)
    else:
        inside = x + rng.choice([0, 0, 1]) * y > rng.uniform(-0.45, 0.12)
    return np.asarray(inside[..., None], np.float32)


def _disc(radius: float) -> Array:
    offsets = np.arange(-int(radius) - 1, int(radius) + 2, dtype=np.float32)
    return np.asarray((radius + 0.5 - np.hypot(offsets[:, None], offsets)).clip(0, 1))


def _streak(rng: np.random.Generator, length: float) -> Array:
    """A straight or gently curved path. A fifth of them follow a row or a column."""
    along = np.linspace(-0.5, 0.5, _STREAK_POINTS)
    angle = rng.uniform(0, np.pi) if rng.random() < 0.8 else rng.integers(2) * np.pi / 2
    path = length * np.exp(1j * angle) * (along + 1j * max(0, rng.uniform(-2, 1)) * along**2)
    edges = np.arange(-int(length * 0.6) - 1, int(length * 0.6) + 3) - 0.5
    return np.asarray(np.histogram2d(path.imag, path.real, (edges, edges))[0], np.float32)
