"""Detecting earlier JPEG compression from the pixels, and estimating the noise before it."""

from collections.abc import Sequence

import cv2
import numpy as np

from whitener_edge.arrays import Array, to_float, to_uint8
from whitener_edge.noise.spectrum import PATCH, Spectrum, coefficients_of, patches_of

_QUALITIES = np.arange(8, 99)
# Above this quality, compression changes the noise so little that it can be ignored.
COARSE_QUALITY = 70
_SIDE = 192
_MOST_GAIN = 4.0


def through_jpeg(picture: Array, quality: int) -> Array:
    """uint8 in and out, with chroma at half resolution."""
    coded = cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
    return np.asarray(cv2.imdecode(coded, cv2.IMREAD_UNCHANGED)).reshape(picture.shape)


def find_quality(pictures: Sequence[Array]) -> int | None:
    """Find the JPEG quality. Compressing again at that quality changes a picture very little."""
    found = []
    for picture in pictures:
        top, left = (max(0, length - _SIDE) // 32 * 16 for length in picture.shape[:2])
        luma = to_uint8(picture[top : top + _SIDE, left : left + _SIDE])
        luma = cv2.cvtColor(luma, cv2.COLOR_BGR2GRAY) if luma.shape[2] == 3 else luma
        changes = [cv2.norm(through_jpeg(luma, int(each)), luma) for each in _QUALITIES]
        error = np.square(changes) / luma.size + 0.1
        # Without compression before, a finer quality always changes less.
        dip = np.array([error[n : n + 12].max() for n in range(len(error))]) / error
        best = int(dip.argmax())
        found += [int(_QUALITIES[best])] if dip[best] > 2 else []
    return int(np.median(found)) if 2 * len(found) > len(pictures) else None


def before_jpeg(seen: Spectrum, deviation: float, quality: int) -> Spectrum:
    """The spectrum that compression turns into `seen`, for noise of that deviation."""
    rng, gain = np.random.default_rng(0), np.ones_like(seen.power)
    rounding = 1 / 12 / (255 * deviation) ** 2
    for _ in range(10):
        noisy = 0.5 + rng.uniform(-0.1, 0.1) + deviation * seen.scaled(gain).draw(rng, 8 * PATCH)
        coded = to_float(through_jpeg(to_uint8(noisy), quality))
        patches = patches_of(coded, PATCH // 2 - 1)
        coefficients = coefficients_of(patches.reshape(-1, *patches.shape[2:])) / deviation
        coefficients[:, 0, 0] = coefficients[:, 1, 1]
        wanted, got = (
            np.atleast_3d(cv2.blur(power, (3, 3))) + rounding
            for power in (seen.power, np.square(coefficients).mean(0))
        )
        # The surviving noise rises steeply with the input, so small steps avoid overshooting.
        gain = (gain * (wanted / got).clip(0.1, 10) ** 0.2).clip(1 / _MOST_GAIN, _MOST_GAIN)
    return seen.scaled(gain)
