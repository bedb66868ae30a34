"""MobileNet-IQA: MobileNetV3-small (Howard et al., 2019) with ten score bins for its classes."""

import copy
from collections.abc import Iterator, Mapping
from typing import Final

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from whitener_edge.networks.sharpness import SharpnessBranch, in_fp32

BINS = 10
# By stage, for each block: kernel side, inner channels, output channels, squeezed channels, stride.
_STAGES = (
    ((3, 16, 16, 8, 2),),
    ((3, 72, 24, 0, 2), (3, 88, 24, 0, 1)),
    ((5, 96, 40, 24, 2), (5, 240, 40, 64, 1), (5, 240, 40, 64, 1)),
    ((5, 120, 48, 32, 1), (5, 144, 48, 40, 1)),
    ((5, 288, 96, 72, 2), (5, 576, 96, 144, 1), (5, 576, 96, 144, 1)),
)
_STEM, _FEATURES = 16, 576
_GRAIN = 6 / 255
_EXTRA_BIN_BIAS = 4


class _Unit(nn.Module):
    """A convolution and its batch norm, which is folded into it once training is over."""

    def __init__(self, inputs: int, outputs: int, side: int = 1, stride: int = 1, groups: int = 1):
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, side, stride, side // 2, groups=groups, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        normalised: Tensor = self.norm(self.conv(features))
        return normalised


class _Block(nn.Module):
    def __init__(
        self, inputs: int, side: int, inner: int, outputs: int, squeezed: int, stride: int
    ) -> None:
        super().__init__()
        self.expand = _Unit(inputs, inner) if inner != inputs else None
        self.filter = _Unit(inner, inner, side, stride, groups=inner)
        self.squeeze = nn.Conv2d(inner, squeezed, 1) if squeezed else None
        self.excite = nn.Conv2d(squeezed, inner, 1) if squeezed else None
        self.project = _Unit(inner, outputs)
        self._activation = functional.hardswish if side == 5 else functional.relu
        self._is_residual = stride == 1 and inputs == outputs

    def forward(self, features: Tensor) -> Tensor:
        inner = self._activation(self.expand(features)) if self.expand else features
        inner = self._activation(self.filter(inner))
        if self.squeeze and self.excite:
            summary = self.squeeze(inner.mean((2, 3), keepdim=True)).relu()
            inner = inner * functional.hardsigmoid(self.excite(summary))
        result: Tensor = self.project(inner)
        return features + result if self._is_residual else result


def _local_mean(crops: Tensor) -> Tensor:
    """Average over 5x5 pixels. With three channels, sums of slices are far faster than pooling."""
    for axis in (1, 2):
        length = crops.shape[axis]
        first, last = crops.narrow(axis, 0, 1), crops.narrow(axis, length - 1, 1)
        wide = torch.cat([first, first, crops, last, last], axis)
        pairs = wide.narrow(axis, 0, length + 2) + wide.narrow(axis, 1, length + 2)
        crops = (
            pairs.narrow(axis, 0, length)
            + pairs.narrow(axis, 2, length)
            + wide.narrow(axis, 4, length)
        )
    return crops / 25


class MobileNetIqa(nn.Module):
    """Maps BGR crops (N, H, W, 3), with white at 1.0, to the probability of each score bin.

    An extra, last bin is the probability that the crop says nothing about its frame, as a black
    border does. The paper's network and `dip-stop` have no such bin, and no `sharpness`.

    `emphasis` amplifies the grain, which ImageNet teaches a network to ignore and INT8 would lose.
    """

    architecture = "mobilenet-iqa"
    kind: Final = "scorer"
    grey = False
    block = 1
    size_multiple = reach = 128  # the side of the crops that it scores

    emphasis: Tensor
    mean: Tensor
    gain: Tensor

    def __init__(self, emphasis: float = 1, outputs: int = BINS) -> None:
        super().__init__()
        self.stem = _Unit(3, _STEM, 3, 2)
        blocks = [block for stage in _STAGES for block in stage]
        inputs = [_STEM, *(block[2] for block in blocks)]
        self.blocks = nn.Sequential(*(_Block(inputs[n], *block) for n, block in enumerate(blocks)))
        self.last = _Unit(inputs[-1], _FEATURES)
        self.head = nn.Linear(_FEATURES, outputs)
        self.sharpness: SharpnessBranch | None = None
        self.register_buffer("emphasis", torch.tensor([float(emphasis)]))
        self.register_buffer("mean", torch.tensor([0.406, 0.456, 0.485])[:, None, None])
        self.register_buffer("gain", 1 / torch.tensor([0.225, 0.224, 0.229])[:, None, None])

    def forward(self, crops: Tensor) -> Tensor:
        pictures = crops.permute(0, 3, 1, 2)
        grain = pictures - _local_mean(crops).permute(0, 3, 1, 2)
        seen = (pictures - self.mean) * self.gain + self.emphasis * torch.tanh(grain / _GRAIN)
        features = self.last(self.blocks(functional.hardswish(self.stem(seen))))
        pooled = functional.hardswish(features).mean((2, 3))
        with torch.autocast(crops.device.type, enabled=False):
            logits = in_fp32(self.head, pooled)
            if self.sharpness:
                logits = logits + self.sharpness(crops, pooled.float())
            return logits.softmax(1)

    @torch.no_grad()
    def extend_for_frames(self) -> None:
        """Add the extra bin and the sharpness branch, if they are missing.

        All crops begin with about the same weight.
        """
        if self.head.out_features == BINS:
            head = nn.Linear(_FEATURES, BINS + 1)
            for wider, old in zip(head.parameters(), self.head.parameters(), strict=True):
                wider.copy_(torch.cat([old, old.mean(0, keepdim=True)]))
            head.bias[BINS] += _EXTRA_BIN_BIAS
            self.head = head
        self.sharpness = self.sharpness or SharpnessBranch(self.reach, _FEATURES, BINS + 1)

    def folded(self) -> "MobileNetIqa":
        """A copy with no batch norms."""
        plain = copy.deepcopy(self).eval()
        for unit in plain.modules():
            if isinstance(unit, _Unit) and isinstance(unit.norm, nn.BatchNorm2d):
                unit.conv, unit.norm = fuse_conv_bn_eval(unit.conv, unit.norm), nn.Identity()
        return plain

    def load_imagenet(self, published: Mapping[str, Tensor]) -> None:
        """Raises `KeyError` unless these are the weights of timm's `mobilenetv3_small_100`."""
        for theirs, layer in self.published_layers():
            layer.load_state_dict({key: published[f"{theirs}.{key}"] for key in layer.state_dict()})
        self.stem.conv.weight.data = self.stem.conv.weight.data.flip(1)  # from RGB

    def published_layers(self) -> Iterator[tuple[str, nn.Module]]:
        yield from (("conv_stem", self.stem.conv), ("bn1", self.stem.norm))
        places = ((n, place) for n, stage in enumerate(_STAGES) for place in range(len(stage)))
        for (stage, place), block in zip(places, self.blocks, strict=True):
            assert isinstance(block, _Block)
            prefix = f"blocks.{stage}.{place}"
            units = {"conv_dw": block.filter, "conv_pw": block.project}
            if block.expand:
                units = {"conv_pw": block.expand, "conv_dw": block.filter}
                units["conv_pwl"] = block.project
            for number, (name, unit) in enumerate(units.items(), 1):
                yield from ((f"{prefix}.{name}", unit.conv), (f"{prefix}.bn{number}", unit.norm))
            if block.squeeze and block.excite:
                yield f"{prefix}.se.conv_reduce", block.squeeze
                yield f"{prefix}.se.conv_expand", block.excite
        yield from (("blocks.5.0.conv", self.last.conv), ("blocks.5.0.bn1", self.last.norm))


def scorer_with(weights: Mapping[str, Tensor]) -> MobileNetIqa | None:
    if "emphasis" not in weights:
        return None
    network = MobileNetIqa(outputs=len(weights["head.bias"]))
    if "sharpness.mix.weight" in weights:
        network.extend_for_frames()
    if "stem.norm.bias" not in weights:
        network = network.folded()
    network.load_state_dict(weights)
    return network.folded()
