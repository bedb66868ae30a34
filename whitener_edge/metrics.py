"""Picture quality against a reference. `white` is the value of full brightness."""

import math

import numpy as np
from numpy.typing import ArrayLike

from whitener_edge.arrays import Array

PSNR_OF_IDENTICAL = 100.0  # JSON has no infinity
_SSIM_WINDOW, _SSIM_SIGMA = 11, 1.5


def psnr(picture: Array, reference: Array, white: float = 255) -> float:
    """Return the PSNR in dB, over all channels."""
    error = np.mean(np.square(np.subtract(picture, reference, dtype=np.float32)), dtype=np.float64)
    return min(PSNR_OF_IDENTICAL, 10 * math.log10(white**2 / max(float(error), 1e-20)))


def rank_correlation(one: ArrayLike, other: ArrayLike) -> float:
    """Return Spearman's rank correlation, or 0 if either input is constant."""

    def ranks(values: ArrayLike) -> Array:
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        return np.asarray((counts.cumsum() - counts / 2)[places] - len(places) / 2)

    a, b = ranks(one), ranks(other)
    return float(a @ b / (math.sqrt((a @ a) * (b @ b)) or 1))


def ssim(picture: Array, reference: Array, white: float = 255) -> float:
    """Structural similarity (Wang et al., 2004) with a Gaussian window, averaged over channels."""
    import cv2  # the core install has no OpenCV, and needs only `psnr`

    def local_mean(values: Array) -> Array:
        return cv2.GaussianBlur(values, (_SSIM_WINDOW, _SSIM_WINDOW), _SSIM_SIGMA)

    a, b = (np.divide(values, white, dtype=np.float32) for values in (picture, reference))
    mean_a, mean_b = local_mean(a), local_mean(b)
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
    covariance, variances = local_mean(a * b) - product, local_mean(a * a + b * b) - squares
    similarity = luminance * (2 * covariance + 0.03**2) / (variances + 0.03**2)
    edge = _SSIM_WINDOW // 2
    inside = similarity[edge:-edge, edge:-edge]
    return float(np.mean(inside if inside.size else similarity, dtype=np.float64))
