"""The `dip-start` recipes: weights from which a fit needs few steps."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from whitener_edge.arrays import Array, middle_of, stacked, to_float
from whitener_edge.export.writing import write_start
from whitener_edge.offline.dip.fitting import skip_network
from whitener_edge.offline.dip.presets import preset_named
from whitener_edge.offline.dip.problems import GuidedProblem, PaperProblem
from whitener_edge.offline.dip.tiles import padded
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.synthesis.scenes import Scenes, camera_scenes
from whitener_edge.training.checkpoint import from_weights, pictures_checksum
from whitener_edge.training.data.clean_pictures import read_clean_pictures
from whitener_edge.training.data.guides import draw_guided
from whitener_edge.training.loop import adam
from whitener_edge.training.run import Recipe, Stage, Training, TrainingRun

_CROP_SIDE = 64
_ERROR_FLOOR = 2e-5
_CPU = torch.device("cpu")
_PAPER_SIDE = 512


class DipStartRecipe(Recipe):
    name = "dip-start"

    def __init__(self, run: TrainingRun) -> None:
        super().__init__(run)
        self.notes["preset"] = preset_name = run.preset or "default"
        preset = preset_named(preset_name)
        start = Bundle(run.start, "dip-start") if run.start else None
        self._network = network = skip_network(preset, start.weights() if start else None, run.seed)
        pictures, _ = read_clean_pictures(run.data)
        if preset.guided:
            self.pictures = len(pictures)
            self.stage = Stage(GuidedStartObjective(camera_scenes(pictures, run.seed), network))
        else:
            self.pictures = 1
            middle = middle_of(pictures[0], _PAPER_SIDE, _PAPER_SIDE)
            picture = to_float(padded(middle, network.size_multiple))
            self.stage = Stage(PaperStartObjective(picture, network), adam(1, decaying=False))
        if start:
            self.stage.objective.identity += f", {from_weights(network.head.weight)}"
            self.notes["started_from"] = start.manifest.training
        if run.learning_rate is not None:
            self.stage.objective.learning_rate = run.learning_rate

    def export(self, folder: Path, training: Training) -> None:
        network = self._network
        weights = {name: each.contiguous().numpy() for name, each in network.state_dict().items()}
        write_start(folder, network.architecture, network.size_multiple, weights, training)


class GuidedStartObjective:
    """The inputs are those of a real fit, from many pictures. The target is the clean picture."""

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

    return stacked(draw() for _ in range(crops))


class PaperStartObjective:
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
