"""Brightening the dark regions of a frame.

One gain multiplies all of a pixel's colours, so hue stays. It follows a fixed curve of the local
light and no statistic of the whole frame, so the same tissue gets the same gain in every frame.
A small finding gets the gain of the tissue around it, or it would look stronger, or tinted.
"""

from functools import reduce

import cv2
import numpy as np
from numpy.typing import DTypeLike

from whitener_edge.arrays import Array

# In levels of 255: the local light, and what it becomes.
_CURVE = {1: 3, 15: 45, 30: 79, 50: 109, 65: 119, 90: 128, 128: 138, 150: 153, 170: 170, 255: 255}
_STEPS_PER_LEVEL = 32
_LEVELS = (np.arange(256 * _STEPS_PER_LEVEL) / _STEPS_PER_LEVEL).clip(1, 255)
_GAINS = (np.interp(_LEVELS, list(_CURVE), list(_CURVE.values())) / _LEVELS).astype(np.float32)
_BLACK, _TISSUE = 3, 7  # the gain fades in between these two levels
_HIGHLIGHT = 250
# Tissue's luma is about this share of its red channel. Blood has a lower luma under the same light,
# and must not be brightened for that.
_LUMA_PER_BRIGHTEST = 0.6
_EDGE = 14  # smaller steps are texture, which keeps its contrast
_COARSE_SIDE, _WINDOW = 80, (9, 9)
_MEDIAN_SIDE = 19  # at half size. A spot of up to 15 pixels fills under a seventh of this square.


def brightened(frame: Array, white: int, result_white: int, kind: DTypeLike) -> Array:
    """Return a frame of type `kind`. A lower bit depth is rounded only after the gain."""
    picture = np.multiply(frame, 255 / white, dtype=np.float32)
    gain = _gain_for(picture) * np.float32(result_white / 255)
    gains = cv2.cvtColor(gain, cv2.COLOR_GRAY2BGR) if frame.ndim == 3 else gain
    return cv2.multiply(picture, gains, dtype=cv2.CV_8U if kind == np.uint8 else cv2.CV_16U)


def _gain_for(picture: Array) -> Array:
    """`picture` is in float, and its white is 255."""
    brightest = reduce(np.maximum, cv2.split(picture))
    # A median keeps the edge of a black border, and drops JPEG's ringing beside it.
    around = _without_findings(brightest)
    steady = np.maximum(cv2.medianBlur(cv2.convertScaleAbs(brightest), 5), around)
    luma = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY) if picture.ndim == 3 else picture
    light = _smoothed(_without_findings(np.maximum(luma, _LUMA_PER_BRIGHTEST * brightest)))
    gain = _GAINS.take((light * _STEPS_PER_LEVEL).astype(np.intp), mode="clip")
    gain = 1 + (gain - 1) * ((steady - _BLACK) / (_TISSUE - _BLACK)).clip(0, 1)
    # A soft knee: the gain falls away so that no colour is lifted to a highlight.
    share = np.square(np.square(np.maximum(brightest, around) / _HIGHLIGHT))
    gain /= np.sqrt(np.sqrt(1 + (np.square(np.square(gain)) - 1) * share))
    return np.asarray(np.maximum(gain, 1))


def _without_findings(plane: Array) -> Array:
    """A median, which removes spots and vessels but keeps the edges of large areas."""
    height, width = plane.shape
    half = cv2.resize(plane, (-(-width // 2), -(-height // 2)), interpolation=cv2.INTER_AREA)
    median = cv2.medianBlur(cv2.convertScaleAbs(half), _MEDIAN_SIDE)
    step = cv2.morphologyEx(median, cv2.MORPH_GRADIENT, np.ones((3, 3)))
    smooth, step = (cv2.resize(each, (width, height)) for each in (median.astype(np.float32), step))
    # At half size a hard edge is blurred, which would give a halo.
    return np.where(step > 2 * _EDGE, plane, smooth)


def _smoothed(light: Array) -> Array:
    """A guided filter (He et al., 2010) that guides itself, worked out at a small size."""
    height, width = light.shape
    shrink = max(1, max(height, width) / _COARSE_SIDE)
    coarse = (max(1, round(width / shrink)), max(1, round(height / shrink)))
    small = cv2.resize(light, coarse, interpolation=cv2.INTER_AREA)
    mean = cv2.blur(small, _WINDOW)
    variance = cv2.blur(small * small, _WINDOW) - mean * mean
    slope = variance / (variance + _EDGE**2)
    slope, offset = (
        cv2.resize(cv2.blur(each, _WINDOW), (width, height)) for each in (slope, mean * (1 - slope))
    )
    return np.asarray(slope * light + offset)
