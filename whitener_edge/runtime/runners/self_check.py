"""A built-in picture, whose known result shows that a backend computes what was exported."""

from functools import cache

import numpy as np

from whitener_edge.arrays import Array

SIZE = (384, 512)


@cache
def picture(number: int = 0) -> Array:
    """Return noisy colour ramps and squares. They move a little with each `number`.

    This picture is part of the bundle format, so it uses only integers and must never change.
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


def stored_part(result: Array) -> Array:
    """A bundle stores every third pixel, which covers every position in a network's blocks."""
    return result[::3, ::3]
