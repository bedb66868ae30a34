"""Graph operations that find how the picture has moved: Lucas-Kanade, from coarse to fine.

Tensors are (count, channels, rows, columns). A flow's channels are x and y, as shares of half the
picture's sides, and say where each place of the new picture was in the old.
"""

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.runtime.graph_builder import GraphBuilder
from whitener_edge.runtime.resampling import Size, filtering, mapped, resizing

_SMALLEST_SIDE = 6  # of the coarsest level
# Detail is squashed from this contrast on, or highlights and instruments would drag the tissue.
_STRONG_DETAIL = 6 / 255
_DAMPING = np.float32(
    0.015
)  # where there is less detail than this, a coarser level's motion stands
_LOW_PASS = (1 / 8, 3 / 8, 3 / 8, 1 / 8)
_SURROUND = (1 / 5,) * 5
_WINDOW = (1 / 18,) * 18
# Steeper than the true slope, since a central difference misses part of that of fine detail.
_SLOPE, _ACROSS_SLOPE = (-2 / 3, 0, 2 / 3), (1 / 4, 1 / 2, 1 / 4)


def flow_between(graph: GraphBuilder, new: str, old: str, size: Size) -> str:
    """`new` and `old` are brightness in 0 to 1. The flow has their `size`, but is smooth."""
    pair, levels, pyramid = graph.add("Concat", new, old, axis=1), [size], []
    while len(levels) == 1 or min(levels[-1].shrunk(2)) >= _SMALLEST_SIDE:
        pair = mapped(graph, pair, *(filtering(side, _LOW_PASS, 2) for side in levels[-1]))
        levels.append(levels[-1].shrunk(2))
        pyramid.append((levels[-1], _detail(graph, pair, levels[-1])))

    level, (new, old) = pyramid.pop()
    flow, known = _step(graph, new, old, level), level.shrunk(2)
    for level, (new, old) in reversed(pyramid):
        places = graph.add("Add", mapped(graph, flow, *map(resizing, known, level)), _places(level))
        places = graph.add("Transpose", places, perm=[0, 2, 3, 1])
        old = graph.add("GridSample", old, places, padding_mode="border")
        flow = mapped(graph, flow, *map(resizing, known, level.shrunk(2)))
        flow, known = graph.add("Add", flow, _step(graph, new, old, level)), level.shrunk(2)
    return mapped(graph, flow, *map(resizing, known, size))


def _detail(graph: GraphBuilder, pair: str, level: Size) -> list[str]:
    """Of each picture, what does not change with the light."""
    surround = mapped(graph, pair, *(filtering(side, _SURROUND) for side in level))
    detail = graph.add("Mul", graph.add("Sub", pair, surround), np.float32(1 / _STRONG_DETAIL))
    return _channels(graph, graph.add("Softsign", detail), 2)


def _step(graph: GraphBuilder, new: str, old: str, level: Size) -> str:
    """The shift that best explains what still differs around each place, at half the size."""

    def crossed(a: str, b: str, c: str, d: str) -> str:
        return graph.add("Sub", graph.add("Mul", a, b), graph.add("Mul", c, d))

    both, change = graph.add("Add", new, old), graph.add("Sub", new, old)
    across, down = (
        mapped(graph, both, filtering(level.rows, vertical) / 2, filtering(level.columns, sideways))
        for vertical, sideways in ((_ACROSS_SLOPE, _SLOPE), (_SLOPE, _ACROSS_SLOPE))
    )
    pairs = ((across, across), (down, down), (across, down), (across, change), (down, change))
    products = graph.add("Concat", *(graph.add("Mul", *pair) for pair in pairs), axis=1)
    means = mapped(
        graph, products, *(filtering(side, _WINDOW, 2, repeat_ends=False) for side in level)
    )
    xx, yy, xy, xt, yt = _channels(graph, means, len(pairs))
    xx, yy = graph.add("Add", xx, _DAMPING), graph.add("Add", yy, _DAMPING)
    cells = graph.add("Concat", crossed(yy, xt, xy, yt), crossed(xx, yt, xy, xt), axis=1)
    cells = graph.add("Div", cells, crossed(xx, yy, xy, xy))
    return graph.add("Mul", cells, 2 / np.array(level[::-1], np.float32)[:, None, None])


def _channels(graph: GraphBuilder, tensor: str, count: int) -> list[str]:
    return [graph.add("Gather", tensor, [channel], axis=1) for channel in range(count)]


def _places(level: Size) -> Array:
    x, y = ((2 * np.arange(side, dtype=np.float32) + 1) / side - 1 for side in level[::-1])
    return np.stack(np.meshgrid(x, y))
