"""Spans of a study's frames, each with a stream of its own that starts a few frames early.

So a frame depends on a bounded run of the input, and a resumed job is exact because it denoises
that run again. The early start keeps the noise from rising where one span gives way to the next.
"""

_LENGTH, _LEAD = 256, 6


def spans_with(number: int) -> range:
    """Those whose streams see this frame. The first gives its result."""
    return range(number // _LENGTH, (number + _LEAD) // _LENGTH + 1)


def first_needed_for(number: int) -> int:
    return max(0, number - number % _LENGTH - _LEAD)
