"""The `temporal` recipe: learning how much to take from the earlier result, on synthetic motion."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from whitener_edge.arrays import Array, to_uint8
from whitener_edge.frames.blocks import COLOURS
from whitener_edge.networks.devices import learning_device
from whitener_edge.networks.edge import to_blocks
from whitener_edge.networks.temporal import TemporalTrust
from whitener_edge.runtime.backends.torch_graphs import TorchGraph
from whitener_edge.runtime.graphs.builder import NEXT, GraphBuilder
from whitener_edge.runtime.graphs.temporal import Merge
from whitener_edge.synthesis.clips import draw_clip
from whitener_edge.synthesis.scenes import Scenes
from whitener_edge.training.checkpoint import from_weights, pictures_checksum
from whitener_edge.training.data.guides import denoised_by
from whitener_edge.training.loop import Method
from whitener_edge.training.losses import clinical_loss, merging_loss
from whitener_edge.training.recipes.edge import CROP_SIDE, PACKED_WHITE, packed

METHOD = Method(examples=1, bfloat16=False, echoes=4)
_FRAMES = 9
_BEST_SHARE = 0.2  # of the clips; `fast` denoises the others


class TemporalRecipe:
    """Gradients go back through the results, but not through the motion."""

    def __init__(
        self,
        scenes: Scenes,
        seed: int,
        start: TemporalTrust | None = None,
        learning_rate: float | None = None,
    ) -> None:
        self.learning_rate = 3e-3 if learning_rate is None else learning_rate
        torch.manual_seed(seed)
        self.network: nn.Module = start or _untrained()
        checksum = pictures_checksum(scenes.pictures)
        self.identity = f"temporal on {len(scenes.pictures)} pictures ({checksum:08x})"
        if start:
            self.identity += f", {from_weights(start.stem)}"
        self.batch = partial(_draw_batch, scenes)
        self._merge = cache(self._merge_of)

    def loss(self, *batch: Tensor) -> Tensor:
        """Each part of the batch is (clip, frame, ...)."""
        batch = tuple(part.transpose(0, 1) for part in batch)
        denoised, noisy, clean = (torch.stack(list(map(to_blocks, part))) for part in batch[:3])
        denoised, noisy, clean = denoised / 255, noisy / PACKED_WHITE, clean / 255
        parts = (denoised, self._merged(denoised, noisy), noisy, clean, *batch[3:])
        denoised, merged, noisy, *truth = (part[1:].flatten(0, 1) for part in parts)
        return clinical_loss(merged, noisy, *truth) + merging_loss(denoised, merged, *truth[:-1])

    def _merged(self, denoised: Tensor, noisy: Tensor) -> Tensor:
        form, merge = self._merge(noisy.shape[1])
        state = {name: noisy.new_zeros(shape) for name, (_, shape) in form.state.items()}
        merged = []
        for frames in zip(denoised, noisy, strict=True):
            results = merge(state | dict(zip(("denoised", "noisy"), frames, strict=True)))
            state = {name: results[NEXT + name].detach() for name in state}
            state["past"] = results[f"{NEXT}past"]
            merged.append(to_blocks(state["past"]))
        return torch.stack(merged)

    def _merge_of(self, count: int) -> tuple[Merge, TorchGraph]:
        """The very operations that a stream runs."""
        # With no least share, so that the network does not come to lean on that.
        form = Merge(count, CROP_SIDE, CROP_SIDE, COLOURS, as_bytes=False, least_share=0)
        graph = GraphBuilder("merge")
        form.add_to(graph, "denoised", "noisy", partial(graph.add, "Network"))
        outputs = [NEXT + name for name in form.state]
        model = graph.model([], [onnx.ValueInfoProto(name=name) for name in outputs])
        return form, TorchGraph(model, str(learning_device()), self.network)


@torch.no_grad()
def _untrained() -> TemporalTrust:
    """Trusting a little, and with features that grow in step with the change."""
    network = TemporalTrust()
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
        clips.append([np.stack(part) for part in zip(*frames, strict=True)])
    return [np.stack(part) for part in zip(*clips, strict=True)]
