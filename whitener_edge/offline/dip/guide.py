"""How the ordinary model guides a fit. Pictures are float BGR, and white is 1.0."""

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.calibration.spots import local_contrast
from whitener_edge.frames.checks import MAX_SIDE
from whitener_edge.frames.value_range import SIXTEEN_BITS
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.sdk.stream import Stream

# Each pass has a mirror image (0 to 3), a shift down and across, and a weight. A shift moves JPEG's
# grid off the network's blocks, which can do harm, so the passes with no shift count for more.
_PASSES = (
    *((n % 4, (n + n // 4) % 4, (n // 2 + n) % 4, 1) for n in range(1, 8)),
    *((mirrored, 0, 0, 2) for mirrored in (1, 2, 3)),
    (0, 0, 0, 11),
)
_MEAN_WIDTH = 12
# How alike neighbouring pixels' noise is: from a bare sensor, and after a camera's own filters.
_FINE_GRAIN, _COARSE_GRAIN = 0.5, 0.65
_LIGHT_NOISE, _HEAVY_NOISE = 5 / 255, 8 / 255  # a camera's filters leave only light noise
_CODEC_NOISE = 10 / 255
_UNUSUAL_CHANGE, _USUAL_WINDOW = 3.3, 33  # times the usual change within so many pixels
_MOST_DRIFT = 0.25  # as a share of the noise. It limits the harm if the camera is misjudged.


def mean_result(noisy: Array, denoise: Denoiser) -> Array:
    """Average the results on mirrored and shifted copies, whose errors partly cancel."""
    deep = np.rint(noisy * 65535).astype(np.uint16)
    height, width = noisy.shape[:2]
    down, across = (min(3, MAX_SIDE - side) for side in (height, width))
    total = np.zeros_like(noisy)
    for mirrored, shift_down, shift_across, weight in _PASSES:
        top, left = min(down, shift_down), min(across, shift_across)
        mirror = np.s_[:: (1, -1)[mirrored % 2], :: (1, -1)[mirrored // 2]]
        # All shifted copies have one size, so that a GPU builds few engines.
        border = (top, down - top, left, across - left) if top or left else (0, 0, 0, 0)
        stream = Stream(denoise, temporal=False, values=SIXTEEN_BITS)
        result = stream(cv2.copyMakeBorder(deep[mirror], *border, cv2.BORDER_REFLECT_101))
        total += np.float32(weight) * result[top : top + height, left : left + width][mirror]
    total /= 65535 * sum(weight for *_, weight in _PASSES)
    return total


def target_of(noisy: Array, guide: Array) -> Array:
    """Return the noisy picture, with its local means corrected for clipping.

    Clipping at black and white shifts the mean of a raw sensor's noise. The guide corrects that,
    and a fit must not undo it. A picture that a camera has processed needs no correction.
    """
    removed = noisy - guide
    drift = cv2.GaussianBlur(removed, (0, 0), _MEAN_WIDTH)
    grain = removed - drift
    noise = cv2.norm(grain)
    kept = min(
        np.interp(_likeness(grain), (_FINE_GRAIN, _COARSE_GRAIN), (0, 1)),
        np.interp(noise / grain.size**0.5, (_LIGHT_NOISE, _HEAVY_NOISE), (1, 0)),
        _MOST_DRIFT * noise / (cv2.norm(drift) + 1e-12),
    )
    return cv2.scaleAdd(drift, float(kept) - 1, noisy)


def fit_share(target: Array, guide: Array) -> float:
    """Return the fit's weight in the result. The rest is the guide, whose errors are different.

    A fit helps most with coarse grain, which differs from camera to camera. Heavy coarse noise
    comes from a codec, and there a large weight makes the result worse.
    """
    removed = target - guide
    noise = cv2.norm(removed) / removed.size**0.5
    return float(
        min(
            np.interp(_likeness(removed), (0.2, 0.4, 0.55), (0.15, 0.25, 0.6)),
            np.interp(noise, (_HEAVY_NOISE, _CODEC_NOISE), (0.6, 0.2)),
        )
    )


def with_guides_spots(fitted: Array, guide: Array) -> Array:
    """Undo the fit wherever it has changed one small place far more than the places around it.

    The guide is trained to keep real spots and to invent none. A fit knows no such rule: it fades
    small findings, and brings back specks of noise.
    """
    change = fitted - guide
    energy = np.square(local_contrast(change)).mean(2)
    usual = np.exp(cv2.blur(np.log(energy + 1e-9), (_USUAL_WINDOW, _USUAL_WINDOW)))
    unusual = cv2.dilate(energy, np.ones((3, 3))) / (_UNUSUAL_CHANGE**2 * usual)
    return np.asarray(guide + change / (1 + unusual**2)[..., None])


def _likeness(noise: Array) -> float:
    """Return the correlation of neighbouring pixels."""
    alike = np.vdot(noise[1:], noise[:-1]) + np.vdot(noise[:, 1:], noise[:, :-1])
    return float(alike) / (2 * float(np.vdot(noise, noise)) + 1e-12)
