"""Cutting very large frames into overlapping strips, to limit memory use."""

from collections.abc import Iterator

from whitener_edge.runtime.manifest import SizeRule

MOST_PIXELS_AT_ONCE = 9_000_000  # a 4K frame is not cut


def strips(height: int, width: int, rule: SizeRule) -> Iterator[tuple[slice, slice]]:
    """Yield the rows to denoise together, and those among them whose result is final.

    Strips start on the network's grid and overlap by its reach, so there are no seams.
    """
    margin = rule.reach + -rule.reach % rule.multiple
    rows = max(
        MOST_PIXELS_AT_ONCE // width // rule.multiple * rule.multiple, 2 * margin + rule.multiple
    )
    top = done = 0
    while top + rows < height:
        yield slice(top, top + rows), slice(done, top + rows - margin)
        done = top + rows - margin
        top = done - margin
    yield slice(top, height), slice(done, height)
