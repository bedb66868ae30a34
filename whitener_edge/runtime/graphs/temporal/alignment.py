"""Graph operations that move the previous result along a flow, block by block."""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from whitener_edge.arrays import Array
from whitener_edge.frames.blocks import BLOCK, COLOURS
from whitener_edge.runtime.graphs.resampling import PlaneSize
from whitener_edge.runtime.graphs.tensor import GraphTensor, concat

# The slope at each of a block's four pixels, from those pixels alone. It follows a least-squares
# fit on denoised pictures, and removes most of the squared error that whole-pixel alignment leaves.
_SLOPES = np.array([[-1.18, 1.61, -0.52, 0.09], [-0.5, -0.18, 0.81, -0.13]])
_SLOPES = np.vstack([_SLOPES, -_SLOPES[::-1, ::-1]])


class Aligned(NamedTuple):
    blocks: GraphTensor  # moved by whole pixels, so never blurred
    rest: GraphTensor  # of the flow, from -0.5 to 0.5 pixels


def aligned(
    pictures: GraphTensor, flow: GraphTensor, count: int, size: PlaneSize, black: Array
) -> Aligned:
    """Cut `pictures` into blocks that are moved along `flow`. `black` is one pixel of zeros.

    Gathering single pixels is slow, so each row of a block is gathered whole from a table. The
    table holds four copies of the pictures, each shifted by one more pixel. Any run of four pixels
    is then one entry in one of the copies.
    """
    rows, columns = size
    table = concat([pictures.reshape(-1), black] * BLOCK, axis=0).reshape(-1, BLOCK * len(black))
    shift = flow * (BLOCK / 2 * np.array([columns, rows], np.float32)[:, None, None])
    whole = shift.apply("Round")

    # Entries are counted in FP32, which is exact up to 16 million.
    x, y = _first_pixels(whole, 0, BLOCK * columns), _first_pixels(whole, 1, BLOCK * rows)
    y += BLOCK * rows * np.arange(count, dtype=np.float32)[:, None, None, None]
    column = (x * (1 / BLOCK)).apply("Ceil")
    copy = column * float(BLOCK) - x
    entry = y * float(columns) + column + copy * float(count * BLOCK * rows * columns)
    entries = entry.reshape(1, -1) + columns * np.arange(BLOCK, dtype=np.float32)[:, None]
    indices = entries.transpose(1, 0).apply("Cast", to=TensorProto.INT32)
    blocks = table.take(indices, axis=0).reshape(count, rows, columns, -1)
    return Aligned(blocks, shift - whole)


def slope_columns(cosines: Array) -> Array:
    """Return a matrix from a block to how its `cosines` change with a shift: in x, then in y."""
    along = (np.kron(np.eye(BLOCK), _SLOPES), np.kron(_SLOPES, np.eye(BLOCK)))
    return np.hstack([np.kron(each, np.eye(COLOURS)).T @ cosines for each in along])


def _first_pixels(shift: GraphTensor, axis: int, side: int) -> GraphTensor:
    """Return where each block's first pixel was in the previous frame: x for axis 0, y for 1."""
    starts = np.expand_dims(np.arange(0, side, BLOCK, dtype=np.float32), axis)
    return (shift.take([axis], axis=1) + starts).clip(0.0, float(side - BLOCK))
