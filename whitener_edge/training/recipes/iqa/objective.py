"""The scorer's loss: the Earth Mover's Distance between a frame's score bins and its label."""

import torch
from torch import Tensor, nn

from whitener_edge.networks.iqa import BINS, MobileNetIqa
from whitener_edge.training.loop import Draw, adam

_ORDER_WEIGHT = 0.25
# In points. A wrong order of two similar versions counts almost as much as any other.
_SMALL_GAP = 0.1
# Only the ratios of the crops' weights matter. This keeps the weights large enough for FP16.
_WEIGHT_PENALTY, _USUAL_WEIGHT = 2e-4, 0.2
# Depthwise convolutions take longer in bfloat16 than in FP32.
METHOD = adam()._replace(bfloat16=False)


def earth_movers_distance(shares: Tensor, wanted: Tensor) -> Tensor:
    return ((shares - wanted).cumsum(-1).square().mean(-1) + 1e-8).sqrt()


class ScorerObjective:
    """`batch` gives crops (scene, version, crop, H, W, 3), and a label for each version.

    Only `learning` is trained.
    """

    def __init__(
        self,
        network: MobileNetIqa,
        learning: nn.Module,
        batch: Draw,
        identity: str,
        learning_rate: float,
    ) -> None:
        self.network: nn.Module = network.requires_grad_(False)
        learning.requires_grad_(True)
        network.to(memory_format=torch.channels_last)
        self.batch, self.identity, self.learning_rate = batch, identity, learning_rate

    def loss(self, *batch: Tensor) -> Tensor:
        crops, labels = batch
        by_crop = self.network(crops.flatten(0, 2)).unflatten(0, crops.shape[:3])[..., :BINS]
        weights = by_crop.sum(-1, keepdim=True) + 1e-8
        shares = by_crop.sum(2) / weights.sum(2)
        loss: Tensor = earth_movers_distance(shares, labels).mean()
        loss += _WEIGHT_PENALTY * (weights / _USUAL_WEIGHT).log().square().mean()
        if labels.shape[1] == 1:
            return loss
        # Versions of one scene are compared most often, so their differences get their own term.
        errors = (labels - shares).cumsum(-1).sum(-1)
        gaps: Tensor = errors - errors.roll(1, 1)
        return loss + _ORDER_WEIGHT * _SMALL_GAP * (gaps.abs() / _SMALL_GAP).log1p().mean()
