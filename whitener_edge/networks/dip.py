"""The skip networks that Deep Image Prior fits to one picture. Pictures are (N, 3, H, W)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from whitener_edge.networks.edge import from_blocks, to_blocks

NOISE_CHANNELS = 32
_BLOCK_VALUES = 12
_GATE_GAIN = 0.3


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.LeakyReLU(0.1, inplace=True))


class GuidedSkipNet(nn.Module):
    """Three scales, from half resolution down, at 12 kMAC per pixel. It corrects its input.

    Detail is measured in `level`s of the picture's noise, so one start suits every noise level.
    """

    architecture = "guided-skip"
    size_multiple = 8

    to_opponent: Tensor

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.encode2 = _conv(_BLOCK_VALUES + 3, width)
        self.encode4 = _conv(width, width, stride=2) + _conv(width, width)
        self.encode8 = _conv(width, width, stride=2) + _conv(width, width)
        self.up4, self.decode4 = nn.Conv2d(width, 4 * width, 1), _conv(width, width)
        self.up2, self.decode2 = nn.Conv2d(width, 4 * width, 1), _conv(width, width)
        self.head = nn.Conv2d(width, 2 * _BLOCK_VALUES, 1)
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)
            else:
                nn.init.kaiming_normal_(parameter, a=30 if name == "head.weight" else 1)
        # From a 2x2 block of colours to luma and two chromas. It is orthonormal.
        opponent = functional.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]))
        self.register_buffer("to_opponent", torch.kron(torch.eye(4), opponent).T, persistent=False)
        self.to(memory_format=torch.channels_last)

    def forward(self, picture: Tensor, level: Tensor) -> Tensor:
        coarse = functional.avg_pool2d(picture, 8)
        smooth = functional.interpolate(coarse, scale_factor=4, mode="bilinear").permute(0, 2, 3, 1)
        with torch.autocast(picture.device.type, enabled=False):
            blocks = _to_blocks(picture)
            detail = (blocks - smooth.float().repeat(1, 1, 1, 4)) @ self.to_opponent / level
        # Edges are hundreds of times larger than the noise, so large values are compressed.
        seen = torch.cat([detail / (1 + detail.abs() / 4).sqrt(), 3 * smooth - 1.5], 3)
        at2 = self.encode2(seen.permute(0, 3, 1, 2))
        at4 = self.encode4(at2)
        at4 = self.decode4(at4 + _from_blocks(self.up4(self.encode8(at4)).permute(0, 2, 3, 1)))
        at2 = self.decode2(at2 + _from_blocks(self.up2(at4).permute(0, 2, 3, 1)))
        add, gate = self.head(at2).permute(0, 2, 3, 1).float().chunk(2, 3)
        with torch.autocast(picture.device.type, enabled=False):
            change = torch.addcmul(add, gate, detail, value=_GATE_GAIN) @ self.to_opponent.T
            return _from_blocks(torch.addcmul(blocks, change, level))


def _to_blocks(pictures: Tensor) -> Tensor:
    return to_blocks(pictures.permute(0, 2, 3, 1), 2)


def _from_blocks(blocks: Tensor) -> Tensor:
    """Torch's own pixel shuffle leaves channels first, which slows whatever follows."""
    return from_blocks(blocks, 2).permute(0, 3, 1, 2)


def _normalised_conv(inputs: int, outputs: int, side: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, side, stride, side // 2, padding_mode="reflect"),
        nn.BatchNorm2d(outputs, track_running_stats=False),
        nn.LeakyReLU(0.2, inplace=True),
    )


class _Scale(nn.Module):
    def __init__(self, inputs: int, width: int, scales: int, skipped: int = 4) -> None:
        super().__init__()
        self.skip = _normalised_conv(inputs, skipped, 1)
        self.down = _normalised_conv(inputs, width, 3, 2) + _normalised_conv(width, width, 3)
        self.deeper = _Scale(width, width, scales - 1) if scales > 1 else nn.Identity()
        self.up = nn.Sequential(
            nn.BatchNorm2d(skipped + width, track_running_stats=False),
            *_normalised_conv(skipped + width, width, 3),
            *_normalised_conv(width, width, 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        deeper = self.deeper(self.down(features))
        deeper = functional.interpolate(deeper, scale_factor=2, mode="bilinear")
        joined: Tensor = self.up(torch.cat([self.skip(features), deeper], 1))
        return joined


class PaperSkipNet(nn.Module):
    """The network of Ulyanov et al. (2018), which generates a picture from fixed noise."""

    architecture = "paper-skip"
    size_multiple = 64  # reflection needs two pixels at the coarsest scale

    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.scales = _Scale(NOISE_CHANNELS, width, scales=5)
        self.head = nn.Conv2d(width, 3, 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, noise: Tensor) -> Tensor:
        features = self.scales(noise)
        with torch.autocast(noise.device.type, enabled=False):
            return torch.sigmoid(self.head(features.float()))


SkipNet = GuidedSkipNet | PaperSkipNet
