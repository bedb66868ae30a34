"""Graph operations that find how the picture has moved: Lucas-Kanade, from coarse to fine.

Tensors are (count, channels, rows, columns). A flow's channels are x and y, as shares of half the
picture's sides, and say where each place of the new picture was in the old.
"""

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.runtime.graphs.builder import GraphBuilder
from whitener_edge.runtime.graphs.resampling import Size, filtering, mapped, resized

_SMALLEST_SIDE = 6  # of the coarsest level
# Detail is squashed from this contrast on, or highlights and instruments would drag the tissue.
_STRONG_DETAIL = 3.5 / 255
# Where there is less detail than this, a coarser level's motion stands.
_DAMPING = np.float32(0.007)
_LOW_PASS = (1 / 8, 3 / 8, 3 / 8, 1 / 8)
_WINDOW, _STRIDE = (1 / 16,) * 16, 4
_SLOPE = 0.44  # of a central difference of two pictures' sum. Fine detail is steeper than it shows.


def flow_between(graph: GraphBuilder, new: str, old: str, count: int, size: Size) -> str:
    """`new` and `old` are brightness in 0 to 1. The flow has their `size`, but is smooth."""
    pair, level = graph.add("Concat", new, old, axis=1), size
    pyramid: list[tuple[Size, list[str]]] = []
    while not pyramid or min(level) >= _SMALLEST_SIDE:
        coarser = mapped(graph, pair, *(filtering(side, _LOW_PASS, 2) for side in level))
        detail = graph.add("Sub", pair, resized(graph, coarser, (count, 2, *level)))
        detail = graph.add("Softsign", graph.add("Mul", detail, np.float32(1 / _STRONG_DETAIL)))
        pyramid.append((level, _channels(graph, detail, 2)))
        pair, level = coarser, level.shrunk(2)

    level, (new, old) = pyramid.pop()
    flow = _step(graph, new, old, level)
    for level, (new, old) in reversed(pyramid):
        places = graph.add("Add", resized(graph, flow, (count, 2, *level)), _places(level))
        places = graph.add("Transpose", places, perm=[0, 2, 3, 1])
        old = graph.add("GridSample", old, places, padding_mode="border")
        flow = resized(graph, flow, (count, 2, *level.shrunk(_STRIDE)))
        flow = graph.add("Add", flow, _step(graph, new, old, level))
    return resized(graph, flow, (count, 2, *size))


def _step(graph: GraphBuilder, new: str, old: str, level: Size) -> str:
    """The shift that best explains what still differs around every `_STRIDE`th place."""

    def inside(plane: str, down: int = 0, across: int = 0) -> str:
        """Without its rim."""
        ends = [level.rows - 1 + down, level.columns - 1 + across]
        return graph.add("Slice", plane, [1 + down, 1 + across], ends, [2, 3])

    def crossed(a: str, b: str, c: str, d: str) -> str:
        return graph.add("Sub", graph.add("Mul", a, b), graph.add("Mul", c, d))

    both = graph.add("Mul", graph.add("Add", new, old), np.float32(_SLOPE))
    across = graph.add("Sub", inside(both, across=1), inside(both, across=-1))
    down = graph.add("Sub", inside(both, down=1), inside(both, down=-1))
    change = inside(graph.add("Sub", new, old))
    pairs = ((across, across), (down, down), (across, down), (across, change), (down, change))
    products = graph.add("Concat", *(graph.add("Mul", *pair) for pair in pairs), axis=1)
    windows = (filtering(side, _WINDOW, _STRIDE, repeat_ends=False)[:, 1:-1] for side in level)
    xx, yy, xy, xt, yt = _channels(graph, mapped(graph, products, *windows), len(pairs))
    xx, yy = graph.add("Add", xx, _DAMPING), graph.add("Add", yy, _DAMPING)
    cells = graph.add("Concat", crossed(yy, xt, xy, yt), crossed(xx, yt, xy, xt), axis=1)
    cells = graph.add("Div", cells, crossed(xx, yy, xy, xy))
    return graph.add("Mul", cells, 2 / np.array(level[::-1], np.float32)[:, None, None])


def _channels(graph: GraphBuilder, tensor: str, count: int) -> list[str]:
    return [graph.add("Gather", tensor, [channel], axis=1) for channel in range(count)]


def _places(level: Size) -> Array:
    x, y = ((2 * np.arange(side, dtype=np.float32) + 1) / side - 1 for side in level[::-1])
    return np.stack(np.meshgrid(x, y))
