"""Training examples: a varied clean crop, and the same crop with camera noise."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np

from whitener_edge.arrays import Array, log_uniform, to_float, to_uint8
from whitener_edge.cores import usable_cores
from whitener_edge.phantom import BLOOD, draw_vessels
from whitener_edge.synthesis import procedural
from whitener_edge.synthesis.noise import add_bare_noise, add_noise

_MOST_GENERATED = 1200
_SHADOW_SHARE = 0.05
# A camera's own pixels are finer than its lens, so they are softer than a shrunken still's.
_SOFT_SHARE = 0.5
_COARSE_SHARE, _BARE_SHARE = 0.26, 0.3
MOST_FINDINGS = 9

AddNoise = Callable[[np.random.Generator, Array, bool], Array]  # as `noise.add_noise`


class Example(NamedTuple):
    noisy: Array
    clean: Array
    painted: Array  # what the painted spots and vessels added to the clean picture
    findings: Array  # at each pixel the number of its spot or vessel, from 1, or else 0


class Mix(NamedTuple):
    """Shares of the examples."""

    generated: float = 0.4
    unshrunk: float = 0.06  # of those that are not generated
    grey: float = 0.1
    fewest_generated: int = 0  # pictures
    developed: float = 0  # sharpened, and with soft colours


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
        self.pictures, self.add_noise, self._mix = pictures, noise, mix
        count = min(_MOST_GENERATED, max(mix.fewest_generated, 6 * len(pictures)))
        generators = (np.random.default_rng([seed, number]) for number in range(count))
        with ThreadPoolExecutor(usable_cores()) as pool:
            self._generated = list(pool.map(procedural.generate, generators))

    def draw(self, rng: np.random.Generator, side: int) -> Example:
        background = self.background(rng, side)
        if rng.random() < _SHADOW_SHARE:
            return _shadow(rng, background)
        clean, findings = _with_findings(rng, background)
        if self._mix.developed and rng.random() < self._mix.developed:
            clean, background = _developed(rng, clean, background)
        grey = bool(rng.random() < self._mix.grey)
        if grey:
            mix = np.tile(rng.dirichlet([1, 3, 2]), (3, 1))
            clean, background = cv2.transform(clean, mix), cv2.transform(background, mix)
        painted = clean - background
        clean = to_float(to_uint8(clean))

        if rng.random() > 0.2:
            return Example(self.add_noise(rng, clean, grey), clean, painted, findings)
        overlay, cover = draw_overlay(rng, side, grey)
        framed = clean + cover * (overlay - clean)
        findings *= cover[..., 0] == 0
        # Processors draw over the noisy picture; optics and analogue links put noise on top.
        if rng.random() < 0.5:
            return Example(self.add_noise(rng, framed, grey), framed, painted, findings)
        noisy = self.add_noise(rng, clean, grey)
        return Example(noisy + cover * (overlay - noisy), framed, painted, findings)

    def background(self, rng: np.random.Generator, side: int) -> Array:
        return _recoloured(rng, self._crop(rng, side))

    def _crop(self, rng: np.random.Generator, side: int) -> Array:
        if rng.random() < self._mix.generated:
            picture = self._generated[int(rng.integers(len(self._generated)))]
            shrink = rng.uniform(1, 1.3)
        else:
            # Shrinking also takes away the noise and compression that the stills came with.
            picture = self.pictures[int(rng.integers(len(self.pictures)))]
            shrink = 1.0 if rng.random() < self._mix.unshrunk else rng.uniform(1.2, 2.6)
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
        if rng.random() < _SOFT_SHARE:
            crop = cv2.GaussianBlur(crop, (0, 0), rng.uniform(0.45, 1.3))
        return crop


def camera_scenes(pictures: Sequence[Array], seed: int) -> Scenes:
    """The widest mix: half of it has been through a camera's own processing."""
    return Scenes(pictures, seed, _any_cameras_noise, Mix(generated=0.35, developed=0.45))


def _any_cameras_noise(rng: np.random.Generator, clean: Array, grey: bool) -> Array:
    kind = rng.random()
    if kind > 1 - _BARE_SHARE:
        return add_bare_noise(rng, clean, grey)
    return add_noise(rng, clean, grey, coarse=kind < _COARSE_SHARE)


def _developed(rng: np.random.Generator, *pictures: Array) -> list[Array]:
    """A camera's halos and soft colours are in its noiseless picture too.

    A network that never sees them there learns to undo them, and so invents colour edges.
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
    noisy, clean = (to_float(to_uint8(each)) for each in (exact + noise, exact))
    return Example(noisy, clean, np.zeros_like(clean), np.zeros(clean.shape[:2], np.uint8))


def _with_findings(rng: np.random.Generator, background: Array) -> tuple[Array, Array]:
    """Paint in the small things that a doctor looks for, which the stills have too few of."""
    picture, findings = background.copy(), np.zeros(background.shape[:2], np.uint8)
    if rng.random() < 0.3:
        vessels = draw_vessels(rng, len(picture), len(picture), count=int(rng.integers(1, 4)))
        picture *= 1 - cv2.transform(vessels, log_uniform(rng, 0.12, 0.6) * BLOOD[:, None])
        findings[vessels > 0.15] = MOST_FINDINGS
    if rng.random() < 0.6:
        for number in range(1, rng.integers(2, MOST_FINDINGS + 1)):
            paint_spot(rng, picture, findings, number)
    return picture, findings


def paint_spot(rng: np.random.Generator, picture: Array, findings: Array, number: int) -> None:
    """Paint a faint spot a few pixels across: mostly red, like an angioectasia."""
    reach = 8
    top, left = rng.integers(len(picture) - 2 * reach, size=2)
    window = np.s_[top : top + 2 * reach, left : left + 2 * reach]
    y, x = np.indices((2 * reach, 2 * reach)) - reach + rng.random((2, 1, 1))
    stretch = log_uniform(rng, 0.75, 1.33)
    distance = np.hypot(x * stretch, y / stretch) - log_uniform(rng, 1.7, 4)
    cover = np.clip(0.5 - distance / log_uniform(rng, 0.3, 2.5), 0, 1)
    absorbed = rng.uniform((0.5, 0.8, -0.5), (1.4, 1.1, 0.4))
    if rng.random() < 0.1:
        absorbed = np.array([0.1, 0.1, -0.8])
    if rng.random() < 0.15:
        absorbed = rng.normal(0, 0.4, 3) + rng.choice([-0.8, 0.8])
    change = log_uniform(rng, 0.1, 0.45) * cover[..., None] * absorbed
    picture[window] = np.clip(picture[window] * (1 - change), 0, 1)
    findings[window][cover > 0.3] = number


def draw_overlay(rng: np.random.Generator, side: int, grey: bool) -> tuple[Array, Array]:
    """A black border, burned-in text or both: their colours, and how much they cover (0 to 1)."""
    border, text = np.zeros((2, side, side), np.uint8)
    kind = rng.random()
    x, y = (int(n) for n in rng.integers(side, size=2))
    if kind < 0.35:
        corner_x, corner_y = (int(n) for n in side * rng.integers(2, size=2))
        cv2.rectangle(
            border, (x, y if kind < 0.2 else side - corner_y), (corner_x, corner_y), (255,), -1
        )
    elif kind < 0.7:
        radius, angle = int(log_uniform(rng, side, 8 * side)), rng.uniform(0, 2 * np.pi)
        centre = (int(x + radius * np.cos(angle)), int(y + radius * np.sin(angle)))
        border[:] = 255
        cv2.circle(border, centre, radius, (0,), -1, cv2.LINE_AA if kind < 0.5 else cv2.LINE_8)
    for _ in range(rng.integers(1, 5) if kind > 0.7 or rng.random() < 0.4 else 0):
        origin = (int(rng.integers(-side // 4, side // 2)), int(rng.integers(side)))
        font, size, weight = int(rng.integers(4)), rng.uniform(0.3, 0.8), int(rng.integers(1, 3))
        cv2.putText(
            text, procedural.random_text(rng), origin, font, size, (255,), weight, cv2.LINE_AA
        )
    if rng.random() < 0.4:
        text = np.where(text > 100, 255, 0).astype(np.uint8)

    black = 0 if rng.random() < 0.7 else rng.integers(20) / 255
    ink = np.full(3, rng.uniform(0.6, 1)) if grey or rng.random() < 0.6 else rng.integers(2, size=3)
    letters, outside = to_float(text)[..., None], to_float(border)[..., None]
    colours = np.where(letters > 0, ink * (1 - outside * (1 - letters)), black)
    return colours.astype(np.float32), np.maximum(letters, outside)
