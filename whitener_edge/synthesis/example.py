"""One training example. Its pictures are float BGR, with white at 1.0."""

from typing import NamedTuple

import numpy as np

from whitener_edge.arrays import Array, to_float, to_uint8


class Example(NamedTuple):
    noisy: Array
    clean: Array
    painted: Array  # what the painted spots and vessels added to the clean picture
    findings: Array  # at each pixel the number of its spot or vessel, from 1, or else 0
    zoom: float = 1  # how many times the picture was enlarged, together with its noise
    is_fluorescence: bool = False

    @classmethod
    def without_findings(cls, noisy: Array, clean: Array) -> "Example":
        nothing = np.zeros(clean.shape[:2], np.uint8)
        return cls(in_8_bits(noisy), in_8_bits(clean), np.zeros(clean.shape, np.float32), nothing)


def in_8_bits(picture: Array) -> Array:
    """Round a float picture to the values that 8 bits can hold."""
    return to_float(to_uint8(picture))
