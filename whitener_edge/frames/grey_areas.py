"""Keeping grey pictures grey when they are stored in colour, as confocal and infrared video is.

A network works out colour and brightness together, and can leave a faint tint at sharp edges.
"""

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.frames.pixel_layouts import PixelLayout

_SAMPLED_SIDE = 24
_REACH = 2  # a single pixel of a colour picture can be grey by chance, so its neighbours must agree


def grey_areas(frame: Array) -> Array | None:
    """Return a mask of the grey areas if most of a BGR or RGB frame is grey, and otherwise None."""
    if frame.shape[2] == 1:
        return None
    first, green, third = (_sampled(frame[..., channel]) for channel in range(3))
    if not _is_mostly_grey((first != green) | (green != third), green):
        return None
    # Comparing each value with the next one reads memory in order, which is several times as fast.
    values = frame.reshape(-1)
    equals_next = np.append(values[:-1] == values[1:], [False, False])
    grey = (equals_next[:-1] & equals_next[1:]).reshape(frame.shape)[..., 0].copy()
    for lines in (grey, grey.T) * _REACH:
        pairs = lines[:-1] & lines[1:]
        lines[:-1] = pairs
        lines[1:] &= pairs
    return grey


def remove_tint(result: Array, areas: Array) -> None:
    """Make `areas` of `result` exactly grey, in place. The middle channel is always green."""
    green = result[..., 1].copy()
    for channel in (0, 2):
        np.copyto(result[..., channel], green, where=areas)


def is_grey_yuv(frame: Array, layout: PixelLayout, white: int) -> bool:
    """Return whether most of a YUV frame has no colour at all."""
    channels, level = layout.channels_of(frame), (white + 1) // 256
    y = channels["Y"][:: layout.planes[-1].rows, ::2]
    u, v = (_sampled(channels[letter]) != 128 * level for letter in "UV")
    return _is_mostly_grey(u | v, _sampled(y) - layout.coding.zero[:1] * level)


def _sampled(plane: Array) -> Array:
    down, across = (max(1, length // _SAMPLED_SIDE) for length in plane.shape)
    return plane[::down, ::across]


def _is_mostly_grey(is_coloured: Array, brightness: Array) -> bool:
    """Black borders are grey in every picture, so they do not count."""
    counted = is_coloured | (brightness > brightness.max() / 8)
    return bool(2 * np.count_nonzero(is_coloured) <= np.count_nonzero(counted))
