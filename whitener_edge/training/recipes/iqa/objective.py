"""The scorer's labels and loss: score bins from PSNR, and the Earth Mover's Distance."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from whitener_edge.arrays import Array
from whitener_edge.networks.iqa import BINS, MobileNetIqa
from whitener_edge.runtime.runners.scorer import BEST_PSNR, WORST_PSNR
from whitener_edge.training.loop import Draw, adam

_LOWEST_MEAN, _MEAN_SPAN, _SPREAD = 2.5, 5.0, 1.5
_ORDER_WEIGHT = 0.25
# In points. A wrong order of two similar versions counts almost as much as any other.
_SMALL_GAP = 0.1
# Depthwise convolutions take longer in bfloat16 than in FP32.
METHOD = adam()._replace(bfloat16=False)


def label_of(psnr: Array, worst: float = WORST_PSNR, best: float = BEST_PSNR) -> Array:
    """Return the paper's label: a normal distribution around the scaled PSNR, in bins."""
    mean = _LOWEST_MEAN + _MEAN_SPAN * (np.clip(psnr, worst, best) - worst) / (best - worst)
    edges = (torch.arange(1, BINS) - torch.from_numpy(mean)[..., None]) / _SPREAD
    below: Array = torch.special.ndtr(edges).numpy()
    return np.diff(below, prepend=0, append=1).astype(np.float32)


def earth_movers_distance(shares: Tensor, wanted: Tensor) -> Tensor:
    return ((shares - wanted).cumsum(-1).square().mean(-1) + 1e-8).sqrt()


class ScorerObjective:
    """`batch` gives crops (scene, version, H, W, 3) and labels. Only `learning` is trained."""

    def __init__(
        self,
        network: MobileNetIqa,
        learning: Sequence[nn.Module],
        batch: Draw,
        identity: str,
        learning_rate: float,
    ) -> None:
        self.network: nn.Module = network.requires_grad_(False)
        for part in learning:
            part.requires_grad_(True)
        network.to(memory_format=torch.channels_last)
        self.batch, self.identity, self.learning_rate = batch, identity, learning_rate

    def loss(self, *batch: Tensor) -> Tensor:
        crops, labels = batch
        shares = self.network(crops.flatten(0, 1)).view_as(labels)
        loss = earth_movers_distance(shares, labels).mean()
        if labels.shape[1] == 1:
            return loss
        # DIP's stop needs only the order within one scene, so the differences within a scene get
        # their own term.
        errors = (labels - shares).cumsum(-1).sum(-1)
        gaps: Tensor = errors - errors.roll(1, 1)
        return loss + _ORDER_WEIGHT * _SMALL_GAP * (gaps.abs() / _SMALL_GAP).log1p().mean()
