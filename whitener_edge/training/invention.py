"""The side of the loss that counts what a network invents: contrast and colour that are not there.

Squared error counts a false spot as it counts any small error. Pictures are in blocks, as in
`losses`. Margins are in levels of 255.
"""

from functools import cache

import torch
from torch import Tensor

from whitener_edge.networks.edge import from_blocks

_LEVEL = 1 / 255
# Local contrast is a narrow Gaussian blur less a wide one. Each row has the sigma of the narrow
# blur and of a further one, at half the resolution of the row before. The first row fits small
# spots, as `calibration.spots` does, and the second enlarged ones.
_SCALES = ((1.1, 2.4), (1.3, 2.9))
# From blue, green and red: red minus green, blue minus green, and luma.
_OPPONENTS = ((0, -1, 1), (1, -1, 0), (0.114, 0.587, 0.299))
# Contrast that the clean picture lacks: a margin, and the weight of the squared excess. Most of
# the weight is on what would look like a finding, since each small excess that counts costs PSNR.
_FALSE_CONTRAST = ((1.5, 2.0), (3.5, 80.0), (5.0, 600.0))
# Above this noise the margins grow, since a network could keep to them only by blurring.
_HEAVY_NOISE = 17 * _LEVEL
_OVERSHOOT = 1.1
_STRENGTHENED_MARGIN, _STRENGTHENED_WEIGHT = 0.5, 100.0
_TINT_WEIGHT = 30.0


def invention(result: Tensor, noisy: Tensor, clean: Tensor) -> Tensor:
    """A penalty for each crop, in the units of its mean squared error."""
    with torch.autocast(result.device.type, enabled=False):
        planes = [_opponent_planes(each) for each in (result, noisy, clean)]
        fine, coarse = zip(*map(_contrasts, planes), strict=True)
        noise = (noisy - clean).square().mean((1, 2, 3), keepdim=True).sqrt()
        level = _LEVEL * (noise / _HEAVY_NOISE).clamp(min=1).sqrt()
        false = sum(_false_contrast(ours, true, level) for ours, _, true in (fine, coarse))
        return _strengthened(*fine) + false + _tint(*planes)


def _tint(ours: Tensor, given: Tensor, true: Tensor) -> Tensor:
    """In a row where the input is grey and so is the truth, any colour is invented."""
    colour: Tensor = (given[:, :2].norm(dim=3) + true[:, :2].norm(dim=3)).sum(1, keepdim=True)
    return _TINT_WEIGHT * (ours[:, :2].square().mean(3) * (colour < 1e-4)).mean((1, 2))


def _false_contrast(ours: Tensor, true: Tensor, level: Tensor) -> Tensor:
    """Contrast that is stronger than the clean picture's, or has the other sign."""
    # Colour may overshoot a real spot a little, or the network would fade it to be safe.
    excess = _excess(ours, torch.cat([_OVERSHOOT * true[:, :2], true[:, 2:]], 1))
    terms = [
        weight * _mean_square((excess - margin * level).relu())
        for margin, weight in _FALSE_CONTRAST
    ]
    return torch.stack(terms).sum(0)


def _strengthened(ours: Tensor, given: Tensor, true: Tensor) -> Tensor:
    """Contrast that is stronger than the input's, even if the clean picture has it.

    A codec takes the colour out of small spots. A network that learns to put it back must guess,
    and so reddens brown specks. Only strong noise, which hides contrast by chance, excuses it.
    """
    noise = (given - true).square().mean((2, 3), keepdim=True).sqrt()
    margin = (2.5 * (noise - 1.3 * _LEVEL)).clamp(min=_STRENGTHENED_MARGIN * _LEVEL)
    excess = (_excess(ours, _OVERSHOOT * given) - margin).relu()
    return _STRENGTHENED_WEIGHT * _mean_square(excess)


def _excess(contrast: Tensor, reference: Tensor) -> Tensor:
    """How far `contrast` lies outside the range from 0 to `reference`. Inside, it is negative."""
    middle = reference / 2
    return (contrast - middle).abs() - middle.abs()


def _mean_square(planes: Tensor) -> Tensor:
    return planes.square().mean((1, 2, 3))


def _opponent_planes(blocks: Tensor) -> Tensor:
    """Return (crop, plane, row, column)."""
    pixels = from_blocks(blocks)
    planes = _opponents(blocks.device) @ pixels.flatten(1, 2).transpose(1, 2)
    return torch.unflatten(planes, 2, pixels.shape[1:3])


def _contrasts(planes: Tensor) -> list[Tensor]:
    """One for each of `_SCALES`."""
    contrasts = []
    for narrow, further in _SCALES:
        planes = _blurred(planes, narrow, step=2)
        contrasts.append(planes - _blurred(planes, further, step=1))
    return contrasts


def _blurred(planes: Tensor, sigma: float, step: int) -> Tensor:
    blur = _blur(planes.shape[-1], sigma, step, planes.device)
    return blur @ (planes @ blur.T)


@cache
def _opponents(device: torch.device) -> Tensor:
    return torch.tensor(_OPPONENTS, device=device)


@cache
def _blur(side: int, sigma: float, step: int, device: torch.device) -> Tensor:
    """A Gaussian blur along one axis, as a matrix, with a row for every `step` pixels."""
    distance = torch.arange(0, side, step)[:, None] + (step - 1) / 2 - torch.arange(side)
    weights = torch.softmax(-((distance / sigma) ** 2) / 2, 1)
    return weights.masked_fill(weights < 1e-6, 0).to(device)  # tiny floats are slow on a CPU
