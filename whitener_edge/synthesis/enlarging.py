"""How a video processor shows a small sensor: it enlarges the noise together with the picture."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.synthesis.example import Example, in_8_bits

_METHODS = (cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4, cv2.INTER_NEAREST_EXACT)
_MARGIN = 2  # sensor pixels that are cut off, since interpolation is wrong at the edge


class Enlarger(NamedTuple):
    side: int
    zoom: float
    method: int
    sharpening: float
    corner: int

    @classmethod
    def drawn(cls, rng: np.random.Generator, side: int) -> "Enlarger":
        zoom = rng.uniform(1.35, 4.3) if rng.random() < 0.8 else float(rng.integers(2, 5))
        method = int(rng.choice(_METHODS, p=[0.33, 0.44, 0.2, 0.03]))
        corner = int(zoom * rng.uniform(1, _MARGIN))
        return cls(side, zoom, method, max(0, rng.uniform(-3, 0.8)), corner)

    @property
    def sensor_side(self) -> int:
        """The side of the example to enlarge. It is even, as the Bayer mosaic needs."""
        return 2 * (math.ceil(self.side / self.zoom / 2) + _MARGIN)

    def enlarged(self, example: Example) -> Example:
        noisy, clean, painted = (self._sharpened(self._grown(each)) for each in example[:3])
        findings = self._grown(example.findings, cv2.INTER_NEAREST_EXACT)
        return Example(in_8_bits(noisy), in_8_bits(clean), painted, findings, self.zoom)

    def _grown(self, picture: Array, method: int | None = None) -> Array:
        size = (round(len(picture) * self.zoom),) * 2
        grown = cv2.resize(picture, size, interpolation=self.method if method is None else method)
        inside = slice(self.corner, self.corner + self.side)
        return grown[inside, inside]

    def _sharpened(self, picture: Array) -> Array:
        if not self.sharpening:
            return picture
        blurred = cv2.GaussianBlur(picture, (0, 0), 0.6 * self.zoom)
        return cv2.addWeighted(picture, 1 + self.sharpening, blurred, -self.sharpening, 0)
