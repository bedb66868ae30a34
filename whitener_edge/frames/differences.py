"""How much two frames differ, and whether one only repeats the other."""

import cv2

from whitener_edge.arrays import Array

# Compression makes a repeated frame differ a little from its first showing.
_SHARE_OF_GRAIN = 0.3


def rms_difference(first: Array, second: Array) -> float:
    return cv2.norm(first, second) / first.size**0.5 if first.size else 0


def is_repeat(frame: Array, earlier: Array, grain: float) -> bool:
    """`grain` is the `rms_difference` of the frame's neighbouring pixels.

    A new picture of a still scene has new noise, so it is no repeat.
    """
    same_size = frame.shape == earlier.shape
    return same_size and rms_difference(frame, earlier) <= _SHARE_OF_GRAIN * grain
