"""Keeping grey pictures grey when they are stored in colour, as confocal and infrared video is.

A network works out colour and brightness together, and can leave a faint tint at sharp edges.
"""

import cv2
import numpy as np

from whitener_edge.arrays import Array

_SAMPLED_SIDE = 24
_NEIGHBOURS = np.ones((5, 5), np.uint8)  # a single pixel of a colour picture can be grey by chance


def grey_areas(frame: Array) -> Array | None:
    """Return a mask of the grey areas if most of the frame is grey, and otherwise None."""
    if frame.shape[2] == 1:
        return None
    down, across = (max(1, length // _SAMPLED_SIDE) for length in frame.shape[:2])
    first, second, third = frame[::down, ::across].reshape(-1, 3).T
    coloured = (first != second) | (second != third)
    # Black borders are grey in every picture, so they do not count.
    if 2 * np.count_nonzero(coloured) > np.count_nonzero(coloured | (second > second.max() // 8)):
        return None
    pixels = np.ascontiguousarray(frame, frame.dtype.type)
    differs = (pixels != _as_grey(pixels)).view(np.uint8) * np.uint8(255)
    colour = cv2.cvtColor(differs, cv2.COLOR_BGR2GRAY)  # above 0 if any channel differs
    return cv2.erode((colour == 0).view(np.uint8), _NEIGHBOURS)


def remove_tint(result: Array, areas: Array) -> None:
    """Make `areas` of `result` exactly grey, in place."""
    pixels = np.ascontiguousarray(result, result.dtype.type)
    cv2.copyTo(_as_grey(pixels), areas, pixels)
    if pixels is not result:
        np.copyto(result, pixels)


def _as_grey(pixels: Array) -> Array:
    """Copy the middle channel to all three. It is green in both BGR and RGB."""
    return cv2.cvtColor(cv2.extractChannel(pixels, 1), cv2.COLOR_GRAY2BGR)
