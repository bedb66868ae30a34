"""A generated tissue phantom: the demo's video, and a picture for tests and benchmarks."""

import math

import cv2
import numpy as np

from whitener_edge.arrays import Array, log_uniform, to_uint8

__all__ = ["Phantom"]

_MUCOSA = np.array([0.36, 0.46, 0.84], np.float32)
# The share of blue, green and red that blood absorbs.
BLOOD = np.array([0.85, 1.0, 0.3], np.float32)


def fractal_field(rng: np.random.Generator, height: int, width: int, slope: float) -> Array:
    """A random field of unit deviation whose amplitude spectrum falls as frequency ** -slope."""
    field: Array = np.zeros((2, 2), np.float32)
    for octave in range(int(math.log2(max(height, width, 4))) - 1, -1, -1):
        shape = (max(2, height >> octave), max(2, width >> octave))
        field = cv2.resize(field, shape[::-1], interpolation=cv2.INTER_CUBIC)
        detail: Array = rng.random(shape, np.float32) - 0.5
        field += detail * 2 ** (octave * (slope - 1))
    normalised: Array = (field - field.mean()) / field.std()
    return normalised[:height, :width]


def draw_vessels(rng: np.random.Generator, height: int, width: int, count: int) -> Array:
    """How much of each pixel (0 to 1) is covered by `count` branching vessels."""
    cover = np.zeros((height, width), np.uint8)
    growing = [
        (rng.uniform(0, (width, height)), rng.uniform(0, 2 * np.pi), log_uniform(rng, 0.6, 3.5))
        for _ in range(count)
    ]
    while growing:
        start, heading, thickness = growing.pop()
        headings = heading + np.cumsum(rng.normal(0, 0.3, int(rng.integers(8, 30))))
        path = start + np.cumsum(3 * np.stack([np.cos(headings), np.sin(headings)], 1), 0)
        depth = int(255 * min(1.0, 0.3 + 0.45 * thickness))
        points = [(16 * path).astype(np.int32)]
        cv2.polylines(cover, points, False, (depth,), max(1, round(thickness)), cv2.LINE_AA, 4)
        if thickness > 1.2:
            growing += [(path[-1], headings[-1] + turn, 0.65 * thickness) for turn in (-0.5, 0.5)]
    return cv2.GaussianBlur(cover.astype(np.float32) / 255, (0, 0), rng.uniform(0.4, 1.0))


def paint_tissue(rng: np.random.Generator, height: int, width: int) -> Array:
    """Mucosa with folds, vessels, small red spots and highlights, as float BGR."""
    relief = fractal_field(rng, height, width, slope=2.4)
    folds = cv2.GaussianBlur(np.abs(np.sin(2.2 * relief)), (0, 0), 2)
    blood = 0.3 * draw_vessels(rng, height, width, 1 + height * width // 9000)
    blood += 0.04 * fractal_field(rng, height, width, slope=1.6)
    spots, glints = np.zeros((2, height, width), np.float32)
    for _ in range(1 + height * width // 30000):
        for layer in (spots, glints):
            x, y = int(rng.integers(width)), int(rng.integers(height))
            cv2.circle(layer, (x, y), int(rng.integers(1, 5)), (1,), -1)
    blood += 0.35 * cv2.GaussianBlur(spots, (0, 0), 0.8)
    tissue = _MUCOSA * (1 - blood[..., None] * BLOOD) * (0.6 + 0.4 * folds[..., None])
    lit: Array = np.minimum(tissue + cv2.GaussianBlur(glints, (0, 0), 0.9)[..., None], 1)
    return lit


class Phantom:
    """A generated video of a scope that drifts over tissue.

    Args:
        height: of each frame, in pixels.
        width: of each frame, in pixels.
        seed: chooses the tissue and the noise. The same seed gives the same video.
    """

    _DRIFT = 64

    def __init__(self, height: int = 480, width: int = 640, seed: int = 0) -> None:
        self._size = (height, width)
        self._seed = seed
        rng = np.random.default_rng(seed)
        canvas = (height + 2 * self._DRIFT, width + 2 * self._DRIFT)
        self._tissue = to_uint8(paint_tissue(rng, *canvas))

        y = np.linspace(-1, 1, height, dtype=np.float32)[:, None]
        x = np.linspace(-1, 1, width, dtype=np.float32)
        lumen = 0.8 * np.exp(-((x - 0.25) ** 2 + (y + 0.2) ** 2) / 0.12)
        light = (1 - 0.25 * (x**2 + y**2)) * (1 - lumen) * (np.abs(x) + np.abs(y) < 1.7)
        self._light = cv2.cvtColor(to_uint8(light), cv2.COLOR_GRAY2BGR)

        # Demosaiced noise, from which each frame takes a different window. New noise for every
        # frame would take longer than denoising it.
        mosaic = (32768 + 4096 * rng.standard_normal(canvas, np.float32)).astype(np.uint16)
        self._noise = (cv2.cvtColor(mosaic, cv2.COLOR_BayerBG2BGR) - np.float32(32768)) / 4096
        deviation = np.where(light > 0, 16 - 6 * light, 0).astype(np.float32)
        self._deviation = cv2.cvtColor(deviation, cv2.COLOR_GRAY2BGR)

    def clean(self, number: int) -> Array:
        """Return frame `number` without noise, as a uint8 BGR array."""
        top = self._DRIFT * (1 + math.sin(number / 37))
        left = self._DRIFT * (1 + math.sin(number / 53))
        shift = np.array([[1, 0, -left], [0, 1, -top]])
        view = cv2.warpAffine(self._tissue, shift, self._size[::-1])
        return cv2.multiply(view, self._light, scale=1 / 255)

    def noisy(self, number: int) -> Array:
        """Return frame `number` with sensor noise, as a uint8 BGR array."""
        height, width = self._size
        top, left = np.random.default_rng([self._seed, number]).integers(2 * self._DRIFT, size=2)
        noise = self._noise[top : top + height, left : left + width] * self._deviation
        return cv2.add(self.clean(number), noise, dtype=cv2.CV_8U)
