"""The `edge` recipe: supervised training of the edge denoiser on synthetic camera noise."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from whitener_edge.arrays import Array
from whitener_edge.networks.edge import COLOURS, EdgeDenoiser, block_transform, to_blocks
from whitener_edge.training.losses import clinical_loss
from whitener_edge.training.scenes import Scenes

_CROP_SIDE = 128
_CROPS_PER_BATCH = 16
# Noise and fine detail are about this much smaller than the brightness that they ride on.
_DETAIL_GAIN = 8.0


class EdgeRecipe:
    learning_rate = 2e-3

    def __init__(self, pictures: Sequence[Array], seed: int) -> None:
        torch.manual_seed(seed)
        self.network: nn.Module = _conditioned(EdgeDenoiser())
        checksum = zlib.crc32(b"".join(picture[::16, ::16].tobytes() for picture in pictures))
        self.identity = f"edge on {len(pictures)} pictures ({checksum:08x})"
        self.batch = partial(_draw_batch, Scenes(pictures, seed))

    def loss(self, *batch: Tensor) -> Tensor:
        return clinical_loss(self.network(batch[0]), *batch)

    def trained(self) -> EdgeDenoiser:
        """A copy of the network with plain weights."""
        plain = EdgeDenoiser().eval()
        with torch.no_grad():
            for name, parameter in plain.named_parameters():
                layer, _, kind = name.rpartition(".")
                parameter.copy_(getattr(self.network.get_submodule(layer), kind))
        return plain


def _draw_batch(scenes: Scenes, rng: np.random.Generator) -> Sequence[Array]:
    examples = [scenes.draw(rng, _CROP_SIDE) for _ in range(_CROPS_PER_BATCH)]
    parts = (np.stack(list(map(np.atleast_3d, part))) for part in zip(*examples, strict=True))
    return [to_blocks(torch.from_numpy(part)).numpy() for part in parts]


class _Derived(nn.Module):
    """Computes a layer's weight or bias from the parameter that the optimiser sees."""

    transform: Tensor

    def __init__(self, derive: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self._derive = derive
        self.register_buffer("transform", block_transform(), persistent=False)

    def forward(self, learned: Tensor) -> Tensor:
        with torch.autocast(learned.device.type, enabled=False):
            return self._derive(learned, self.transform)


def _stem_weight(learned: Tensor, transform: Tensor) -> Tensor:
    """Learn on coefficients, with brightness turned down and detail turned up."""
    sums, detail = learned[:, :COLOURS], learned[:, COLOURS:]
    brightness = sums.mean((2, 3), keepdim=True)
    scaled = [(brightness + _DETAIL_GAIN * (sums - brightness)) / 2, _DETAIL_GAIN * detail]
    return torch.einsum("ochw,pc->ophw", torch.cat(scaled, 1), transform / transform.norm(dim=0))


def _keep_weight(learned: Tensor, _: Tensor) -> Tensor:
    return torch.cat([torch.zeros_like(learned[:COLOURS]), learned[COLOURS:]])


def _keep_bias(learned: Tensor, _: Tensor) -> Tensor:
    """A block's mean colour is always kept whole; the rest starts half kept."""
    return torch.cat([torch.full_like(learned[:COLOURS], 2), learned[COLOURS:] + 0.5])


def _added(learned: Tensor, transform: Tensor) -> Tensor:
    return torch.t(learned.t() * transform.norm(dim=0) / _DETAIL_GAIN)


def _conditioned(network: EdgeDenoiser) -> EdgeDenoiser:
    """Rescale the first and last layers for training. None of this is left at inference."""
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if name.endswith("bias"):
                parameter.zero_()
        network.keep.weight.mul_(0.1)
        network.add.weight.mul_(0.1)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    for layer, name, derive in [
        (network.encode4[0], "weight", _stem_weight),
        (network.keep, "weight", _keep_weight),
        (network.keep, "bias", _keep_bias),
        (network.add, "weight", _added),
        (network.add, "bias", _added),
    ]:
        parametrize.register_parametrization(layer, name, _Derived(derive))
    return network
