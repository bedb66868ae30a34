"""A built-in picture, whose known result shows that a backend computes what was exported."""

from functools import cache

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.runtime.runners.kinds import Runner
from whitener_edge.runtime.runners.scorer import ScoreRunner
from whitener_edge.runtime.runners.temporal import MergeRunner

SIZE = (384, 512)
# Results are stored for every third pixel, which visits every place in a network's blocks.
_STORED = np.s_[::3, ::3]


@cache
def picture(number: int = 0) -> Array:
    """Noisy colour ramps and squares, from black to white, which move from one number to the next.

    It is part of the bundle format, so it is made with integers alone and must never change.
    """
    y, x = np.ogrid[2 * number : 2 * number + SIZE[0], 3 * number : 3 * number + SIZE[1]]
    squares = 40 * ((y // 37 + x // 53) % 2)
    scene = np.dstack([(x + y) // 4 + squares - 10, (2 * x + y) // 6 + squares, x // 2 + squares])
    state = np.arange(number * scene.size, (number + 1) * scene.size, dtype=np.uint32)
    for _ in range(2):
        state *= np.uint32(0x9E3779B1)
        state ^= state >> np.uint32(15)
    uniform = state.astype("<u4").view(np.uint8).reshape(-1, 4).astype(np.int16)
    noise = (uniform[:, 0] + uniform[:, 1] + uniform[:, 2] + uniform[:, 3] - 510) // 12
    noisy: Array = np.clip(scene + noise.reshape(scene.shape), 0, 255).astype(np.uint8)
    noisy.flags.writeable = False
    return noisy


def result_of(runner: Runner) -> Array:
    """In levels of 255."""
    if isinstance(runner, ScoreRunner):
        return 255 * runner.shares(picture(), 255)
    if isinstance(runner, MergeRunner):
        return runner.last_result(picture(), picture(1))[_STORED]
    result = np.empty_like(picture())
    runner.run(picture(), result)
    return result[_STORED]
