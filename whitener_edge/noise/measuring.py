"""Measuring a device's noise from noisy pictures alone.

Noise is everywhere and texture is not, so the calmest places show the noise. Its level and its
spectrum are found in turn: each is needed to tell which places are calm for the other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from whitener_edge.arrays import Array, to_float
from whitener_edge.errors import TrainingError
from whitener_edge.noise.calm_patches import calm_spectrum, finest_part
from whitener_edge.noise.clipping import before_clipping
from whitener_edge.noise.compression import COARSE_QUALITY, before_jpeg, find_quality
from whitener_edge.noise.device import BRIGHTNESS, DeviceNoise, local_mean, looked_up
from whitener_edge.noise.impulses import find_impulses, without_impulses
from whitener_edge.noise.regions import measurable
from whitener_edge.noise.spectrum import (
    PATCH,
    RADIUS,
    Spectrum,
    coefficients_of,
    patches_of,
    stretched,
)

_LARGEST_SIDE = 512  # of the part of a frame that is measured
_MOST_PATCHES, _FEWEST_PATCHES = 6000, 24
_CELL, _FEWEST_CELLS = 8, 24
_CALM_CELLS = 0.25
_BINS = np.linspace(0, 1, 21) ** 2
_UNCLIPPED = 1.8  # deviations between the mean and black or white
_TINY = 1e-12


class _Part(NamedTuple):
    picture: Array
    usable: Array


class _Levels(NamedTuple):
    deviation: Array
    brightness_seen: Array
    gains: Array


def measure(frames: Sequence[Array], live: Sequence[Array]) -> DeviceNoise:
    """`frames` are (H, W, C) and use their type's whole range. `live` is from `live_pixels`."""
    windows = [liveliest_window(where, number, _LARGEST_SIDE) for number, where in enumerate(live)]
    pictures = [to_float(frame[window]) for frame, window in zip(frames, windows, strict=True)]
    masks = [where[window] for where, window in zip(live, windows, strict=True)]
    some = slice(None, None, max(1, len(frames) // 6))
    quality = find_quality(pictures[some])
    impulses = find_impulses(pictures[some], masks[some])
    parts = [
        _Part(without_impulses(picture) if impulses else picture, measurable(picture, mask))
        for picture, mask in zip(pictures, masks, strict=True)
    ]

    colours = frames[0].shape[2]
    spectrum = Spectrum(
        np.tile(np.eye(colours), (PATCH, PATCH, 1, 1)), np.zeros((2, PATCH, colours, colours))
    )
    trust = np.minimum(RADIUS / 16, 1) ** 2
    for _ in range(2):
        levels = _levels(parts, spectrum, trust)
        calm = calm_spectrum(_patches(parts, levels), spectrum)
        spectrum, trust = calm.spectrum.normalised(), calm.trust
    found = finest_part(calm.spectrum) if calm.is_texture else calm.spectrum
    spectrum, size = found.normalised(), float(np.sqrt(found.power.mean()))

    deviation = size * levels.deviation
    usual = float(np.median(deviation[int(255 * np.median([p.picture.mean() for p in parts]))]))
    return DeviceNoise(
        deviation,
        levels.brightness_seen,
        spectrum,
        levels.gains,
        1.0 if calm.is_texture else calm.unevenness,
        calm.is_texture,
        _lifting(parts, deviation, levels),
        impulses,
        quality,
        before_jpeg(spectrum, usual, quality) if quality and quality < COARSE_QUALITY else None,
        live_share=float(np.mean([where.mean() for where in live])),
    )


def liveliest_window(live: Array, seed: int, longest_side: int) -> tuple[slice, slice]:
    """Try a few windows on JPEG's grid, and return the one with the least border."""
    sides = np.minimum(live.shape, longest_side) // _CELL * _CELL
    corners = np.random.default_rng(seed).integers(live.shape - sides + 1, size=(4, 2)) // 16 * 16
    windows = [np.s_[top : top + sides[0], left : left + sides[1]] for top, left in corners]
    return max(windows, key=lambda window: np.count_nonzero(live[window]))


def _in_cells(values: Array) -> Array:
    size = (values.shape[1] // _CELL, len(values) // _CELL)
    return cv2.resize(values, size, interpolation=cv2.INTER_AREA).reshape(size[0] * size[1], -1)


def _whole_cells(usable: Array) -> Array:
    return np.asarray(_in_cells(usable.astype(np.float32))[:, 0] > 0.999)


def _energy(picture: Array, trust: Array) -> Array:
    """Return the energy of each cell and colour, at frequencies where noise outweighs texture."""
    gain = stretched(trust, *picture.shape[:2])
    planes = [cv2.idct(cv2.dct(plane) * gain) for plane in cv2.split(picture)]
    return _in_cells(np.square(cv2.merge(planes)))


def _levels(parts: Sequence[_Part], spectrum: Spectrum, trust: Array) -> _Levels:
    # Choosing calm cells biases the estimate. The same statistic of pure noise measures that bias.
    pure = _energy(spectrum.draw(np.random.default_rng(0), _LARGEST_SIDE), trust)
    unit = np.quantile(pure, _CALM_CELLS, axis=0) + _TINY
    cells = []
    for picture, usable in parts:
        whole = _whole_cells(usable)
        cells.append((_in_cells(picture)[whole], _energy(picture, trust)[whole] / unit))
    means = np.concatenate([mean for mean, _ in cells])
    if len(means) < 4 * _FEWEST_CELLS:
        raise _nothing_to_measure()

    gains = np.ones(len(parts))
    for _ in range(3):
        energies = np.concatenate([e / gain**2 for (_, e), gain in zip(cells, gains, strict=True)])
        curves = [_by_brightness(*colour) for colour in zip(means.T, energies.T, strict=True)]
        deviation = np.stack([curve for curve, _ in curves], axis=1)
        for number, (mean, energy) in enumerate(cells):
            if len(mean) >= _FEWEST_CELLS:
                ratio = energy / np.square(looked_up(deviation, mean[None])[0])
                gains[number] = np.sqrt(np.quantile(ratio, _CALM_CELLS)).clip(0.05, 20)
        middle = np.median(gains)
        gains, deviation = gains / middle, deviation * middle
    return _Levels(deviation, np.stack([seen for _, seen in curves], axis=1), gains)


def _by_brightness(means: Array, energies: Array) -> tuple[Array, Array]:
    order = np.argsort(means)
    cuts = [0]
    for cut in np.searchsorted(means[order], _BINS[1:-1]).tolist():
        fewest = max(_FEWEST_CELLS, len(means) // 200)
        cuts += [cut] if min(cut - cuts[-1], len(means) - cut) >= fewest else []
    bins = np.split(order, cuts[1:])
    places = np.array([np.median(means[each]) for each in bins])
    calm = np.array([np.quantile(energies[each], _CALM_CELLS) for each in bins])
    # A brightness that occurs only along edges looks noisier than those beside it.
    if len(calm) > 2:
        calm[1:-1] = np.minimum(calm[1:-1], np.maximum(calm[:-2], calm[2:]))
    return np.sqrt(np.interp(BRIGHTNESS, places, calm) + _TINY), places[[0, -1]]


def _patches(parts: Sequence[_Part], levels: _Levels) -> Array:
    """The coefficients of usable patches, divided by the noise's deviation there."""
    found, rooms = [], []
    for (picture, usable), gain in zip(parts, levels.gains, strict=True):
        # An odd stride samples every position in a codec's block grid.
        stride = max(11, int(np.sqrt(usable.sum() * len(parts) / _MOST_PATCHES)) | 1)
        whole = patches_of(usable[..., None], stride).all((2, 3, 4))
        mean = local_mean(picture)
        variance = looked_up(np.square(gain * levels.deviation), mean)
        deviation = np.sqrt(patches_of(variance, stride)[whole].mean((2, 3), keepdims=True))
        found.append(coefficients_of(patches_of(picture, stride)[whole] / deviation))
        room = np.minimum(np.minimum(mean, 1 - mean) / np.sqrt(variance), _UNCLIPPED)
        rooms.append(patches_of(room, stride)[whole].mean((2, 3)).min(1))
    room = np.concatenate(rooms)
    if len(room) < _FEWEST_PATCHES:
        raise _nothing_to_measure()
    # Clipping makes noise finer and weaker, so clipped patches would wrongly count as calm.
    return np.concatenate(found)[room >= min(0.95 * _UNCLIPPED, np.quantile(room, 0.6))]


def _lifting(parts: Sequence[_Part], deviation: Array, levels: _Levels) -> Array:
    shading = np.concatenate([
        _in_cells(cv2.blur(picture, (PATCH, PATCH)))[_whole_cells(usable)] / gain
        for (picture, usable), gain in zip(parts, levels.gains, strict=True)
    ])  # fmt: skip
    colours = zip(deviation.T, levels.brightness_seen.T, shading.T, strict=True)
    return np.stack([_down_to_black(*colour) for colour in colours], axis=1)


def _down_to_black(deviation: Array, seen: Array, shading: Array) -> Array:
    """Extrapolate the noise from unclipped brightness down to black, if noise remains there."""
    whole = np.minimum(BRIGHTNESS, 1 - BRIGHTNESS) > _UNCLIPPED * deviation
    whole &= (seen[0] <= BRIGHTNESS) & (seen[1] >= BRIGHTNESS)
    first = int(whole.argmax())
    lowest = whole & (max(4 * BRIGHTNESS[first], 0.2) >= BRIGHTNESS)
    if lowest.sum() < 4:
        return np.full_like(deviation, np.nan)
    variance = np.square(before_clipping(BRIGHTNESS, deviation)[1])
    slope, at_black = np.polyfit(BRIGHTNESS[lowest], variance[lowest], 1)
    if slope * np.ptp(BRIGHTNESS[lowest]) < 0.15 * variance[first]:
        slope, at_black = 0, np.median(variance[lowest])
    black = np.sqrt(max(at_black, 0))
    # Clipping lifts black to 0.4 deviations, so nothing would be much darker than that.
    dark = shading[shading < 0.8 * black]
    too_dark = len(dark) > _FEWEST_CELLS and np.median(dark) < 0.28 * black
    if too_dark or at_black < 0.35 * variance[first]:
        return np.full_like(deviation, np.nan)
    variance[:first] = at_black + slope * BRIGHTNESS[:first]
    return np.asarray(np.sqrt(variance))


def _nothing_to_measure() -> TrainingError:
    return TrainingError(
        "the footage shows too little noise to measure: it is too small, or nearly all of it is "
        "flat, burnt out or the same in every frame"
    )
