"""The temporal network. It gives the blend weights for `runtime.graphs.temporal`, never pixels."""

from collections.abc import Mapping
from typing import Final

import torch
from torch import Tensor, nn
from torch.nn import functional

from whitener_edge.frames.blocks import BLOCK

_NO_CHANGE = 128 / 255
_GAIN = 3.2  # the coefficients fill only a small part of their range
_COARSE = 32


def _conv(inputs: int, outputs: int, side: int, stride: int = 1, padding: int = 0) -> nn.Sequential:
    """Activations are capped at 1, so that faint noise keeps fine steps in 8 bits."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, side, stride, padding), nn.Hardtanh(0, 1))


class TemporalNetwork(nn.Module):
    """Maps each block's coefficients (zero is 128/255) to as many weights from 0 to 1.

    Args:
        values: the number of coefficients, which decides the design of the merge.
        width: the number of features at an eighth of the picture's size.
    """

    architecture = "temporal"
    kind: Final = "temporal"
    grey = False
    block = BLOCK
    size_multiple = 16
    reach = 64

    def __init__(self, values: int, width: int) -> None:
        super().__init__()
        self.values = values
        self.stem = nn.Parameter(torch.randn(width, values, 2, 2) / 11)
        self.stem_bias = nn.Parameter(torch.zeros(width))
        self.encode8 = _conv(width, width, 2, padding=1) + _conv(width, width, 2)
        self.encode16 = _conv(width, _COARSE, 3, 2, padding=1) + _conv(
            _COARSE, _COARSE, 3, padding=1
        )
        self.up8 = nn.Sequential(nn.Conv2d(_COARSE, 4 * width, 1), nn.PixelShuffle(2))
        self.decode8 = _conv(width, width, 1)
        self.shares = _conv(width, 4 * values, 1).append(nn.PixelShuffle(2))

    def forward(self, offered: Tensor) -> Tensor:
        weight = _GAIN * self.stem.float()
        bias = self.stem_bias - _NO_CHANGE * weight.sum((1, 2, 3))
        at8 = functional.conv2d(offered.permute(0, 3, 1, 2), weight, bias, stride=2)
        at8 = self.encode8(functional.hardtanh(at8, 0, 1))
        shares: Tensor = self.shares(self.decode8(at8 + self.up8(self.encode16(at8))))
        return shares.permute(0, 2, 3, 1)


def temporal_with(weights: Mapping[str, Tensor]) -> TemporalNetwork | None:
    if "stem" not in weights or weights["stem"].ndim != 4:
        return None
    width, values = weights["stem"].shape[:2]
    network = TemporalNetwork(values, width)
    network.load_state_dict(weights)
    return network.eval()
