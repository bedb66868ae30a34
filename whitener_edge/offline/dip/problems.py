"""What a network is given and asked for at each step. Pictures are float BGR with white at 1.0."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from whitener_edge.arrays import Array
from whitener_edge.networks.dip import NOISE_CHANNELS
from whitener_edge.offline.dip.guide import fit_share

_LEAST_LEVEL = 0.5 / 255
_JITTER, _MOTTLE = 1.35, 0.6  # in units of what the guide removed
_MOTTLE_WIDTH, _LEVEL_WIDTH = 1.5, 6


class Question(NamedTuple):
    inputs: tuple[Tensor, ...]
    target: Tensor
    flipped: tuple[int, ...] = ()  # the axes along which both are mirrored


def as_tensor(picture: Array, device: torch.device) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(picture))[None].permute(0, 3, 1, 2).to(device)


class GuidedProblem:
    """The network maps the guide, with new random jitter at each step, to the noisy picture.

    The jitter is the noise that the guide removed, shifted to other positions, so it has the
    camera's own grain. Mirroring keeps the network from memorising the real noise.
    """

    def __init__(self, noisy: Array, guide: Array, device: torch.device) -> None:
        removed = noisy - guide
        power = np.square(removed).mean(2)
        level = max(float(power.mean()) ** 0.5, _LEAST_LEVEL)
        local = np.sqrt(cv2.GaussianBlur(power, (0, 0), _LEVEL_WIDTH) + (level / 10) ** 2)
        grain = removed / local[..., None]
        # A guide leaves the coarsest noise in, so what it removed has too little of that.
        grain += _MOTTLE * cv2.GaussianBlur(grain, (0, 0), _MOTTLE_WIDTH)
        self._noisy, self._guide, self._grain, self._spread = (
            as_tensor(each, device) for each in (noisy, guide, grain, _JITTER * local[..., None])
        )
        self._level = torch.full((1, 1, 1, 1), level, device=device)
        self._share = fit_share(noisy, guide)

    def draw(self, rng: np.random.Generator) -> Question:
        moved = self._grain.roll(tuple(rng.integers(self._grain.shape[2:]).tolist()), (2, 3))
        given = torch.addcmul(self._guide, moved, self._spread, value=int(rng.choice([-1, 1])))
        flipped = tuple(axis for axis in (2, 3) if rng.random() < 0.5)
        return Question((given.flip(flipped), self._level), self._noisy.flip(flipped), flipped)

    def result(self, average: Tensor) -> Tensor:
        return torch.lerp(self._guide, average, self._share)


class PaperProblem:
    """The network maps fixed uniform noise, with Gaussian jitter, to the noisy picture."""

    def __init__(self, noisy: Array, device: torch.device) -> None:
        self._noisy = as_tensor(noisy, device)
        # Each row has its own seed, so a trained start sees the same input at any size.
        shape = (noisy.shape[1], NOISE_CHANNELS)
        rows = [np.random.default_rng(row).random(shape, np.float32) for row in range(len(noisy))]
        self._input = as_tensor(np.stack(rows) / 10, device)
        self._generator = torch.Generator(device)

    def draw(self, rng: np.random.Generator) -> Question:
        self._generator.manual_seed(int(rng.integers(1 << 62)))
        jitter = torch.empty_like(self._input)
        # Torch draws ten times as fast into memory that it sees as contiguous.
        jitter.permute(0, 2, 3, 1).normal_(0, 1 / 30, generator=self._generator)
        return Question((jitter.add_(self._input),), self._noisy)

    def result(self, average: Tensor) -> Tensor:
        return average
