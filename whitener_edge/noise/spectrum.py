"""How noise is correlated: the colour covariance of each cosine coefficient of a patch."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from whitener_edge.arrays import Array

PATCH = 32
RADIUS = np.hypot(*np.indices((PATCH, PATCH)))  # in half cycles per patch
_MARGIN = 8  # a sum of cosines is mirrored at its edges, and so is stronger there


def _cosines_blind_to_shading() -> Array:
    """Remove linear and quadratic shading, which would otherwise be measured as stripes."""
    cosines: Array = cv2.dct(np.eye(PATCH), flags=cv2.DCT_ROWS).T.copy()
    for degree in (1, 2):
        leak = cosines @ np.linspace(-1, 1, PATCH) ** degree
        cosines[3:] -= np.outer(leak[3:] / leak[degree], cosines[degree])
    return np.asarray(cosines / np.linalg.norm(cosines, axis=1, keepdims=True), np.float32)


_ANALYSIS = _cosines_blind_to_shading()


def opponent_axes(colours: int) -> Array:
    """Orthonormal rows: brightness, then two colour differences."""
    axes = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]])[:colours, :colours]
    return np.asarray(axes / np.linalg.norm(axes, axis=1, keepdims=True), np.float32)


def patches_of(picture: Array, stride: int) -> Array:
    """A view of (H, W, C) as (rows, columns, C, PATCH, PATCH)."""
    windows = np.lib.stride_tricks.sliding_window_view(picture, (PATCH, PATCH), axis=(0, 1))
    return windows[::stride, ::stride]


def coefficients_of(patches: Array) -> Array:
    """(N, C, PATCH, PATCH) in BGR to (N, PATCH, PATCH, C) on the opponent axes."""
    coefficients = np.moveaxis(_ANALYSIS @ patches @ _ANALYSIS.T, 1, 3)
    on_axes = coefficients.reshape(-1, patches.shape[1]) @ opponent_axes(patches.shape[1]).T
    return np.asarray(on_axes.reshape(coefficients.shape))


def stretched(values: Array, *sizes: int) -> Array:
    """Interpolate values at a patch's frequencies to the frequencies of a larger picture."""
    for axis, size in enumerate(sizes):
        place = np.minimum(np.arange(size) * PATCH / size, PATCH - 1)
        below = place.astype(int)
        share = np.expand_dims(place - below, [n for n in range(values.ndim) if n != axis])
        above = values.take(np.minimum(below + 1, PATCH - 1), axis)
        values = (1 - share) * values.take(below, axis) + share * above
    return values.astype(np.float32)


def _root(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray((vectors * np.sqrt(values.clip(0))[..., None, :]) @ vectors.swapaxes(-1, -2))


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Covariances on the opponent axes. White noise of deviation 1 has the identity in `grain`."""

    grain: Array  # (PATCH, PATCH, C, C)
    stripes: Array  # (2, PATCH, C, C): what whole rows share, and what whole columns share
    _roots_by_size: dict[int, tuple[Array, Array]] = field(default_factory=dict, repr=False)

    @property
    def covariance(self) -> Array:
        whole = self.grain.copy()
        whole[:, 0] += self.stripes[0]
        whole[0] += self.stripes[1]
        return whole

    @property
    def power(self) -> Array:
        """The variance of each coefficient and axis, as (PATCH, PATCH, C)."""
        return np.asarray(np.einsum("vucc->vuc", self.covariance))

    @property
    def colour_correlation(self) -> Array:
        """The correlation between the BGR channels of one pixel."""
        axes = opponent_axes(self.grain.shape[2])
        covariance = axes.T @ self.covariance.mean((0, 1)) @ axes
        deviations = np.sqrt(covariance.diagonal().clip(1e-6))  # a colour may be empty
        return np.asarray(covariance / np.outer(deviations, deviations))

    def correlation(self, lags: int) -> Array:
        """Return the correlation of pixels that are [down, across] apart, each up to `lags`."""
        waves = np.cos(np.pi / PATCH * np.outer(np.arange(lags + 1), np.arange(PATCH)))
        # The first coefficient stands for half as wide a band as the others.
        waves[:, 0] /= 2
        power = np.einsum("vucc->vu", self.grain)
        power[:, 0] += 2 * np.einsum("vcc->v", self.stripes[0])
        power[0] += 2 * np.einsum("ucc->u", self.stripes[1])
        covariance = waves @ power @ waves.T
        return np.asarray(covariance / covariance[0, 0])

    def scaled(self, gain: Array) -> "Spectrum":
        """Multiply by an amplitude for each coefficient and axis, given as (PATCH, PATCH, C)."""
        both = gain[..., None] * gain[..., None, :]
        return Spectrum(self.grain * both, self.stripes * np.stack([both[:, 0], both[0]]))

    def normalised(self) -> "Spectrum":
        """Scale the spectrum to a standard deviation of 1."""
        variance = self.power.mean() + 1e-12
        return Spectrum(self.grain / variance, self.stripes / variance)

    def draw(self, rng: np.random.Generator, side: int) -> Array:
        """Gaussian noise, (side, side, C) in BGR."""
        size = side + side % 2 + 2 * _MARGIN  # OpenCV 4 has no cosine transform of odd size
        if size not in self._roots_by_size:
            self._roots_by_size[size] = _roots(self, size)
        grain, stripes = self._roots_by_size[size]
        white = rng.standard_normal((len(grain), size, size), np.float32)
        coefficients = (grain * white).sum(1)
        lines = (stripes * rng.standard_normal((2, 1, len(grain), size), np.float32)).sum(2)
        coefficients[:, :, 0] += lines[0]
        coefficients[:, 0] += lines[1]
        planes = [cv2.idct(plane)[_MARGIN:, _MARGIN:][:side, :side] for plane in coefficients]
        return np.stack(planes, axis=2)


def _roots(spectrum: Spectrum, size: int) -> tuple[Array, Array]:
    """Return the matrices that shape white noise: (C, C, size, size) and (2, C, C, size)."""
    to_bgr = opponent_axes(spectrum.grain.shape[2]).T
    grain = stretched(to_bgr @ _root(spectrum.grain), size, size)
    # A patch's lowest frequencies cover a narrower band in a larger picture, so restore the total
    # power.
    grain *= np.sqrt(
        np.einsum("vucc->vu", spectrum.grain).mean() * size**2 / np.square(grain).sum()
    )
    lines = [stretched(to_bgr @ _root(each), size) for each in spectrum.stripes]
    stripes = np.stack(lines) * np.float32(np.sqrt(size / PATCH))
    return grain.transpose(2, 3, 0, 1).copy(), stripes.transpose(0, 2, 3, 1)
