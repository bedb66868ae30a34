"""Which pixels show the sensor's noise: not borders, overlays or highlights."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from whitener_edge.arrays import Array, to_float

_LEVEL = 1 / 255
# Wider than a JPEG block, which may be flat inside the picture too.
_BLANK_WINDOW = np.ones((17, 17), np.uint8)
_FRINGE = np.ones((7, 7), np.uint8)
_HIGHLIGHT = 250 * _LEVEL
_FEWEST_FOR_STILLNESS = 3


def live_pixels(frames: Sequence[Array]) -> list[Array]:
    """Return a mask for each (H, W, C) frame: pixels that are not blank and not constant."""
    kinds = defaultdict(list)
    for frame in frames:
        kinds[frame.shape, frame.dtype].append(frame)
    still = {kind: _still(alike) for kind, alike in kinds.items()}
    return [(still[frame.shape, frame.dtype] | _blank(frame)) == 0 for frame in frames]


def measurable(picture: Array, live: Array) -> Array:
    """Live pixels that are not near a border, nor near a colour that is burnt out."""
    brightest = np.maximum.reduce(cv2.split(cv2.blur(picture, (5, 5))))
    return np.asarray(cv2.dilate(((brightest > _HIGHLIGHT) | ~live).view(np.uint8), _FRINGE) == 0)


def _blank(frame: Array) -> Array:
    spread = cv2.morphologyEx(frame, cv2.MORPH_GRADIENT, _BLANK_WINDOW)
    return cv2.dilate((np.maximum.reduce(cv2.split(spread)) == 0).view(np.uint8), _BLANK_WINDOW)


def _still(frames: Sequence[Array]) -> Array:
    if len(frames) < _FEWEST_FOR_STILLNESS:
        return np.zeros(frames[0].shape[:2], np.uint8)
    some = frames[:: max(1, len(frames) // 12)]
    steps = (cv2.absdiff(one, other) for one, other in pairwise(some))
    total = sum(to_float(np.maximum.reduce(cv2.split(step))) for step in steps)
    change: Array = cv2.blur(np.asarray(total), (5, 5)) / (len(some) - 1)
    # Compression makes a border flicker slightly. The limit is lower in dark footage, where tissue
    # changes as little.
    still: Array = change < min(2 * _LEVEL, 0.08 * float(np.quantile(change[::4, ::4], 0.9)))
    return still.view(np.uint8)
