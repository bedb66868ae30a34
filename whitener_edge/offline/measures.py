"""Plain measures of a frame, which use no model. All are in levels of 255."""

from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.frames.differences import is_repeat, rms_difference

_BURNT_OUT, _BLACK = 250, 8
_BLOCK = 16
_CALM_SHARE = 0.25  # of the blocks. The others may hold edges and texture.
_GRAIN_WIDTH, _GRAIN_OF_WHITE_NOISE = 2.0, 0.95  # a Gaussian filter, and what it leaves


class FrameLook(NamedTuple):
    brightness: float  # the mean luma
    highlights: float  # what a twentieth of the pixels reach, in their brightest channel
    contrast: float  # the standard deviation of the luma, without its fine detail
    burnt_out: float  # the share of pixels with a channel at white
    sharpness: float  # the root mean square of the luma's details of about 8 pixels


def in_levels(pixels: Array, white: int, inverted: bool = False) -> Array:
    """Return the frame in float as it is shown, with white at 255."""
    levels = np.minimum(np.multiply(pixels, 255 / white, dtype=np.float32), 255)
    return np.asarray(255 - levels if inverted else levels)


def look_of(levels: Array) -> FrameLook:
    luma = _luma_of(levels)
    brightest = reduce(np.maximum, cv2.split(np.ascontiguousarray(levels[::2, ::2])))
    # Finer details than these are mostly noise.
    fine = cv2.GaussianBlur(cv2.pyrDown(luma), (0, 0), 0.6)
    coarse = cv2.GaussianBlur(fine, (0, 0), 1.3)
    return FrameLook(
        brightness=cv2.mean(luma)[0],
        highlights=float(np.quantile(brightest[::2, ::2], 0.95)),
        contrast=float(cv2.blur(coarse, (5, 5)).std()),
        burnt_out=float(np.mean(brightest >= _BURNT_OUT)),
        sharpness=rms_difference(fine, coarse),
    )


def noise_of(levels: Array) -> float:
    """Estimate the noise's standard deviation from the calmest lit blocks of the frame."""
    height, width = levels.shape[:2]
    blocks = max(1, width // _BLOCK), max(1, height // _BLOCK)
    grain = levels - cv2.GaussianBlur(levels, (0, 0), _GRAIN_WIDTH).reshape(levels.shape)
    power, light = (
        np.atleast_3d(cv2.resize(each, blocks, interpolation=cv2.INTER_AREA)).mean(2)
        for each in (grain * grain, levels)
    )
    # A black border and a burnt-out area are calm, but only because their noise is clipped.
    is_lit = (light > _BLACK) & (light < _BURNT_OUT)
    calm = np.quantile(power[is_lit] if is_lit.any() else power, _CALM_SHARE)
    return float(np.sqrt(calm) / _GRAIN_OF_WHITE_NOISE)


class RepeatFinder:
    """Is called with each frame in order, and says whether it repeats the one before."""

    def __init__(self) -> None:
        self._before: Array = np.empty(0, np.float32)

    def __call__(self, levels: Array) -> bool:
        before, luma = self._before, _luma_of(levels)
        self._before = luma
        return is_repeat(luma, before, rms_difference(luma[:, 1:], luma[:, :-1]))


def _luma_of(levels: Array) -> Array:
    return cv2.cvtColor(levels, cv2.COLOR_BGR2GRAY) if levels.shape[2:] == (3,) else levels
