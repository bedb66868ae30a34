"""The `dip-start` recipes: weights from which a fit needs few steps."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from whitener_edge.arrays import Array
from whitener_edge.offline.dip.problems import GuidedProblem, PaperProblem
from whitener_edge.synthesis.scenes import Scenes
from whitener_edge.training.checkpoint import pictures_checksum
from whitener_edge.training.data.guides import draw_guided

_CROP_SIDE = 64
_ERROR_FLOOR = 2e-5
_CPU = torch.device("cpu")


class GuidedStartRecipe:
    """A fit's own inputs, from many pictures, with the clean picture as the target."""

    learning_rate = 2e-3

    def __init__(self, scenes: Scenes, network: nn.Module) -> None:
        self.network = network
        self.identity = f"dip-start ({pictures_checksum(scenes.pictures):08x})"
        self.batch = partial(_draw_guided, scenes)

    def loss(self, *batch: Tensor) -> Tensor:
        given, level, clean = batch
        result = self.network(given.permute(0, 3, 1, 2), level)
        error = (result - clean.permute(0, 3, 1, 2)).square().mean((1, 2, 3))
        return torch.log(error + _ERROR_FLOOR).mean()


def _draw_guided(scenes: Scenes, rng: np.random.Generator, crops: int) -> Sequence[Array]:
    def draw() -> tuple[Array, ...]:
        clean, noisy, guide = draw_guided(scenes, rng, _CROP_SIDE)
        # A real guide misjudges the noise, one way or the other.
        noisy = guide + (noisy - guide) * float(rng.uniform(0.6, 1.25))
        (given, level), _, flipped = GuidedProblem(noisy, guide, _CPU).draw(rng)
        target = np.flip(clean, tuple(axis - 2 for axis in flipped))
        return given[0].permute(1, 2, 0).numpy(), level[0].numpy(), target

    return [np.stack(part) for part in zip(*(draw() for _ in range(crops)), strict=True)]


class PaperStartRecipe:
    """The paper's start: its network, fitted to one noisy picture."""

    learning_rate = 1e-2

    def __init__(self, noisy: Array, network: nn.Module) -> None:
        self.network = network
        self.identity = f"paper dip-start ({pictures_checksum([noisy]):08x})"
        self.batch = partial(_draw_noise, noisy)

    def loss(self, *batch: Tensor) -> Tensor:
        return nn.functional.mse_loss(self.network(batch[0]), batch[1])


def _draw_noise(noisy: Array, rng: np.random.Generator, _: int) -> Sequence[Array]:
    (given,), target, _flipped = PaperProblem(noisy, _CPU).draw(rng)
    return given.numpy(), target.numpy()
