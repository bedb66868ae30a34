"""The form in which the edge denoiser is trained: its first and last layers are rescaled."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from whitener_edge.frames.blocks import COLOURS
from whitener_edge.networks.edge import EdgeDenoiser, block_transform

# Noise and fine detail are about this much smaller than the brightness that they ride on.
_DETAIL_GAIN = 8.0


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
    """Always keep a block's mean colour. The other coefficients start at one half."""
    return torch.cat([torch.full_like(learned[:COLOURS], 2), learned[COLOURS:] + 0.5])


def _added(learned: Tensor, transform: Tensor) -> Tensor:
    return torch.t(learned.t() * transform.norm(dim=0) / _DETAIL_GAIN)


def conditioned(network: EdgeDenoiser) -> EdgeDenoiser:
    """Change `network` in place, and give its output layers small starting weights."""
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if name.endswith("bias"):
                parameter.zero_()
        network.keep.weight.mul_(0.1)
        network.add.weight.mul_(0.1)
    network.to(memory_format=torch.channels_last)
    for layer, name, derive in [
        (network.encode4[0], "weight", _stem_weight),
        (network.keep, "weight", _keep_weight),
        (network.keep, "bias", _keep_bias),
        (network.add, "weight", _added),
        (network.add, "bias", _added),
    ]:
        parametrize.register_parametrization(layer, name, _Derived(derive))
    return network


@torch.no_grad()
def set_plain_weights(network: EdgeDenoiser, plain: EdgeDenoiser) -> None:
    """Make a conditioned network compute what `plain` does."""
    transform = block_transform()
    learned = dict(plain.state_dict())
    stem = torch.einsum(
        "ophw,pc->ochw", learned["encode4.0.weight"], transform / transform.norm(dim=0)
    )
    sums, detail = 2 * stem[:, :COLOURS], stem[:, COLOURS:]
    brightness = sums.mean((2, 3), keepdim=True)
    scaled = [brightness + (sums - brightness) / _DETAIL_GAIN, detail / _DETAIL_GAIN]
    learned["encode4.0.weight"] = torch.cat(scaled, 1)
    learned["keep.bias"] = learned["keep.bias"] - 0.5
    for name in ("add.weight", "add.bias"):
        learned[name] = torch.t(learned[name].t() * _DETAIL_GAIN / transform.norm(dim=0))
    for name, parameter in network.named_parameters():
        parameter.copy_(learned[name.replace("parametrizations.", "").removesuffix(".original")])


def unconditioned(network: nn.Module) -> EdgeDenoiser:
    """A copy of a conditioned network, with plain weights."""
    plain = EdgeDenoiser(bool(network.large)).eval()
    with torch.no_grad():
        for name, parameter in plain.named_parameters():
            layer, _, kind = name.rpartition(".")
            parameter.copy_(getattr(network.get_submodule(layer), kind))
    return plain


def edge_with(weights: Mapping[str, Tensor]) -> EdgeDenoiser | None:
    """The weights may be plain, as in a bundle, or conditioned, as in a checkpoint."""
    large = "encode8.2.weight" in weights
    plain = EdgeDenoiser(large)
    for network in (plain, conditioned(EdgeDenoiser(large))):
        if network.state_dict().keys() == weights.keys():
            network.load_state_dict(weights)
            return plain.eval() if network is plain else unconditioned(network)
    return None
