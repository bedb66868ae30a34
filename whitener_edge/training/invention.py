"""The side of the loss that counts what a network invents: contrast and colour that are not there.

Squared error counts a false spot as it counts any small error. Pictures are in blocks, as in
`losses`. Margins are in levels of 255.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import softshrink

from whitener_edge.networks.edge import from_blocks
from whitener_edge.synthesis.example import Example

_LEVEL = 1 / 255
# Local contrast is a narrow Gaussian blur less a wide one. Each row has the sigma of the narrow
# blur and of a further one, at half the resolution of the row before. The first row fits small
# spots, as `calibration.spots` does, and the second enlarged ones.
_SCALES = ((1.1, 2.4), (1.3, 2.9))
# From blue, green and red: red minus green, blue minus green, and luma.
_OPPONENTS = ((0, -1, 1), (1, -1, 0), (0.114, 0.587, 0.299))
# Contrast that the clean picture lacks: a margin, and the weight of the squared excess. Only what
# would look like a finding counts, since a weight on every small excess would blur the picture.
_FALSE_CONTRAST = ((4.0, 60.0), (5.5, 1200.0))
# Above this noise the margins grow, since a network could keep to them only by blurring.
_HEAVY_NOISE, _MARGIN_GROWTH = 17 * _LEVEL, 0.75
_STRONG_CONTRAST, _OVERSHOOT = 11 * _LEVEL, 0.3
# Within strong texture a small error is no finding, and a penalty would erase the texture.
_TEXTURE_SIGMA, _PLAIN_TEXTURE, _TEXTURE_SHARE = 3.0, 9 * _LEVEL, 0.6
_LARGE_SPOT_SHARE = 0.25
_STRENGTHENED_RATIO, _STRENGTHENED_MARGIN, _STRENGTHENED_WEIGHT = 1.1, 0.5, 170.0
_TINT_WEIGHT = 50.0


def invention(result: Tensor, noisy: Tensor, clean: Tensor, strictness: Tensor) -> Tensor:
    """A penalty for each crop, in the units of its mean squared error.

    `strictness` is from `strictness_for`, and weighs each crop's small false spots.
    """
    with torch.autocast(result.device.type, enabled=False):
        planes = [_opponent_planes(each) for each in (result, noisy, clean)]
        fine, coarse = zip(*map(_contrasts, planes), strict=True)
        noise = (noisy - clean).square().mean((1, 2, 3), keepdim=True).sqrt()
        level = _LEVEL * (noise / _HEAVY_NOISE).clamp(min=1) ** _MARGIN_GROWTH
        small, large = (_false_contrast(ours, true, level) for ours, _, true in (fine, coarse))
        false = strictness * small + _LARGE_SPOT_SHARE * large
        return (
            false
            + strictness.clamp(max=1) * _strengthened(*(each[:, :2] for each in fine))
            + _tint(*planes)
        )


def strictness_for(example: Example) -> float:
    """Return the weight of small false spots for this example.

    An enlarged picture has no small details, so a small spot in it is always false. Fluorescence
    consists of small details, and the full weight would blur them.
    """
    return 0.1 if example.is_fluorescence else min(example.zoom**2, 3)


def _tint(ours: Tensor, given: Tensor, true: Tensor) -> Tensor:
    """Where the input is grey and so is the truth, as in white text, any colour is invented."""
    colour = (given[:, :2].abs() + true[:, :2].abs()).sum(1, keepdim=True)
    return _TINT_WEIGHT * _mean_square(ours[:, :2] * (colour < 1e-5))


def _false_contrast(ours: Tensor, true: Tensor, level: Tensor) -> Tensor:
    """Contrast that is stronger than the clean picture's, or has the other sign."""
    # Strong real contrast may overshoot, or the network would fade text and findings to be safe.
    excess = _excess(ours, true + _OVERSHOOT * softshrink(true, _STRONG_CONTRAST))
    texture = _blurred(true.abs(), _TEXTURE_SIGMA, step=1)
    excess = excess - _TEXTURE_SHARE * (texture - _PLAIN_TEXTURE).relu()
    terms = [
        weight * _mean_square((excess - margin * level).relu())
        for margin, weight in _FALSE_CONTRAST
    ]
    return torch.stack(terms).sum(0)


def _strengthened(ours: Tensor, given: Tensor, true: Tensor) -> Tensor:
    """Colour contrast that is stronger than the input's, even if the clean picture has it.

    A codec takes the colour out of small spots. A network that learns to put it back must guess,
    and so reddens brown specks. Only strong noise, which hides contrast by chance, excuses it.
    """
    noise = (given - true).square().mean((2, 3), keepdim=True).sqrt()
    margin = (2.5 * (noise - 1.3 * _LEVEL)).clamp(min=_STRENGTHENED_MARGIN * _LEVEL)
    excess = (_excess(ours, _STRENGTHENED_RATIO * given) - margin).relu()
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
    """Return the local contrast at each of `_SCALES`."""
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
