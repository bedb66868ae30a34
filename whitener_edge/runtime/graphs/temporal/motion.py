"""Graph operations that estimate motion with the Lucas-Kanade method, from coarse to fine.

Tensors are (count, channels, rows, columns). A flow has the channels x and y, in units of half the
picture's width and height. It says where each position of the new picture was in the old one.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.runtime.graphs.resampling import (
    PlaneSize,
    filter_matrix,
    filtered,
    resized,
    row_means,
)
from whitener_edge.runtime.graphs.tensor import GraphTensor, concat

_SMALLEST_SIDE = 6  # of the coarsest level
# Contrast above this is compressed, so that highlights and instruments do not dominate the tissue's
# motion.
_STRONG_DETAIL = 3.5 / 255
# Where there is less detail than this, the motion from the coarser level is kept.
_DAMPING = np.float32(0.007)
_LOW_PASS = (1 / 8, 3 / 8, 3 / 8, 1 / 8)
_WINDOW, _STRIDE = (1 / 16,) * 16, 4
# Scales the central difference of two pictures' sum to a gradient. It is above 1/4 because a
# central difference underestimates fine detail.
_SLOPE = 0.44
# For `refinement`. The slope is that of a cosine coefficient, for a shift of one pixel.
_FINE_WINDOW = (1 / 9, 2 / 9, 3 / 9, 2 / 9, 1 / 9)
_STRONG_SLOPE, _FINE_DAMPING = 48 / 255, np.float32(0.00125)


def _places(level: PlaneSize) -> Array:
    x, y = ((2 * np.arange(side, dtype=np.float32) + 1) / side - 1 for side in level[::-1])
    return np.stack(np.meshgrid(x, y))


def flow_between(new: GraphTensor, old: GraphTensor, count: int, size: PlaneSize) -> GraphTensor:
    """Return a smooth flow of the given `size`. `new` and `old` are brightness from 0 to 1."""
    pair, level = concat([new, old], axis=1), size
    pyramid: list[tuple[PlaneSize, list[GraphTensor]]] = []
    while not pyramid or min(level) >= _SMALLEST_SIDE:
        coarser = filtered(pair, *(filter_matrix(side, _LOW_PASS, 2) for side in level))
        detail = (pair - resized(coarser, (count, 2, *level))) * (1 / _STRONG_DETAIL)
        pyramid.append((level, _channels(detail.apply("Softsign"), 2)))
        pair, level = coarser, level.shrunk(2)

    level, (new, old) = pyramid.pop()
    flow = _step(new, old, level)
    for level, (new, old) in reversed(pyramid):
        places = (resized(flow, (count, 2, *level)) + _places(level)).transpose(0, 2, 3, 1)
        old = old.apply("GridSample", places, padding_mode="border")
        flow = resized(flow, (count, 2, *level.shrunk(_STRIDE))) + _step(new, old, level)
    return resized(flow, (count, 2, *size))


def _step(new: GraphTensor, old: GraphTensor, level: PlaneSize) -> GraphTensor:
    """Solve for the shift that best explains the difference, at every `_STRIDE`th position."""

    def inside(plane: GraphTensor, down: int = 0, across: int = 0) -> GraphTensor:
        """Crop a border of one pixel, with an optional shift."""
        ends = [level.rows - 1 + down, level.columns - 1 + across]
        return plane.apply("Slice", [1 + down, 1 + across], ends, [2, 3])

    both = (new + old) * _SLOPE
    x = inside(both, across=1) - inside(both, across=-1)
    y = inside(both, down=1) - inside(both, down=-1)
    t = inside(new - old)
    products = concat([x * x, y * y, x * y, x * t, y * t], axis=1)
    windows = (filter_matrix(side, _WINDOW, _STRIDE, repeat_ends=False)[:, 1:-1] for side in level)
    cells = _solved(filtered(products, *windows), _DAMPING)
    return cells * (2 / np.array(level[::-1], np.float32)[:, None, None])


def refinement(
    slopes: Sequence[GraphTensor], change: GraphTensor, shape: tuple[int, int, int, int]
) -> GraphTensor:
    """Return the smooth shift, in pixels, that best removes the `change` between aligned frames.

    `slopes` say how the change grows with a shift in x and in y. All three have this `shape`, with
    one channel for each thing that is compared.
    """
    (count, channels, *size), (x, y), t = shape, slopes, change

    def total(planes: GraphTensor) -> GraphTensor:
        return reduce(add, _channels(planes, channels)) if channels > 1 else planes

    xx, yy = total(x * x), total(y * y)
    # Highlights, edges and things that have changed count less.
    doubt = xx + yy + total(t * t) * (1 / channels) + _STRONG_SLOPE**2
    products = concat([xx, yy, total(x * y), total(x * t), total(y * t)], axis=1) / doubt
    rows = row_means(products, _STRIDE, size[1])
    down, across = (
        filter_matrix(side // _STRIDE, _FINE_WINDOW, repeat_ends=False) for side in size
    )
    across = np.repeat(across, _STRIDE, axis=1) / _STRIDE
    sums = filtered(rows.reshape(count, 5, -1, size[1]), down, across)
    return resized((_solved(sums, _FINE_DAMPING) * -1.0).clip(-1.0, 1.0), (count, 2, *size))


def _solved(sums: GraphTensor, damping: np.float32) -> GraphTensor:
    """Solve the two normal equations of least squares at each position."""
    xx, yy, xy, xt, yt = _channels(sums, 5)
    xx, yy = xx + damping, yy + damping
    return concat([yy * xt - xy * yt, xx * yt - xy * xt], axis=1) / (xx * yy - xy * xy)


def _channels(tensor: GraphTensor, count: int) -> list[GraphTensor]:
    return [tensor.take([channel], axis=1) for channel in range(count)]
