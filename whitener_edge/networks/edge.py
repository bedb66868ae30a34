"""The edge denoiser: learned shrinkage of each 4x4 block's cosine coefficients.

A small U-Net looks at the picture at a quarter of its resolution and less. For each of a block's
48 coefficients it says how much to keep and what to add. Only that U-Net is ever quantised: the
pixels themselves pass through an exactly invertible transform in float.
"""

from typing import Final

import torch
from torch import Tensor, nn
from torch.nn import functional

from whitener_edge.frames.blocks import BLOCK, BLOCK_VALUES, cosine_columns


def block_transform() -> Tensor:
    return torch.from_numpy(cosine_columns())


def to_blocks(pictures: Tensor, side: int = BLOCK) -> Tensor:
    """(N, H, W, C) to (N, H/4, W/4, 16 C): each block's rows, then columns, then channels."""
    count, height, width, channels = pictures.shape
    rows = pictures.reshape(count, height // side, side, width // side, side * channels)
    return rows.transpose(2, 3).flatten(3)


def from_blocks(blocks: Tensor, side: int = BLOCK) -> Tensor:
    count, rows, columns, _ = blocks.shape
    lines = torch.unflatten(blocks, 3, (side, -1)).transpose(2, 3)
    return lines.reshape(count, rows * side, columns * side, -1)


def _two_small_convs(inputs: int, middle: int, outputs: int) -> nn.Sequential:
    """Two 2x2 convolutions: the reach and cost of one 3x3, with a second non-linearity."""
    return nn.Sequential(
        nn.Conv2d(inputs, middle, 2, padding=1), nn.ReLU(inplace=True),
        nn.Conv2d(middle, outputs, 2), nn.ReLU(inplace=True),
    )  # fmt: skip


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, padding=1), nn.ReLU(inplace=True))


def _upsample(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, 4 * outputs, 1), nn.PixelShuffle(2))


class EdgeDenoiser(nn.Module):
    """Blocks of a noisy BGR picture in (see `to_blocks`; white is 1.0), clean blocks out.

    It costs 3.9 kMAC per pixel, or 17.6 if `large`.
    """

    architecture = "edge"
    kind: Final = "denoiser"
    grey = False
    block = BLOCK
    size_multiple = 16  # of the picture's sides, in pixels

    analysis: Tensor
    synthesis: Tensor

    def __init__(self, large: bool = False) -> None:
        super().__init__()
        self.large = large
        # No output pixel depends on an input pixel farther away than this.
        self.reach = 96 if large else 80
        middle, fine, coarse, last = (96, 96, 128, 96) if large else (48, 32, 64, 64)
        self.encode4 = _two_small_convs(BLOCK_VALUES, middle, fine)
        self.encode8 = _conv(fine, coarse, stride=2)
        if large:
            self.encode8 += _two_small_convs(coarse, coarse, coarse)
        self.encode16 = nn.Sequential(*(_conv(coarse, coarse, stride) for stride in (2, 1, 1)))
        self.up8 = _upsample(coarse, coarse)
        self.decode8 = _two_small_convs(coarse, coarse, coarse)
        self.up4 = _upsample(coarse, fine)
        self.decode4 = _two_small_convs(fine, middle, last)
        self.keep = nn.Conv2d(last, BLOCK_VALUES, 1)
        self.add = nn.Linear(last, BLOCK_VALUES)

        analysis = block_transform()
        self.register_buffer("analysis", analysis)
        self.register_buffer("synthesis", (analysis / analysis.square().sum(0)).T.contiguous())

    def forward(self, blocks: Tensor) -> Tensor:
        at4 = self.encode4(blocks.permute(0, 3, 1, 2))
        at8 = self.encode8(at4)
        at8 = self.decode8(at8 + self.up8(self.encode16(at8)))
        at4 = self.decode4(at4 + self.up4(at8))
        keep = functional.hardtanh(self.keep(at4), 0, 1).permute(0, 2, 3, 1)
        add = self.add(at4.permute(0, 2, 3, 1))
        with torch.autocast(blocks.device.type, enabled=False):
            denoised: Tensor = torch.addcmul(add, keep, blocks @ self.analysis) @ self.synthesis
        return denoised
