"""Blocks of 4x4 colour pixels, and their cosine coefficients."""

import numpy as np

from whitener_edge.arrays import Array

BLOCK = 4
COLOURS = 3
BLOCK_VALUES = BLOCK * BLOCK * COLOURS


def cosine_columns() -> Array:
    """Return an orthogonal matrix that transforms a block to its cosine coefficients.

    The first three coefficients are sums over the block. The entries are small integers, so an
    integer matrix product is exact on 8-bit frames.
    """
    cosines = np.array([[1, 1, 1, 1], [2, 1, -1, -2], [1, -1, -1, 1], [1, -2, 2, -1]])
    opponent_colours = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]])
    return np.ascontiguousarray(np.kron(np.kron(cosines, cosines), opponent_colours).T, np.float32)


def grey_to_colour(side: int = BLOCK) -> Array:
    """Return the matrix that gives each pixel of a grey block three equal colours."""
    return np.repeat(np.eye(side**2, dtype=np.float32), COLOURS, axis=1)
