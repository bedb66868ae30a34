"""What other denoisers make of a picture, from too little smoothing to too much."""

import cv2
import numpy as np

from whitener_edge.arrays import Array, log_uniform, to_float, to_uint8


def smoothed(rng: np.random.Generator, picture: Array, widest: float = 5) -> Array:
    """Float pictures, whose white is 1.0. `widest` limits the blur, in pixels."""
    kind = rng.random()
    if kind < 0.55:
        return cv2.GaussianBlur(picture, (0, 0), log_uniform(rng, 0.45, widest))
    if kind < 0.65:
        return to_float(cv2.medianBlur(to_uint8(picture), int(rng.choice([3, 5, 7, 11]))))
    if kind < 0.75:
        shrink = 1 / rng.uniform(1.5, widest + 1)
        small = cv2.resize(picture, None, None, shrink, shrink, cv2.INTER_AREA)
        return cv2.resize(small, picture.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
    tolerance = log_uniform(rng, 0.03, 0.6)
    for _ in range(rng.integers(1, 4)):
        picture = cv2.bilateralFilter(picture, 7, tolerance, 2.5)
    return picture
