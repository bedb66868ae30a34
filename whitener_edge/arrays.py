"""Small array helpers that several layers share."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def to_uint8(picture: Array) -> Array:
    """Round a float picture whose white is 1.0."""
    rounded: Array = np.clip(picture * 255 + 0.5, 0, 255).astype(np.uint8)
    return rounded


def to_float(picture: Array) -> Array:
    """Scale an integer picture so that the largest value of its type is 1.0."""
    return picture.astype(np.float32) / np.float32(np.iinfo(picture.dtype).max)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def middle_of(frame: Array, height: int, width: int) -> Array:
    top, left = max(0, frame.shape[0] - height) // 2, max(0, frame.shape[1] - width) // 2
    return frame[top : top + height, left : left + width]


def stacked(examples: Iterable[Sequence[Array]]) -> list[Array]:
    """Turn examples of several arrays each into one batch for each of those arrays."""
    return [np.stack(part) for part in zip(*examples, strict=True)]
