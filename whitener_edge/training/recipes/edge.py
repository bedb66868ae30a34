"""The `edge` recipe: supervised training of the edge denoiser on synthetic camera noise."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor, nn

from whitener_edge.arrays import Array, stacked, to_uint8
from whitener_edge.calibration.footage import Footage
from whitener_edge.errors import ArgumentError
from whitener_edge.export.tracing import traced
from whitener_edge.frames.blocks import COLOURS
from whitener_edge.metrics import psnr
from whitener_edge.networks.conditioning import conditioned, set_plain_weights, unconditioned
from whitener_edge.networks.edge import EdgeDenoiser, to_blocks
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.synthesis.example import Example
from whitener_edge.synthesis.findings import heights_above_noise
from whitener_edge.synthesis.scenes import Scenes, camera_scenes
from whitener_edge.training.checkpoint import from_weights, pictures_checksum
from whitener_edge.training.data.clean_pictures import read_clean_pictures
from whitener_edge.training.invention import strictness_for
from whitener_edge.training.losses import FADING_WEIGHT, LARGE_FADING_WEIGHT, clinical_loss
from whitener_edge.training.run import Recipe, Stage, Training, TrainingRun, write_gated

CROP_SIDE = 128
_PLACE_IN_BLOCKS = (
    to_blocks(torch.arange(CROP_SIDE**2).reshape(1, CROP_SIDE, -1, 1)).flatten().argsort().numpy()
)
_FINDING_PIXELS = 1536
PACKED_WHITE = 255 * 128  # 8-bit values stay exact
_EXAMPLE_SIDE, _MOST_EXAMPLES = 128, 192


class EdgeRecipe(Recipe):
    name = "edge"

    def __init__(self, run: TrainingRun) -> None:
        super().__init__(run)
        if run.start and run.large:
            raise ArgumentError("--start sets the network's size; leave out --large")
        start = self.start_network(EdgeDenoiser)
        seen, self._held_out = read_clean_pictures(run.data)
        self.pictures, self._scenes = len(seen), camera_scenes(seen, run.seed)
        self._objective = EdgeObjective(self._scenes, run.seed, start, run.learning_rate, run.large)
        self.stage = Stage(self._objective)

    def export(self, folder: Path, training: Training) -> None:
        noisy = [to_uint8(example.noisy) for example in _examples(self._scenes, self.run.seed)]
        gated = len(noisy) // 8
        footage = Footage(noisy[gated:], noisy[:gated], len(noisy), noisy[0])
        write_gated(traced(self._objective.trained(), training), folder, footage)

    def scores(self) -> dict[str, float]:
        if not self._held_out:
            return {}
        seed = self.run.seed + 1
        examples = _examples(Scenes(self._held_out, seed), seed)
        pairs = [(to_uint8(example.noisy), to_uint8(example.clean)) for example in examples]
        pairs = [(noisy, clean) for noisy, clean in pairs if (noisy != clean).any()]
        scores = {"noisy": fmean(psnr(*pair) for pair in pairs)}
        for precision in ("fp32", "int8"):
            with Denoiser(self.run.out, "onnxruntime", precision, temporal=False) as denoise:
                scores[precision] = fmean(psnr(denoise(noisy), clean) for noisy, clean in pairs)
        return scores


def _examples(scenes: Scenes, seed: int) -> list[Example]:
    rng, pictures = np.random.default_rng([seed, 2]), scenes.pictures
    return [scenes.draw(rng, _EXAMPLE_SIDE) for _ in range(min(_MOST_EXAMPLES, 8 * len(pictures)))]


class EdgeObjective:
    def __init__(
        self,
        scenes: Scenes,
        seed: int,
        start: EdgeDenoiser | None = None,
        learning_rate: float | None = None,
        large: bool = False,
    ) -> None:
        """If a `start` network is given, it sets the size."""
        self.learning_rate = 2e-3 if learning_rate is None else learning_rate
        torch.manual_seed(seed)
        network = conditioned(EdgeDenoiser(start.large if start else large))
        for activation in (network.encode4[1], network.encode4[3], network.decode4[3]):
            activation.register_forward_hook(_in_eight_bits)
        self.network: nn.Module = network
        checksum = pictures_checksum(scenes.pictures)
        self.identity = f"edge on {len(scenes.pictures)} pictures ({checksum:08x})"
        if network.large:
            self.identity = f"large {self.identity}"
        if start:
            set_plain_weights(network, start)
            self.identity += f", {from_weights(start.add.weight)}"
        self.batch = partial(_draw_batch, scenes)

    def loss(self, *batch: Tensor) -> Tensor:
        noisy, clean = to_blocks(batch[0]) / PACKED_WHITE, to_blocks(batch[1]) / 255
        weight = LARGE_FADING_WEIGHT if self.network.large else FADING_WEIGHT
        return clinical_loss(self.network(noisy), noisy, clean, *batch[2:], fading_weight=weight)

    def trained(self) -> EdgeDenoiser:
        return unconditioned(self.network)


def _in_eight_bits(_layer: nn.Module, _inputs: object, features: Tensor) -> Tensor:
    """Round the features as INT8 will, so that the network does not rely on finer steps."""
    with torch.no_grad():
        step = features.amax() / 255 + 1e-9
        error = (features / step).round_().mul_(step).sub_(features)
    return features + error


def _draw_batch(scenes: Scenes, rng: np.random.Generator, crops: int) -> Sequence[Array]:
    return stacked(packed(scenes.draw(rng, CROP_SIDE)) for _ in range(crops))


def packed(example: Example) -> Sequence[Array]:
    """Return the example in compact types, since passing floats from workers would slow a GPU."""
    found = np.flatnonzero(example.findings)
    # Vessels have the highest finding number, so their pixels are dropped first if there are too
    # many.
    found = found[np.argsort(example.findings.flat[found], kind="stable")][:_FINDING_PIXELS]
    findings = np.zeros(_FINDING_PIXELS, np.uint8)
    findings[: len(found)] = example.findings.flat[found]
    places = np.arange(_FINDING_PIXELS)
    places[: len(found)] = found
    return (
        (example.noisy * PACKED_WHITE + 0.5).astype(np.int16),
        to_uint8(example.clean),
        _PLACE_IN_BLOCKS[places],
        example.painted.reshape(-1, COLOURS)[places].astype(np.float32),
        findings,
        heights_above_noise(example),
        np.array(strictness_for(example), np.float32),
    )
