"""The terms of WhiteNNer's loss. Pictures are (N, H, W, C).

Lags and block sizes come as tensors, so that a GPU can replay a step with other ones.
"""

import torch
from torch import Tensor
from torch.nn import functional

from whitener_edge.noise.probing import STRENGTH

BLOCK_SIDES = (2, 4, 8, 16)
_TINY = 1e-10


def reconstruction(noisy: Tensor, signal: Tensor, noise: Tensor) -> Tensor:
    return (noisy - signal - noise).square().mean()


def autocorrelation(noise: Tensor, lag: Tensor, expected: Tensor | float = 0) -> Tensor:
    """Return the squared error of the noise's correlation at a lag (down, across).

    The mean is not subtracted, since no other published term keeps it out of the noise.
    """
    shifted = noise
    for axis in (1, 2):
        last = noise.shape[axis] - 1
        places = torch.arange(last + 1, device=noise.device) + lag[axis - 1]
        shifted = shifted.index_select(axis, last - (last - places.abs()).abs())  # mirrored
    power = noise.square().mean((1, 2, 3))
    excess = (noise * shifted).mean((1, 2, 3)) - expected * power
    return (excess.sum() / (power.sum() + _TINY)).square()


def stationarity(noise: Tensor, choice: Tensor) -> Tensor:
    """Cross-entropy from equal shares to the softmax of the blocks' deviations, less its floor.

    The blocks' side is `BLOCK_SIDES[choice]`.
    """
    moments = torch.cat([noise, noise.square()], 3).permute(0, 3, 1, 2)
    losses = []
    for _ in BLOCK_SIDES:
        moments = functional.avg_pool2d(moments, 2)
        mean, square = moments.chunk(2, 1)
        deviations = ((square - mean.square()).mean(1).relu() + _TINY).sqrt().flatten(1)
        centred = deviations - deviations.mean(1, keepdim=True)
        losses.append(centred.exp().mean(1).log().mean())
    return torch.stack(losses).index_select(0, choice.reshape(1))[0]


def piecewise_constant(signal: Tensor, segmented: Tensor) -> Tensor:
    error = signal - segmented
    return error.diff(dim=1).square().mean() + error.diff(dim=2).square().mean()


def total_variation(signal: Tensor) -> Tensor:
    return signal.diff(dim=1).abs().mean() + signal.diff(dim=2).abs().mean()


def independence(raised: Tensor, lowered: Tensor, target: Tensor, probe: Tensor) -> Tensor:
    """The signal's squared error, plus the noise's variance. See `noise.probing`.

    `raised` and `lowered` are the signals of the picture with the probe added and taken away.
    """
    distance = ((raised - target).square() + (lowered - target).square()) / 2
    response = (raised - lowered) / (2 * STRENGTH)
    # For a filter that only attenuates, `followed` is above `energy`. Taking the maximum stops the
    # network from recognising the probe, answering it with the opposite sign, and leaving the real
    # noise in.
    followed, energy = (probe * response).mean((1, 2, 3)), response.square().mean((1, 2, 3))
    return distance.mean() + 2 * followed.maximum(energy).mean()
