"""Fluorescence: bright structures on a dark ground, blurred by optics, under photon noise.

Photon noise has no bias. So the mean of a dark area is right as it is, and must not be lowered
as it is for Gaussian noise that was clipped at black.
"""

import cv2
import numpy as np

from whitener_edge.arrays import Array, log_uniform
from whitener_edge.phantom import draw_vessels, fractal_field
from whitener_edge.synthesis.example import Example

_LEVEL = 1 / 255


def draw_fluorescence(rng: np.random.Generator, tissue: Array) -> Example:
    """`tissue` is any float picture. It sets the size, and lends its shapes to some stains."""
    kind = rng.random()
    if kind < 0.7:
        colours = np.ones((3, 1))
    elif kind < 0.85:
        colours = np.array([[rng.uniform(0, 0.4)], [1], [rng.uniform(0, 0.3)]])
        colours = colours[rng.permutation(3)] if rng.random() < 0.3 else colours
        colours *= colours > 0.15
    else:
        colours = np.eye(3)  # one stain in each channel
    stains = [_detected(rng, _stain(rng, tissue)) for _ in range(colours.shape[1])]
    noisy, clean = (np.dstack(each) @ colours.T for each in zip(*stains, strict=True))
    return Example.without_findings(noisy, clean)._replace(is_fluorescence=True)


def _stain(rng: np.random.Generator, tissue: Array) -> Array:
    """The light of one stain as the optics show it, from 0 to about 1."""
    side = len(tissue)
    shapes = (_filaments, _nuclei, _granules, lambda rng, _: _folds(rng, tissue))
    light = np.zeros((side, side), np.float32)
    for kind in rng.choice(len(shapes), rng.integers(1, 3), p=[0.25, 0.2, 0.15, 0.4]):
        light += log_uniform(rng, 0.3, 1) * shapes[kind](rng, side)
    if rng.random() < 0.5:  # cells end, and the ground between them is empty
        light *= np.clip(rng.uniform(-0.5, 3) + 2.5 * fractal_field(rng, side, side, 2.6), 0, 1)
    in_focus = cv2.GaussianBlur(light, (0, 0), log_uniform(rng, 0.6, 3))
    haze = cv2.blur(cv2.blur(light, (15, 15)), (15, 15))
    light = in_focus + log_uniform(rng, 0.03, 2) * haze
    return np.asarray(light / max(0.1, float(np.percentile(light[::3, ::3], 99))))


def _filaments(rng: np.random.Generator, side: int) -> Array:
    if rng.random() < 0.5:
        return draw_vessels(rng, side, side, int(log_uniform(rng, 2, 14)))
    fibres, heading = np.zeros((side, side), np.uint8), rng.uniform(0, np.pi)
    spread, length = log_uniform(rng, 0.05, 1.5), log_uniform(rng, 3, side)
    for _ in range(int(log_uniform(rng, 300, 4000) / length)):
        middle, angle = rng.uniform(0, side, 2), rng.normal(heading, spread)
        ends = middle + length * np.outer([-1, 1], [np.cos(angle), np.sin(angle)])
        brightness, width = int(log_uniform(rng, 40, 255)), int(rng.integers(1, 4))
        cv2.polylines(fibres, [ends.astype(np.int32)], False, (brightness,), width, cv2.LINE_AA)
    return fibres / np.float32(255)


def _nuclei(rng: np.random.Generator, side: int) -> Array:
    """Solid or, as a stained membrane shows them, hollow."""
    bodies, radius = np.zeros((side, side), np.uint8), log_uniform(rng, 4, 45)
    thickness = -1 if rng.random() < 0.75 else int(rng.integers(1, 4))
    for _ in range(1 + int(rng.uniform(0, 0.3) * (side / radius) ** 2)):
        x, y, long, short = (
            int(n)
            for n in rng.uniform((0, 0, 0.8, 0.5), (1, 1, 1.3, 1)) * [side, side, radius, radius]
        )
        brightness = int(rng.integers(70, 256))
        cv2.ellipse(
            bodies, (x, y), (long, short), rng.uniform(0, 180), 0, 360, (brightness,), thickness
        )
    texture = fractal_field(rng, side, side, rng.uniform(0.9, 1.8))
    return np.asarray(bodies / np.float32(255) * np.exp(rng.uniform(0.05, 0.5) * texture))


def _granules(rng: np.random.Generator, side: int) -> Array:
    points = np.zeros((side, side), np.float32)
    count, radius = int(log_uniform(rng, 3, 500)), log_uniform(rng, 0.5, 2.5)
    points.flat[rng.integers(points.size, size=count)] = rng.lognormal(0, 0.5, count)
    return cv2.GaussianBlur(points, (0, 0), radius) * (6 * radius**2 + 4)


def _folds(rng: np.random.Generator, tissue: Array) -> Array:
    green = cv2.extractChannel(tissue, 1)
    detail: Array = green - cv2.blur(green, (int(rng.integers(7, 40)),) * 2)
    detail *= rng.choice([-1, 1]) / (3 * detail.std() + 1e-3)
    return np.asarray((detail + rng.uniform(-0.25, 0.6)).clip(0, 2))


def _detected(rng: np.random.Generator, light: Array) -> tuple[Array, Array]:
    """Return what a detector gives for `light`, and the mean of that."""
    photon = log_uniform(rng, 0.15, 4) if rng.random() < 0.4 else log_uniform(rng, 2, 30)
    brightness = max(log_uniform(rng, 15, 280), 1.5 * photon)
    ground = log_uniform(rng, 0.1, 15) if rng.random() < 0.9 else rng.uniform(15, 60)
    mean = (brightness * light + ground).clip(0, 250).astype(np.float32)
    counts = rng.poisson(mean / photon).astype(np.float32)
    if rng.random() < 0.5:  # a photomultiplier amplifies each photon by another amount
        evenness = log_uniform(rng, 1, 8)
        counts = rng.standard_gamma(evenness * counts, dtype=np.float32) / evenness
    noise = photon * counts - mean
    kind = rng.random()
    if kind < 0.45:  # a scanner's amplifier spreads each photon along the line
        before, after = rng.uniform(0, (0.25, 0.7))
        spread = np.array([[before**2, before, 1, after, after**2]], np.float32)
        noise = cv2.filter2D(noise, -1, spread / spread.sum())
    elif kind < 0.6:  # a colour camera's demosaicing, or the resampling of a fibre bundle
        noise = cv2.GaussianBlur(noise, (0, 0), rng.uniform(0.4, 1))
    offset = rng.uniform(1, 12) * (rng.random() < 0.6)
    read_noise = min(5, rng.uniform(0, (offset + ground) / 3))
    noise += read_noise * rng.standard_normal(noise.shape, np.float32)
    deviation = np.sqrt(mean * noise.var() / mean.mean()) + 1e-3
    shown = mean + offset
    # What the detector cuts off at white lowers its mean. This is close to the Gaussian formula.
    cut_off = deviation * np.logaddexp(0, 1.75 * (shown - 255) / deviation) / 1.75
    return (shown + noise) * _LEVEL, (shown - cut_off) * _LEVEL
