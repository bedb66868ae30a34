"""Training examples: a varied clean crop, and the same crop with camera noise."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np

from whitener_edge.arrays import Array, log_uniform, to_float, to_uint8
from whitener_edge.runtime.cores import usable_cores
from whitener_edge.synthesis import procedural
from whitener_edge.synthesis.enlarging import Enlarger
from whitener_edge.synthesis.example import Example, in_8_bits
from whitener_edge.synthesis.findings import MOST_FINDINGS, with_findings
from whitener_edge.synthesis.fluorescence import draw_fluorescence
from whitener_edge.synthesis.noise import add_bands, add_bare_noise, add_noise, compressed
from whitener_edge.synthesis.overlays import draw_overlay, with_dots
from whitener_edge.synthesis.surfaces import with_relief

_MOST_GENERATED = 1200
_SHADOW_SHARE, _DOTS_SHARE, _OVERLAY_SHARE, _BANDS_SHARE = 0.04, 0.02, 0.2, 0.025
# To cancel more, a network needs very large features, which would make INT8 coarse.
_MOST_ENLARGED_NOISE = 20 / 255
_COARSE_SHARE, _BARE_SHARE = 0.26, 0.36
# Filtered noise that is also enlarged looks like tissue, and too much of it teaches erasing.
_BARE_ENLARGED_SHARE = 0.65

AddNoise = Callable[[np.random.Generator, Array, bool], Array]  # as `noise.add_noise`


class Mix(NamedTuple):
    """Shares of the examples."""

    generated: float = 0.4
    unshrunk: float = 0.06  # of those that are not generated
    grey: float = 0.1
    fewest_generated: int = 0  # pictures
    developed: float = 0  # sharpened, and with soft colours
    enlarged: float = 0
    fluorescent: float = 0
    relief: float = 0  # of those that are neither enlarged nor fluorescent
    # A camera's own pixels are finer than its lens, so they are softer than a shrunken still's.
    soft: float = 0.5


_USUAL_MIX = Mix()


class Scenes:
    """Draws examples from clean uint8 BGR pictures and from generated ones."""

    def __init__(
        self,
        pictures: Sequence[Array],
        seed: int,
        noise: AddNoise = add_noise,
        mix: Mix = _USUAL_MIX,
    ) -> None:
        self.pictures, self.add_noise, self.mix = pictures, noise, mix
        count = min(_MOST_GENERATED, max(mix.fewest_generated, 6 * len(pictures)))
        generators = (np.random.default_rng([seed, number]) for number in range(count))
        with ThreadPoolExecutor(usable_cores()) as pool:
            self._generated = list(pool.map(procedural.generate, generators))

    def draw(self, rng: np.random.Generator, side: int) -> Example:
        kind, grey = rng.random(), bool(rng.random() < self.mix.grey)
        if kind < _SHADOW_SHARE:
            return _shadow(rng, self.background(rng, side))
        if kind < _SHADOW_SHARE + self.mix.fluorescent:
            return draw_fluorescence(rng, self.background(rng, side))
        if kind > 1 - self.mix.enlarged:
            example = self._enlarged(rng, side, grey)
        else:
            background = self.background(rng, side)
            if self.mix.relief and rng.random() < self.mix.relief:
                background = with_relief(rng, background)
            example = self._filmed(rng, background, grey, self.add_noise)
        if rng.random() < _OVERLAY_SHARE:
            return self._with_overlay(rng, example, grey)
        return example

    def _filmed(
        self, rng: np.random.Generator, background: Array, grey: bool, noise: AddNoise
    ) -> Example:
        dotted = rng.random() < _DOTS_SHARE
        if dotted:
            background = with_dots(rng, background)
        clean, findings = with_findings(rng, background)
        if rng.random() < self.mix.developed and not dotted:
            clean, background = _developed(rng, clean, background)
        if grey:
            mix = np.tile(rng.dirichlet([1, 3, 2]), (3, 1))
            clean, background = cv2.transform(clean, mix), cv2.transform(background, mix)
        painted, clean = clean - background, in_8_bits(clean)
        noisy = clean if dotted and rng.random() < 0.4 else noise(rng, clean, grey)
        return Example(noisy, clean, painted, findings)

    def _enlarged(self, rng: np.random.Generator, side: int, grey: bool) -> Example:
        enlarger = Enlarger.drawn(rng, side)
        camera = add_bare_noise if rng.random() < _BARE_ENLARGED_SHARE else add_noise
        small = self._filmed(rng, self.background(rng, enlarger.sensor_side), grey, camera)
        noise = small.noisy - small.clean
        noise *= min(1, _MOST_ENLARGED_NOISE / (float(noise.std()) + 1e-6))
        example = enlarger.enlarged(small._replace(noisy=small.clean + noise))
        if rng.random() < 0.25:  # recorded after the processor
            noisy = compressed(rng, to_uint8(example.noisy), grey, lowest_quality=75)
            return example._replace(noisy=to_float(noisy))
        return example

    def _with_overlay(self, rng: np.random.Generator, example: Example, grey: bool) -> Example:
        overlay, cover = draw_overlay(rng, len(example.clean), grey)
        noisy, clean = (each + cover * (overlay - each) for each in example[:2])
        findings, painted = example.findings * (cover[..., 0] == 0), example.painted
        # Processors draw over the noisy picture; optics and analogue links put noise on top.
        if example.zoom == 1 and rng.random() < 0.4:
            return Example(self.add_noise(rng, clean, grey), clean, painted, findings)
        letters = (cover[..., 0] > 0) & (overlay.max(2) > 0.5)
        findings[letters] = MOST_FINDINGS  # so that the loss holds text in place
        painted = np.where(letters[..., None], clean - example.clean, painted)
        return Example(noisy, clean, painted, findings, example.zoom)

    def background(self, rng: np.random.Generator, side: int) -> Array:
        return _recoloured(rng, self._crop(rng, side))

    def _crop(self, rng: np.random.Generator, side: int) -> Array:
        if rng.random() < self.mix.generated:
            picture = self._generated[int(rng.integers(len(self._generated)))]
            shrink = rng.uniform(1, 1.3)
        else:
            # Shrinking also takes away the noise and compression that the stills came with.
            picture = self.pictures[int(rng.integers(len(self.pictures)))]
            shrink = 1.0 if rng.random() < self.mix.unshrunk else rng.uniform(1.2, 2.6)
        height, width = picture.shape[:2]
        window = min(round(side * shrink), height, width)
        for _ in range(3):
            top, left = rng.integers((height - window + 1, width - window + 1))
            crop = picture[top : top + window, left : left + window]
            if crop[::8, ::8].mean() > 20:
                break
        crop = cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA)
        if rng.random() < 0.5:
            crop = cv2.transpose(crop)
        if rng.random() < 0.75:
            crop = cv2.flip(crop, int(rng.integers(-1, 2)))
        crop = to_float(crop)
        if rng.random() < self.mix.soft:
            crop = cv2.GaussianBlur(crop, (0, 0), rng.uniform(0.45, 1.3))
        return crop


def camera_scenes(pictures: Sequence[Array], seed: int) -> Scenes:
    """The widest mix: half of it has been through a camera's own processing."""
    mix = Mix(generated=0.35, developed=0.45, enlarged=0.22, fluorescent=0.07, relief=0.2)
    return Scenes(pictures, seed, any_cameras_noise, mix)


def any_cameras_noise(rng: np.random.Generator, clean: Array, grey: bool) -> Array:
    kind = rng.random()
    if kind > 1 - _BARE_SHARE:
        noisy = add_bare_noise(rng, clean, grey)
    else:
        noisy = add_noise(rng, clean, grey, coarse=kind < _COARSE_SHARE)
    return add_bands(rng, noisy) if rng.random() < _BANDS_SHARE else noisy


def _developed(rng: np.random.Generator, *pictures: Array) -> list[Array]:
    """Add a camera's sharpening halos and soft chroma to the clean pictures.

    A network that never sees them in its targets learns to undo them, and so invents colour edges.
    """
    softness, radius = log_uniform(rng, 0.7, 2.8), rng.uniform(0.8, 2)
    sharpening = max(0, rng.uniform(-0.5, 1.2))

    def develop(picture: Array) -> Array:
        planes = cv2.cvtColor(picture, cv2.COLOR_BGR2YCrCb)
        luma = cv2.extractChannel(planes, 0)
        planes = cv2.GaussianBlur(planes, (0, 0), softness)
        planes[..., 0] = luma + sharpening * (luma - cv2.GaussianBlur(luma, (0, 0), radius))
        return cv2.cvtColor(planes, cv2.COLOR_YCrCb2BGR).clip(0, 1)

    return list(map(develop, pictures))


def _recoloured(rng: np.random.Generator, crop: Array) -> Array:
    """Other white balances and exposures; now and then the hues of dyes and narrow-band light."""
    matrix = np.diag(np.exp(rng.normal(0, 0.1, 3)))
    if rng.random() < 0.15:
        matrix = matrix[rng.permutation(3)]
    if rng.random() < 0.2:
        matrix += rng.uniform(0, 0.8) * (matrix.mean(axis=0) - matrix)
    dark, usual, burnt_out = (0.1, 0.7), (0.7, 1.15), (1.15, 1.7)
    exposure = log_uniform(rng, *rng.choice([dark, usual, burnt_out], p=[0.15, 0.77, 0.08]))
    return np.minimum(cv2.transform(crop, exposure * matrix), 1)


def _shadow(rng: np.random.Generator, picture: Array) -> Example:
    """A smooth fade to black with little or no noise, which must not be taken for clipped noise."""
    y, x = np.indices(picture.shape[:2], np.float32)
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.5 else rng.integers(4) * np.pi / 2
    along = float(np.cos(angle)) * x + float(np.sin(angle)) * y
    levels = (along - along.min()) * log_uniform(rng, 0.02, 0.3) + rng.uniform(-2, 4)
    tint = cv2.blur(picture, (15, 15)) + 0.05
    tint = tint / tint.max() if rng.random() < 0.5 else np.ones_like(tint)
    exact = levels.clip(0)[..., None] * tint / 255
    noise = rng.normal(0, rng.uniform(0.5, 4) / 255, exact.shape) * (rng.random() < 0.35)
    return Example.without_findings(exact + noise, exact)
