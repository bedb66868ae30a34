"""The `temporal` recipe: it learns the weight of the previous result, on synthetic motion."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from whitener_edge.arrays import Array, stacked, to_uint8
from whitener_edge.errors import BundleError
from whitener_edge.export.checkpoints import read_checkpoint
from whitener_edge.export.tracing import traced
from whitener_edge.frames.blocks import COLOURS
from whitener_edge.metrics import psnr
from whitener_edge.networks.devices import learning_device
from whitener_edge.networks.edge import to_blocks
from whitener_edge.networks.temporal import TemporalNetwork
from whitener_edge.runtime.backends.torch_graphs import TorchGraph
from whitener_edge.runtime.graphs.builder import NEXT, GraphBuilder
from whitener_edge.runtime.graphs.temporal.designs import DESIGNS, FINE, LIGHT
from whitener_edge.runtime.graphs.temporal.merge import TemporalGraph
from whitener_edge.runtime.graphs.tensor import GraphTensor
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.synthesis.clips import draw_clip
from whitener_edge.synthesis.scenes import Scenes, camera_scenes
from whitener_edge.training.checkpoint import from_weights, pictures_checksum
from whitener_edge.training.data.clean_pictures import read_clean_pictures
from whitener_edge.training.data.guides import denoised_by
from whitener_edge.training.loop import Method
from whitener_edge.training.losses import (
    LARGE_MERGED_FADING_WEIGHT,
    MERGED_FADING_WEIGHT,
    clinical_loss,
    merging_loss,
)
from whitener_edge.training.recipes.edge import CROP_SIDE, PACKED_WHITE, packed
from whitener_edge.training.run import Recipe, Stage, Training, TrainingRun, write_gated

METHOD = Method(examples=1, bfloat16=False, echoes=4)
_FRAMES = 9
_CLINICAL_SHARE = 0.3
_BEST_SHARE = 0.2  # of the clips; `fast` denoises the others
_SCORED_SIDE, _SCORED_FRAMES, _MOST_SCORED_CLIPS = 192, 8, 64


class TemporalRecipe(Recipe):
    name = "temporal"

    def __init__(self, run: TrainingRun) -> None:
        super().__init__(run)
        start = self.start_network(TemporalNetwork)
        seen, self._held_out = read_clean_pictures(run.data)
        self.pictures, scenes = len(seen), camera_scenes(seen, run.seed)
        objective = TemporalObjective(scenes, run.seed, start, run.learning_rate, run.large)
        self.stage = Stage(objective, METHOD)

    def export(self, folder: Path, training: Training) -> None:
        write_gated(traced(self.stage.objective.network, training), folder, None)

    def scores(self) -> dict[str, float]:
        """The denoiser is `fast`."""
        if not self._held_out:
            return {}
        seed, scores = self.run.seed + 1, []
        scenes, rng = camera_scenes(self._held_out, seed), np.random.default_rng([seed, 2])
        with Denoiser(temporal=self.run.out) as denoise:
            for _ in range(min(_MOST_SCORED_CLIPS, 4 * len(scenes.pictures))):
                stream = denoise.stream()
                for frame in draw_clip(scenes, rng, _SCORED_SIDE, _SCORED_FRAMES):
                    noisy, clean = to_uint8(frame.noisy), to_uint8(frame.clean)
                    results = (noisy, denoise(noisy), stream(noisy))
                    scores.append([psnr(each, clean) for each in results])
        names = ("noisy", "single frames", "stream")
        return dict(zip(names, np.mean(scores, 0).tolist(), strict=True))


class TemporalObjective:
    """Gradients go back through the results, but not through the coarse motion."""

    def __init__(
        self,
        scenes: Scenes,
        seed: int,
        start: TemporalNetwork | None = None,
        learning_rate: float | None = None,
        large: bool = False,
    ) -> None:
        self.learning_rate = 3e-3 if learning_rate is None else learning_rate
        torch.manual_seed(seed)
        self._use(start or _untrained(large))
        checksum = pictures_checksum(scenes.pictures)
        self.identity = f"temporal on {len(scenes.pictures)} pictures ({checksum:08x})"
        if start:
            self.identity += f", {from_weights(start.stem)}"
        elif large:
            self.identity += ", large"
        self.batch = partial(_draw_batch, scenes)

    def adopt_network_of(self, checkpoint: Path) -> None:
        with suppress(BundleError):  # resuming reports a damaged checkpoint
            if isinstance(network := read_checkpoint(checkpoint)[0], TemporalNetwork):
                self._use(network)

    def loss(self, *batch: Tensor) -> Tensor:
        """Each part of the batch is (clip, frame, ...)."""
        batch = tuple(part.transpose(0, 1) for part in batch)
        denoised, noisy, clean = (torch.stack(list(map(to_blocks, part))) for part in batch[:3])
        denoised, noisy, clean = denoised / 255, noisy / PACKED_WHITE, clean / 255
        parts = (denoised, self._merged(denoised, noisy), noisy, clean, *batch[3:])
        denoised, merged, _, *truth = (part[1:].flatten(0, 1) for part in parts)
        weight = LARGE_MERGED_FADING_WEIGHT if self._design == FINE else MERGED_FADING_WEIGHT
        last_frames = (part[-1] for part in parts[1:])
        # The clinical loss on every frame would take longer than all the rest of a step.
        return merging_loss(
            denoised, merged, *truth[:-1], fading_weight=weight
        ) + _CLINICAL_SHARE * clinical_loss(*last_frames)

    def _use(self, network: TemporalNetwork) -> None:
        self.network: nn.Module = network
        self._design, self._merge = DESIGNS[network.values], cache(self._merge_of)

    def _merged(self, denoised: Tensor, noisy: Tensor) -> Tensor:
        form, merge = self._merge(noisy.shape[1])
        state = {name: noisy.new_zeros(shape) for name, (_, shape) in form.state.items()}
        merged = []
        for frames in zip(denoised, noisy, strict=True):
            results = merge(state | dict(zip(("denoised", "noisy"), frames, strict=True)))
            state = {name: results[NEXT + name].detach() for name in state}
            state["past"] = results[f"{NEXT}past"]
            merged.append(results["merged"])
        return torch.stack(merged)

    def _merge_of(self, count: int) -> tuple[TemporalGraph, TorchGraph]:
        """Build the same graph operations that a stream runs."""
        # The fallback for unrelated frames is turned off, so that the network learns not to rely on
        # it.
        form = TemporalGraph(
            self._design, count, CROP_SIDE, CROP_SIDE, COLOURS, in_uint8=False, least_weight=0
        )
        graph = GraphBuilder("merge")
        denoised, noisy = GraphTensor(graph, "denoised"), GraphTensor(graph, "noisy")
        merged, *_ = form.merged(denoised, noisy, lambda candidates: candidates.apply("Network"))
        outputs = [merged.named("merged").name, *(NEXT + name for name in form.state)]
        model = graph.model([], [onnx.ValueInfoProto(name=name) for name in outputs])
        return form, TorchGraph(model, str(learning_device()), self.network)


@torch.no_grad()
def _untrained(large: bool) -> TemporalNetwork:
    """Return a network with small blend weights, whose features grow with the change."""
    design, width = (FINE, 48) if large else (LIGHT, 32)
    network = TemporalNetwork(len(design.coefficients), width)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, a=0.5)
            nn.init.constant_(layer.get_parameter("bias"), 0.01)
    network.get_parameter("shares.0.weight").mul_(0.3)
    network.get_parameter("shares.0.bias").fill_(0.4)
    return network


def _draw_batch(scenes: Scenes, rng: np.random.Generator, count: int) -> Sequence[Array]:
    clips = []
    for _ in range(count):
        model = "best" if rng.random() < _BEST_SHARE else "fast"
        frames = [
            (denoised_by(model, to_uint8(frame.noisy), "int8"), *packed(frame))
            for frame in draw_clip(scenes, rng, CROP_SIDE, _FRAMES)
        ]
        clips.append(stacked(frames))
    return stacked(clips)
