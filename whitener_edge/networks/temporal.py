"""The temporal network. It gives the blend weights for `runtime.graphs.temporal`, never pixels."""

from collections.abc import Mapping
from typing import Final

import torch
from torch import Tensor, nn
from torch.nn import functional

from whitener_edge.frames.blocks import BLOCK, BLOCK_VALUES

_NO_CHANGE = 128 / 255
_GAIN = 3.2  # the coefficients fill only a small part of their range
_FINE, _COARSE = 48, 32


def _conv(inputs: int, outputs: int, side: int, stride: int = 1, padding: int = 0) -> nn.Sequential:
    """Activations are capped at 1, so that faint noise keeps fine steps in 8 bits."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, side, stride, padding), nn.Hardtanh(0, 1))


class TemporalNetwork(nn.Module):
    """Maps each block's 48 coefficients (zero is 128/255) to 48 weights from 0 to 1.

    It costs 0.7 kMAC per pixel.
    """

    architecture = "temporal"
    kind: Final = "temporal"
    grey = False
    block = BLOCK
    size_multiple = 16
    reach = 64

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Parameter(torch.randn(_FINE, BLOCK_VALUES, 2, 2) / 11)
        self.stem_bias = nn.Parameter(torch.zeros(_FINE))
        self.encode8 = _conv(_FINE, _FINE, 2, padding=1) + _conv(_FINE, _FINE, 2)
        self.encode16 = _conv(_FINE, _COARSE, 3, 2, padding=1) + _conv(
            _COARSE, _COARSE, 3, padding=1
        )
        self.up8 = nn.Sequential(nn.Conv2d(_COARSE, 4 * _FINE, 1), nn.PixelShuffle(2))
        self.decode8 = _conv(_FINE, _FINE, 1)
        self.shares = _conv(_FINE, 4 * BLOCK_VALUES, 1).append(nn.PixelShuffle(2))

    def forward(self, offered: Tensor) -> Tensor:
        weight = _GAIN * self.stem.float()
        bias = self.stem_bias - _NO_CHANGE * weight.sum((1, 2, 3))
        at8 = functional.conv2d(offered.permute(0, 3, 1, 2), weight, bias, stride=2)
        at8 = self.encode8(functional.hardtanh(at8, 0, 1))
        shares: Tensor = self.shares(self.decode8(at8 + self.up8(self.encode16(at8))))
        return shares.permute(0, 2, 3, 1)


def temporal_with(weights: Mapping[str, Tensor]) -> TemporalNetwork | None:
    if "shares.0.weight" not in weights:
        return None
    network = TemporalNetwork()
    network.load_state_dict(weights)
    return network.eval()
