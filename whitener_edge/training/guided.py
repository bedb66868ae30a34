"""Examples with an ordinary model's result, from which the DIP start and the scorer learn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from whitener_edge.arrays import Array, to_float, to_uint8
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.synthesis.scenes import camera_scenes

SIDE = 128
_EXAMPLES_PER_PICTURE, _MOST_EXAMPLES = 16, 8000


class Guided(NamedTuple):
    """As integers, to take less memory."""

    clean: Array
    noisy: Array
    guide: Array

    def floats(self) -> "Guided":
        return Guided(*map(to_float, self))


def guided_examples(pictures: Sequence[Array], seed: int) -> list[Guided]:
    scenes, rng = camera_scenes(pictures, seed), np.random.default_rng([seed, 3])
    examples = []
    with Denoiser("fast", precision="fp32") as fast, Denoiser("best", precision="fp32") as best:
        for number in range(min(_MOST_EXAMPLES, _EXAMPLES_PER_PICTURE * len(pictures))):
            drawn = scenes.draw(rng, SIDE)
            noisy = to_uint8(drawn.noisy)
            guide = (fast, best)[number % 2](noisy * np.uint16(257))
            examples.append(Guided(to_uint8(drawn.clean), noisy, guide))
    return examples
