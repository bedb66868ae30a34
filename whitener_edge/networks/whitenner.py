"""WhiteNNer (Izadi et al., 2019): a U-Net that takes a picture apart into signal and noise.

The encoder ends in two latents, and one decoder, with one set of skip connections, draws both.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import isqrt
from typing import Final, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

# Noise and fine detail are several times smaller than the picture's brightness.
_GAIN = 4.0
_ANCHOR_SCALE = 4  # blocks


class Shape(NamedTuple):
    widths: tuple[int, ...]  # channels at each scale, finest first
    colours: int = 3  # 1 takes each channel as a grey picture
    latents: int = 2  # 1 is WhiteNNer-1, whose noise is what the signal leaves
    block: int = 1  # the finest scale sees blocks of this side as one pixel
    # The local mean colour bypasses the network in float, since INT8 would cause banding.
    anchored: bool = False

    @classmethod
    def of(cls, weights: Mapping[str, Tensor]) -> "Shape":
        """Take the widths from the tensors' sizes, so a small file cannot ask for gigabytes."""
        square: list[Tensor] = []
        while (name := f"encoder.{len(square)}.2.weight") in weights:
            square.append(weights[name])
        widths = [isqrt(each.numel() // 9) for each in (*square, weights["signal_latent.0.weight"])]
        values = len(weights["draw.weight"])
        colours = 1 if values % 3 else 3
        latents = 2 if "noise_latent.0.weight" in weights else 1
        anchored = weights["encoder.0.0.weight"].shape[1] > values
        return cls(tuple(widths), colours, latents, isqrt(values // colours), anchored)


def _convs(*channels: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(channels):
        conv = nn.Conv2d(inputs, outputs, 3, padding=1)
        nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
        layers += [conv, nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class WhiteNNer(nn.Module):
    architecture = "whitenner"
    kind: Final = "denoiser"

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.block = shape, shape.block
        *upper, deepest = shape.widths
        self.size_multiple = shape.block << len(upper)
        self.reach = 10 * self.size_multiple

        values = shape.colours * shape.block**2
        inputs = values + shape.anchored * shape.colours
        self.encoder = nn.ModuleList(_convs(a, b, b) for a, b in pairwise([inputs, *upper]))
        self.encoder.append(_convs(upper[-1], deepest))
        self.signal_latent = _convs(deepest, deepest)
        self.noise_latent = _convs(deepest, deepest) if shape.latents == 2 else None
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(shape.widths))
        self.decoder = nn.ModuleList(_convs(2 * width, width, width) for width in upper)
        self.draw = nn.Conv2d(upper[0], values, 1)

    def forward(self, blocks: Tensor) -> Tensor:
        """Return the signal. Blocks are (N, H / block, W / block, block * block * channels)."""
        if self.shape.colours == 3:
            return self._signal(*self._encode(blocks))
        planes = blocks.unflatten(3, (self.block**2, -1)).permute(0, 4, 1, 2, 3).flatten(0, 1)
        signal = self._signal(*self._encode(planes))
        return torch.unflatten(signal, 0, (len(blocks), -1)).permute(0, 2, 3, 4, 1).flatten(3)

    @property
    def grey(self) -> bool:
        return self.shape.colours == 1

    def separate(self, blocks: Tensor, noises: int) -> tuple[Tensor, Tensor]:
        """The signal of every picture, and the noise of the first `noises`."""
        features, anchor = self._encode(blocks)
        signal = self._signal(features, anchor)
        if self.noise_latent is None:
            return signal, (blocks - signal)[:noises]
        *skips, deepest = (each[:noises] for each in features)
        return signal, self._decode(self.noise_latent(deepest), skips)

    def _encode(self, blocks: Tensor) -> tuple[list[Tensor], Tensor | float]:
        planes = blocks.permute(0, 3, 1, 2)
        anchor: Tensor | float = 0.5
        if self.shape.anchored:
            colours = blocks.unflatten(3, (self.block**2, -1)).mean(3).permute(0, 3, 1, 2)
            coarse = functional.avg_pool2d(colours, _ANCHOR_SCALE)
            mean = functional.interpolate(coarse, scale_factor=_ANCHOR_SCALE, mode="bilinear")
            spread = torch.cat(self.block**2 * [mean], 1)
            planes = torch.cat([(planes - spread) * _GAIN, mean - 0.5], 1)
            anchor = spread.permute(0, 2, 3, 1)
        else:
            planes = (planes - 0.5) * _GAIN
        features = [self.encoder[0](planes)]
        for level in list(self.encoder)[1:]:
            features.append(level(functional.max_pool2d(features[-1], 2)))
        return features, anchor

    def _signal(self, features: Sequence[Tensor], anchor: Tensor | float) -> Tensor:
        return self._decode(self.signal_latent(features[-1]), features[:-1]) + anchor

    def _decode(self, latent: Tensor, skips: Sequence[Tensor]) -> Tensor:
        levels = list(zip(self.narrow, self.decoder, skips, strict=True))
        for narrow, level, skip in reversed(levels):
            enlarged = functional.interpolate(narrow(latent), scale_factor=2, mode="bilinear")
            latent = level(torch.cat([skip, enlarged], 1))
        drawn: Tensor = self.draw(latent).permute(0, 2, 3, 1).float() / _GAIN
        return drawn


def whitenner_with(weights: Mapping[str, Tensor]) -> WhiteNNer | None:
    layers = ("encoder.0.0", "encoder.0.2", "signal_latent.0", "draw")
    if any(f"{layer}.weight" not in weights for layer in layers):
        return None
    network = WhiteNNer(Shape.of(weights))
    network.load_state_dict(weights)
    return network.eval()
