"""Estimating the noise's spectrum from the flattest (calmest) patches, without their texture."""

from typing import NamedTuple

import cv2
import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.noise.spectrum import PATCH, RADIUS, Spectrum

_CALMEST, _CALM = 0.12, 0.4  # shares of the patches
# Lower frequencies than these cannot be distinguished from the scene's shading.
_SLOWEST, _SLOW = 2.5, 4.5
# How much of the calmest patches' power is texture, as exponents of `growth`.
_TEXTURE_LEFT, _COARSE_TEXTURE_LEFT = 0.2, 3.0
_EVEN_GROWTH, _UNEVEN_GROWTH = 1.1, 1.3  # of the finest noise, without and with a camera's denoiser
_MOST_UNEVEN = 1.4
# If this share of the variance is white, a disputed frequency is taken as white too.
_WHITE_SHARE = 0.7
# From high to low frequencies, the power of camera noise rises 2 to 3 times, and that of clean
# tissue 7 to 16 times. Coarse noise rises as steeply as tissue, but varies less between patches.
_FINE, _STEEPEST_NOISE, _MOST_GROWTH = (7, 11), 5.0, 1.3
_FINEST_TEXTURE = 13
_TINY = 1e-12


class Calm(NamedTuple):
    spectrum: Spectrum
    trust: Array  # at each frequency, how far noise outweighs texture in a usual patch
    unevenness: float
    is_texture: bool  # the spectrum holds more texture than noise


def calm_spectrum(patches: Array, expected: Spectrum) -> Calm:
    energy = np.square(patches).sum(3)
    # Texture is mostly at low frequencies. Each octave gets the same weight.
    weight = (RADIUS >= _SLOWEST) / np.maximum(RADIUS, 4) ** 2 / expected.power.sum(2)
    even = np.indices(RADIUS.shape).sum(0) % 2 == 0
    calmest, calm = np.zeros((2, *expected.grain.shape))
    # Each half of the coefficients chooses the patches for the other. Choosing by their own
    # values would pick the places where the noise happens to be small.
    for half in (even, ~even):
        order = np.argsort((energy * weight)[:, ~half].sum(1))
        few, more = (max(8, int(share * len(order))) for share in (_CALMEST, _CALM))
        for covariance, chosen in ((calmest, order[:few]), (calm, order[few : max(more, 2 * few)])):
            values = patches[chosen][:, half].transpose(1, 0, 2)
            covariance[half] = values.swapaxes(1, 2) @ values / len(chosen)

    low, high = (np.einsum("vucc->vuc", each) + _TINY for each in (calmest, calm))
    measured = _with_stripes(calmest)
    growth = np.exp(_around_rings(np.log(high / low)))
    spectrum = _without_texture(measured, growth)

    usual = cv2.blur(np.mean(np.minimum(energy, 9 * np.median(energy, axis=0)), axis=0), (3, 3))
    share = cv2.blur(spectrum.power.sum(2), (3, 3)) / (usual + _TINY)
    trust = (share / share.max()) ** 1.5 * (RADIUS >= _SLOWEST)
    more, less = (np.einsum("vuc,vu->c", each, trust**2) for each in (high, low))
    unevenness = float(np.sqrt(more / less).mean().clip(1, _MOST_UNEVEN))
    return Calm(spectrum, trust, unevenness, _is_texture(spectrum.grain[..., 0, 0], growth[..., 0]))


def _is_texture(power: Array, growth: Array) -> bool:
    slow, fine = (
        power[(low <= RADIUS) & (high > RADIUS)].mean() for low, high in ((_SLOWEST, _SLOW), _FINE)
    )
    usual_growth = np.exp(np.average(np.log(growth), weights=power + _TINY))
    return bool(slow > _STEEPEST_NOISE * fine and usual_growth > _MOST_GROWTH)


def _around_rings(values: Array) -> Array:
    """Each coefficient's values, averaged over those of the same frequency."""
    rings = np.round(RADIUS).astype(int)
    means = np.array([values[rings == ring].mean(0) for ring in range(rings.max() + 1)])
    return np.asarray(means[np.maximum(rings, int(_SLOWEST) + 1)])


def _grain_power(spectrum: Spectrum) -> Array:
    return _around_rings(np.einsum("vucc->vuc", spectrum.grain)) + _TINY


def _with_less_grain(spectrum: Spectrum, power_kept: Array) -> Spectrum:
    return Spectrum(spectrum.scaled(np.sqrt(power_kept)).grain, spectrum.stripes)


def _without_texture(measured: Spectrum, growth: Array) -> Spectrum:
    """`growth` is the power of the next calmest patches, divided by that of the calmest.

    Texture varies between patches more than noise does, so a high growth means texture.
    """
    power = _grain_power(measured)
    floor = power[RADIUS > 0.75 * PATCH].mean(0)
    if floor.sum() > _WHITE_SHARE * power.sum(2).mean():
        kept = np.clip(2 - growth.max(2, keepdims=True), np.minimum(floor / power, 1), 1)
    else:
        # A camera's own denoiser leaves more noise in texture, so most of the growth is noise.
        kept = np.maximum(growth, 1) ** -_TEXTURE_LEFT
        # Where the finest noise is even, there is no such denoiser, and growth in luma is texture.
        fine = _FINE[1] <= RADIUS
        of_noise = np.average(growth[fine, 0], weights=power[fine, 0])
        exponent = np.interp(of_noise, (_EVEN_GROWTH, _UNEVEN_GROWTH), (_COARSE_TEXTURE_LEFT, 0))
        kept[..., 0] *= np.maximum(growth[..., 0] / of_noise, 1) ** -exponent
    return _with_less_grain(measured, kept)


def _with_stripes(covariance: Array) -> Spectrum:
    """Separate row and column noise from the grain, and fill in the lowest frequencies."""
    grain, stripes = covariance.copy(), np.zeros((2, *covariance.shape[1:]))
    first = int(_SLOWEST) + 1
    for lines, view in zip(stripes, (grain, grain.swapaxes(0, 1)), strict=True):
        beside = view[:, 1:3].mean(1)
        stands_out = np.einsum("vcc->v", view[:, 0]) > 2 * np.einsum("vcc->v", beside)
        lines[stands_out] = (view[:, 0] - beside)[stands_out]
        lines[:first] = lines[first : 2 * first].mean(0)
        view[stands_out, 0] = beside[stands_out]
    grain[RADIUS < _SLOWEST] = grain[(RADIUS >= _SLOWEST) & (RADIUS < _SLOW)].mean(0)
    return Spectrum(grain, stripes)


def finest_part(spectrum: Spectrum) -> Spectrum:
    """Return the high-frequency part of a spectrum that is mostly texture. It may be noise."""
    power = _grain_power(spectrum)
    kept = np.minimum(power[0, _FINEST_TEXTURE] / power, 1)
    return _with_less_grain(spectrum, kept)
