"""The small things that a doctor looks for, of which the training pictures have too few."""

import cv2
import numpy as np

from whitener_edge.arrays import Array, log_uniform
from whitener_edge.phantom import BLOOD, draw_vessels
from whitener_edge.synthesis.example import Example

MOST_FINDINGS = 9
_LARGE_SHARE = 0.2  # of the spots
_SPOT_SCALES, _LARGE_AREA = (1, 2.5), 50
_USUAL_SIDE = 128  # a smaller picture gets fewer findings


def with_findings(rng: np.random.Generator, background: Array) -> tuple[Array, Array]:
    """Return the painted picture, and at each pixel the number of its finding, or 0."""
    picture, findings = background.copy(), np.zeros(background.shape[:2], np.uint8)
    side = len(picture)
    if rng.random() < 0.3:
        vessels = draw_vessels(rng, side, side, count=int(rng.integers(1, 4)))
        absorbed = BLOOD if rng.random() < 0.5 else _absorption(rng)
        picture *= 1 - cv2.transform(vessels, log_uniform(rng, 0.12, 0.6) * absorbed[:, None])
        findings[vessels > 0.15] = MOST_FINDINGS
    if rng.random() < 0.6:
        most = max(2, round(MOST_FINDINGS * min(1, side / _USUAL_SIDE) ** 2))
        for number in range(1, rng.integers(2, most + 1)):
            paint_spot(rng, picture, findings, number)
    return picture.clip(0, 1), findings


def paint_spot(rng: np.random.Generator, picture: Array, findings: Array, number: int) -> None:
    """Paint a faint spot that is a few pixels across, and write its `number` into `findings`."""
    is_large = rng.random() < _LARGE_SHARE and len(picture) >= 48
    reach, radii = (13, (4, 8.5)) if is_large else (8, (1.5, 4.4))
    top, left = rng.integers(len(picture) - 2 * reach, size=2)
    window = np.s_[top : top + 2 * reach, left : left + 2 * reach]
    y, x = np.indices((2 * reach, 2 * reach)) - reach + rng.random((2, 1, 1))
    stretch = log_uniform(rng, 0.75, 1.33)
    distance = np.hypot(x * stretch, y / stretch) - log_uniform(rng, *radii)
    cover = np.clip(0.5 - distance / log_uniform(rng, 0.3, 2.5), 0, 1)
    if picture[window].mean() < 0.15 or rng.random() < 0.04:  # a dye that glows
        colour = np.array([0.15, 1, 0.15]) if rng.random() < 0.4 else rng.random(3) ** 2
        change = log_uniform(rng, 0.05, 0.3) * colour / colour.max()
    elif rng.random() < 0.7:
        change = -log_uniform(rng, 0.1, 0.55) * _absorption(rng) * picture[window]
    else:  # the same number of levels, however dark a channel is
        change = -log_uniform(rng, 0.05, 0.22) * _absorption(rng)
    picture[window] = np.clip(picture[window] + cover[..., None] * change, 0, 1)
    findings[window][cover > 0.3] = number


def _absorption(rng: np.random.Generator) -> Array:
    """The shares of blue, green and red that a finding absorbs.

    Red findings must be a minority. A network that sees mostly red ones turns every speck red.
    """
    kind = rng.random()
    if kind < 0.33:  # blood
        return np.asarray(rng.uniform((0.5, 0.8, -0.3), (1.3, 1.1, 0.45)))
    if kind < 0.6:  # grey and brown
        return rng.uniform(0.7, 1) + rng.normal(0, 0.12, 3)
    if kind < 0.75:  # blue dye and bile
        return np.asarray(rng.uniform((0.1, -0.2, 0.7), (1, 0.6, 1.3)))
    return np.asarray(rng.normal(0, 0.35, 3) + rng.choice([-0.8, 0.8], p=[0.7, 0.3]))


def heights_above_noise(example: Example) -> Array:
    """For each finding's number, its height in standard deviations of the noise.

    The noise is taken at the size of a spot and in the finding's own colour. The noise of one
    pixel would be the wrong measure: coarse noise hides a spot much better than fine noise does.
    """
    heights = np.zeros(MOST_FINDINGS + 1, np.float32)
    places = np.flatnonzero(example.findings)
    numbers = example.findings.flat[places]
    if not len(places):
        return heights
    has_large_spot = np.bincount(numbers)[:MOST_FINDINGS].max() > _LARGE_AREA * example.zoom**2
    for scale in _SPOT_SCALES[: 1 + has_large_spot]:
        noise, signal = (
            _at_spot_size(each, scale * example.zoom)
            for each in (example.noisy - example.clean, example.painted)
        )
        noise, signal = noise[::3], signal[places]
        covariance = noise.T @ noise / len(noise) + np.eye(3) * (0.5 / 255) ** 2
        squares = (signal @ np.linalg.inv(covariance) * signal).sum(1)
        np.maximum.at(heights, numbers, np.sqrt(squares))
    return heights


def _at_spot_size(picture: Array, scale: float) -> Array:
    """The local contrast, as a list of pixels. At scale 1 it fits a spot 5 pixels across."""
    picture, wide = picture.astype(np.float32), 2 * round(7 * scale) + 1
    narrow = cv2.GaussianBlur(picture, (wide // 2 | 1,) * 2, 1.5 * scale)
    return np.asarray(narrow - cv2.blur(picture, (wide, wide))).reshape(-1, 3)
