"""The part of the scorer that measures detail by scale and direction.

A convolutional network needs very many examples to learn these measures, and defocus and motion
streaks show in them at once.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTHS = (0.7, 1.4, 2.8, 5.6, 11.2)  # of the Gaussian filters, in pixels
_DIRECTIONS, _SAMPLES_A_SIDE, _HIDDEN = 8, 24, 48
_MEASURES = 6 * len(_WIDTHS)
_FAINTEST = 0.03  # in levels of 255. Rounding to 8 bits leaves about this much.
_FEATURE_GAIN = 0.1  # there are many features, so each must count little at first


class SharpnessBranch(nn.Module):
    """From crops and the network's pooled features, it makes a correction to the logits.

    It has no convolution, so export leaves it in FP32. INT8 would lose faint detail.
    """

    down: Tensor
    across: Tensor
    steering: Tensor

    def __init__(self, side: int, features: int, outputs: int) -> None:
        super().__init__()
        filters = torch.stack([_gaussian_derivatives(side, width) for width in _WIDTHS])
        angles = torch.arange(_DIRECTIONS) * torch.pi / _DIRECTIONS
        cos, sin = angles.cos(), angles.sin()
        steering = torch.stack([cos * cos, 2 * cos * sin, sin * sin], 1)
        self.register_buffer("down", filters.flatten(0, 2), persistent=False)
        self.register_buffer("across", filters.flip(1).mT.contiguous(), persistent=False)
        self.register_buffer("steering", steering, persistent=False)
        self.mix = nn.Linear(_MEASURES + features, _HIDDEN)
        self.deepen = nn.Linear(_HIDDEN, _HIDDEN)
        self.correct = nn.Linear(_HIDDEN, outputs)
        nn.init.normal_(self.mix.weight[:, :_MEASURES], std=_MEASURES**-0.5)
        for each in self.correct.parameters():
            nn.init.zeros_(each)

    def forward(self, crops: Tensor, features: Tensor) -> Tensor:
        hidden = torch.cat([self.measures(crops), _FEATURE_GAIN * features], 1)
        hidden = functional.hardswish(in_fp32(self.mix, hidden))
        return in_fp32(self.correct, hidden + in_fp32(self.deepen, hidden).relu())

    def measures(self, crops: Tensor) -> Tensor:
        """Return the log size of the second derivative at each scale.

        It is given for the mean, the weakest and the strongest direction.
        """
        blue, green, red = crops.float().unbind(3)
        grey = (blue + green + red) * (255 / 3)
        grey = grey - grey.mean((1, 2), keepdim=True)  # or rounded filters would pass some of it
        rows = (self.down.float() @ grey).unflatten(1, (len(_WIDTHS), 3, _SAMPLES_A_SIDE))
        curvature = self.steering.float() @ (rows @ self.across.float()).flatten(3)
        # The mean square responds to a few edges, and the mean size to texture.
        sizes = torch.cat([curvature.abs().mean(3), (curvature * curvature).mean(3).sqrt()], 1)
        logs = (sizes + _FAINTEST).log()
        mean = logs.mean(2)
        return torch.cat([mean, logs.amin(2) - mean, logs.amax(2) - mean], 1)


def in_fp32(layer: nn.Linear, values: Tensor) -> Tensor:
    """Apply a layer in FP32, even if its weights are kept in FP16."""
    return functional.linear(values.float(), layer.weight.float(), layer.bias.float())


def _gaussian_derivatives(side: int, width: float) -> Tensor:
    """Return the filters of order 0, 1 and 2, by order, sample and pixel."""
    margin = 1 + 2.5 * width
    middles = torch.linspace(margin, side - 1 - margin, _SAMPLES_A_SIDE).round()
    offsets = (torch.arange(side) - middles[:, None]) / width
    bell = torch.where(offsets.abs() <= margin / width, (-offsets.square() / 2).exp(), 0)
    bell /= bell.sum(1, keepdim=True)
    # Each derivative must give 0 on a flat picture, although the bell is cut off.
    shapes = (each - (each * bell).sum(1, keepdim=True) for each in (offsets, offsets.square()))
    return torch.stack([bell, *(each * bell for each in shapes)])
