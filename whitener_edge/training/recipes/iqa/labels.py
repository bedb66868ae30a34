"""A frame's label. It follows PSNR, and puts bad frames under good frames of any scene."""

import cv2
import numpy as np
import torch

from whitener_edge.arrays import Array
from whitener_edge.frames.differences import rms_difference
from whitener_edge.networks.iqa import BINS
from whitener_edge.runtime.runners.scorer import BEST_PSNR, WORST_PSNR

_SCORES_OF_PSNR, _SCORE_OF_BLACK, _SPREAD = (2.5, 7.5), 1.5, 1.5
# A smooth scene loses little PSNR to any blur, so a blur also has an upper limit. The limit is
# about what that blur gives on the smoothest tenth of the training pictures.
_PSNR_OF_ONE_PIXEL_BLUR, _DB_PER_TENFOLD_BLUR = 43, 10
# A streak draws lines that the tissue does not have, which is worse than its PSNR says.
_STREAK_LENGTHS, _PSNR_OF_STREAKS = (5, 12, 25, 50), (43, 33, 25, 22)
# What a tenth of the pixels reach, in their brightest channel.
_BLACK_AND_LIT = (20 / 255, 110 / 255)
_USUAL_AND_BURNT = (0.12, 0.38)  # the share of the channel values that are nearly white
_NEARLY_WHITE = 0.96
# A scene with no detail cannot be told from a defocused one, and is as useless.
_FLAT_AND_DETAILED, _FACTOR_OF_FLAT = (0.4 / 255, 1.2 / 255), 0.6


def limit_of_defocus(width: float) -> float:
    """Return the most dB for a blur whose kernel has this standard deviation, in pixels."""
    return float(_PSNR_OF_ONE_PIXEL_BLUR - _DB_PER_TENFOLD_BLUR * np.log10(width))


def limit_of_streak(length: float) -> float:
    return float(np.interp(length, _STREAK_LENGTHS, _PSNR_OF_STREAKS))


def score_of(version: Array, clean: Array, limit: float = BEST_PSNR) -> float:
    """`clean` has the version's exposure. `limit` is in dB."""
    psnr = min(limited_psnr(version, clean), limit)
    # A factor, and not a limit, so that versions of a dark scene keep their order.
    factor = _exposure_of(clean) * _detail_of(clean)
    return float(_SCORE_OF_BLACK + (score_of_psnr(psnr) - _SCORE_OF_BLACK) * factor)


def limited_psnr(version: Array, clean: Array) -> float:
    error = cv2.norm(version, clean) ** 2 / version.size
    return float(-10 * np.log10(error + 10 ** (-BEST_PSNR / 10)))


def score_of_psnr(psnr: Array | float, worst: float = WORST_PSNR, best: float = BEST_PSNR) -> Array:
    return np.asarray(np.interp(psnr, (worst, best), _SCORES_OF_PSNR))


def label_of(scores: Array) -> Array:
    """Return the paper's label: a normal distribution around each score, in bins."""
    edges = (torch.arange(1, BINS) - torch.from_numpy(scores)[..., None]) / _SPREAD
    below: Array = torch.special.ndtr(edges).numpy()
    return np.diff(below, prepend=0, append=1).astype(np.float32)


def _exposure_of(picture: Array) -> float:
    """Return 1 for a well exposed picture, and down to 0 for a black or burnt-out one."""
    sample = picture[::4, ::4]
    brightness = np.quantile(sample.max(2), 0.9)
    burnt = np.mean(sample >= _NEARLY_WHITE)
    return float(
        np.interp(brightness, _BLACK_AND_LIT, (0, 1)) * np.interp(burnt, _USUAL_AND_BURNT, (1, 0))
    )


def _detail_of(picture: Array) -> float:
    detail = rms_difference(picture, cv2.blur(picture, (15, 15)))
    return float(np.interp(detail, _FLAT_AND_DETAILED, (_FACTOR_OF_FLAT, 1)))
