"""A study is denoised in spans of frames. Each span has its own stream, which starts a few frames
early.

A frame therefore depends on a limited number of earlier frames. A resumed job denoises those again,
and so gives exactly the same result. The early start keeps the noise from rising at the start of a
span.
"""

_LENGTH, _LEAD = 256, 9  # a stream may start afresh in its fourth frame, to skip a black surround


def spans_with(number: int) -> range:
    """Return the spans whose streams see this frame. The first one gives the frame's result."""
    return range(number // _LENGTH, (number + _LEAD) // _LENGTH + 1)


def first_needed_for(number: int) -> int:
    return max(0, number - number % _LENGTH - _LEAD)
