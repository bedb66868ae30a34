"""Cutting very large frames into overlapping strips, to limit memory use."""

import math
from collections.abc import Iterator

from whitener_edge.runtime.manifest import SizeRule

MOST_PIXELS_AT_ONCE = 9_000_000  # a 4K frame is not cut
_MOST_LEAN_PIXELS = 4_600_000  # a 4K frame is cut in two, which takes a tenth longer


def strips(
    height: int, width: int, rule: SizeRule, lean: bool = False
) -> Iterator[tuple[slice, slice]]:
    """Yield the rows to denoise together, and those among them whose result is final.

    Strips start on the network's grid and overlap by its reach, so there are no seams. They have
    one height where that is possible, since each height needs its own working memory.
    """
    margin = rule.reach + -rule.reach % rule.multiple
    most_pixels = min(MOST_PIXELS_AT_ONCE, _MOST_LEAN_PIXELS) if lean else MOST_PIXELS_AT_ONCE
    most_new_rows = (
        max(most_pixels // width - 2 * margin, rule.multiple) // rule.multiple * rule.multiple
    )
    count = math.ceil((height - 2 * margin) / most_new_rows)
    top = done = 0
    if count > 1:
        step = math.ceil((height - 2 * margin) / count / rule.multiple) * rule.multiple
        rows = step + 2 * margin
        while top + rows < height:
            yield slice(top, top + rows), slice(done, top + rows - margin)
            top, done = top + step, top + rows - margin
        top = height - rows + (rows - height) % rule.multiple
    yield slice(top, height), slice(done, height)
