"""WhiteNNer's examples and loss. It learns to separate noise from signal, from noisy pictures."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from whitener_edge.arrays import Array, stacked, to_float
from whitener_edge.networks.edge import from_blocks, to_blocks
from whitener_edge.networks.whitenner import Shape, WhiteNNer
from whitener_edge.noise.noisy_frames import NoisyFrames
from whitener_edge.noise.probing import STRENGTH, probed
from whitener_edge.training.checkpoint import from_weights, pictures_checksum
from whitener_edge.training.loop import Method
from whitener_edge.training.recipes.whitenner import losses
from whitener_edge.training.soap import Soap

CROP_SIDE = 64
_LONGEST_LAG = 8
# Each crop's loss is divided by its noise. This floor keeps clean crops from dominating.
_LEAST_DEVIATION = 4 / 255


class Terms(NamedTuple):
    """The weights of the loss."""

    reconstruction: float = 0
    autocorrelation: float = 0
    stationarity: float = 0
    piecewise_constant: float = 0
    total_variation: float = 0
    # If this term is used, the noise priors use the measured noise, not white stationary noise.
    independence: float = 0


class WhitennerPreset(NamedTuple):
    terms: Terms
    width: int
    growth: tuple[float, ...]  # of the width, at each scale
    block: int
    anchored: bool
    learning_rate: float
    method: Method

    def shape(self, colours: int, width: int | None = None, latents: int = 2) -> Shape:
        widths = tuple(round(each * (width or self.width)) for each in self.growth)
        return Shape(widths, colours, latents, self.block, self.anchored)


PRESETS = {
    "default": WhitennerPreset(
        Terms(0.03, autocorrelation=0.03, stationarity=0.003, total_variation=5e-5, independence=1),
        width=32, growth=(1, 1.5, 2), block=2, anchored=True, learning_rate=5e-3,
        method=Method(),
    ),
    "paper": WhitennerPreset(
        Terms(1, autocorrelation=1, stationarity=1, piecewise_constant=1, total_variation=5e-5),
        width=64, growth=(1, 2, 4, 8, 16), block=1, anchored=False, learning_rate=1e-4,
        method=Method(
            partial(Soap, weight_decay=0, momentum=0.9, variance_decay=0.999, rotated=False),
            lambda spent, _: 0.5 ** int(5 * spent),
            examples=16,
        ),
    ),
}  # fmt: skip


class WhitennerObjective:
    def __init__(
        self, devices: Sequence[NoisyFrames], network: WhiteNNer, terms: Terms, learning_rate: float
    ) -> None:
        self._whitenner, self._terms = network, terms
        self.network: nn.Module = network.to(memory_format=torch.channels_last)
        self.learning_rate = learning_rate
        checksum = sum(pictures_checksum(device.frames) for device in devices) % (1 << 32)
        frames = sum(len(device.frames) for device in devices)
        self.identity = (
            f"whitenner {tuple(network.shape)} with terms {tuple(terms)} "
            f"on {frames} frames ({checksum:08x}), {from_weights(network.draw.weight)}"
        )
        self.batch = _Crops(devices, probing=terms.independence > 0)

    def loss(self, *batch: Tensor) -> Tensor:
        lag, expected, choice, noisy, *guides = batch
        terms, count = self._terms, len(noisy)
        if terms.independence:
            target, probe, deviation = guides
            both = torch.cat([noisy + STRENGTH * probe, noisy - STRENGTH * probe]).clamp(0, 1)
            signals, noise = self._separate(both, count)
            noisy, (signal, lowered) = both[:count], signals.chunk(2)
            size = (deviation.square().mean((1, 2, 3), keepdim=True) + _LEAST_DEVIATION**2).sqrt()
            # The error left grows about as the deviation, not as its square.
            size = (size * size.mean()).sqrt()
            scaled = (each / size for each in (signal, lowered, target, probe))
            loss = terms.independence * losses.independence(*scaled)
            evened = noise / (deviation + _LEAST_DEVIATION)
        else:
            signal, noise = self._separate(noisy, count)
            loss = terms.piecewise_constant * losses.piecewise_constant(signal, guides[0])
            size, evened = noisy.new_ones(()), noise
        return (
            loss
            + terms.reconstruction
            * losses.reconstruction(noisy / size, signal / size, noise / size)
            + terms.autocorrelation
            * losses.autocorrelation(evened, lag[0], _at_lag(expected, lag[0]))
            + terms.stationarity * losses.stationarity(evened, choice[0])
            + terms.total_variation * losses.total_variation(signal)
        )

    def _separate(self, pictures: Tensor, noises: int) -> tuple[Tensor, Tensor]:
        side = self._whitenner.block
        signal, noise = self._whitenner.separate(to_blocks(pictures, side), noises)
        return from_blocks(signal, side), from_blocks(noise, side)


def _at_lag(correlations: Tensor, lag: Tensor) -> Tensor:
    down, across = lag.abs().split(1)
    return correlations.index_select(1, down).index_select(2, across).flatten()


def segmented(frame: Array) -> Array:
    """Felzenszwalb's segments in their mean colours, with the settings of the authors' demo."""
    from skimage.segmentation import felzenszwalb  # slow to load, and only one preset needs it

    picture = to_float(frame)
    labels = felzenszwalb(picture, scale=10, sigma=1.2, min_size=40).ravel()
    sums = [np.bincount(labels, plane) for plane in picture.reshape(len(labels), -1).T]
    means = np.stack(sums, axis=1) / np.bincount(labels)[:, None]
    return np.asarray(means[labels].reshape(picture.shape), np.float16)


def turned(rng: np.random.Generator, pictures: Sequence[Array]) -> list[Array]:
    """Apply one of the eight rotations and flips, the same to every picture."""
    turns, step = int(rng.integers(4)), int(rng.choice([-1, 1]))
    return [np.rot90(picture, turns)[::step] for picture in pictures]


class _Crops:
    def __init__(self, devices: Sequence[NoisyFrames], probing: bool) -> None:
        self._probing = probing
        self._frames: list[tuple[NoisyFrames, int, Array]] = []
        for device in devices:
            # The published loss holds the noise to white.
            measured = device.noise.spectrum.correlation(_LONGEST_LAG).astype(np.float32)
            expected = measured if probing else np.zeros_like(measured)
            self._frames += [(device, number, expected) for number in range(len(device.frames))]
        self._segmented: dict[int, Array] = {}

    def __call__(self, rng: np.random.Generator, count: int) -> Sequence[Array]:
        # A probed crop goes through the network twice.
        examples = [self._example(rng) for _ in range(count // 2 if self._probing else count)]
        return stacked(examples)

    def _example(self, rng: np.random.Generator) -> Sequence[Array]:
        place = int(rng.integers(len(self._frames)))
        device, number, expected = self._frames[place]
        window = device.window(rng, number, CROP_SIDE)
        noisy = to_float(device.frames[number][window])
        pictures: Sequence[Array]
        if self._probing:
            noise = device.noise
            gain = noise.gains[number] * noise.unevenness
            pictures = probed(rng, noise, noisy, device.live[number][window], gain)
            # The device's noise has a direction, so its crops are flipped but not turned.
            down, across = rng.choice([-1, 1], 2)
            is_even = np.abs(expected - expected.T).max() < 0.1
            pictures = turned(rng, pictures) if is_even else [p[::down, ::across] for p in pictures]
        else:
            if place not in self._segmented:
                self._segmented[place] = segmented(device.frames[number])
            pictures = turned(rng, [noisy, self._segmented[place][window].astype(np.float32)])
        while not (lag := rng.integers(-_LONGEST_LAG, _LONGEST_LAG + 1, 2)).any():
            pass
        return [lag, expected, np.asarray(rng.integers(len(losses.BLOCK_SIDES))), *pictures]
