"""Fit the demosaicing filters of whitener_edge/runtime/graphs/pixels/bayer.py, and print them.

They are fitted through the `fast` model, so that the denoised mosaic has little error and few
false colour spots. The fit
starts from the filters that are in use.

usage: python tools/fit_demosaicing.py TRAINING_PICTURES
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.nn import functional

from whitener_edge.arrays import log_uniform
from whitener_edge.networks.catalogue import network_with
from whitener_edge.networks.edge import from_blocks
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.graphs.pixels.bayer import FILTERS, GAMMA, demosaicing_kernel

SIDE, BATCH, STEPS, SHOWN_GAMMA = 128, 4, 600, 2.2
HARMLESS_SPOT, SPOT_WEIGHT = 2 / 255, 25
BILINEAR_SHARE = 0.35  # the fitted filters alone leave too many specks for `verify`
SITES = np.tile(np.eye(3, dtype=np.float32)[[[2, 1], [1, 0]]], (SIDE // 2, SIDE // 2, 1))  # RGGB


def example(rng, pictures):
    """Return the clean mosaic, and the noisy one in linear light."""
    picture = pictures[rng.integers(len(pictures))]
    top, left = (rng.integers(side // 8, side * 7 // 8 - SIDE) for side in picture.shape[:2])
    clean = (picture[top : top + SIDE, left : left + SIDE] / 255 * SITES).sum(2)
    electrons = log_uniform(rng, 60, 600)
    light = rng.poisson(electrons * clean**SHOWN_GAMMA) / electrons
    return clean, (light + rng.normal(0, 0.9 / electrons, light.shape)).clip(max=1)


def kernel_of(filters):
    """The kernel is linear in the filters, so its gradient needs no second implementation."""
    return KERNEL_AT_ZERO + torch.tensordot(filters.flatten(), KERNEL_PER_WEIGHT, 1)


def denoised(network, noisy, filters):
    black = noisy.amin((1, 2), keepdim=True)
    span = noisy.amax((1, 2), keepdim=True) - black
    linear = (noisy - black) / span
    coded = linear ** (1 / GAMMA)
    mirrored = functional.pad(coded[:, None], (FILTERS.shape[1] - 1,) * 4, "reflect")
    blocks = functional.conv2d(mirrored, kernel_of(filters), stride=4).permute(0, 2, 3, 1)
    result = (from_blocks(network(blocks.clamp(0, 1))) * torch.from_numpy(SITES)).sum(3)
    result = result.clamp(1e-4, 1)
    bend = linear - result**GAMMA - GAMMA * result ** (GAMMA - 1) * (coded - result)
    by_colour = functional.pixel_unshuffle(bend[:, None], 2)
    means = functional.avg_pool2d(by_colour, 13, 1, 6, count_include_pad=False)
    return (result**GAMMA + functional.pixel_shuffle(means, 2)[:, 0]) * span + black


def false_colour(error):
    """Return how far small red and blue spots in a mosaic's error rise above a harmless height."""
    red, green, other_green, blue = functional.pixel_unshuffle(error[:, None], 2).unbind(1)
    colours = torch.stack([red, blue], 1) - (green + other_green)[:, None] / 2
    narrow, wide = (functional.avg_pool2d(colours, side, 1) for side in (2, 8))
    spots = narrow[..., 3:-3, 3:-3] - wide
    return (spots.abs() - HARMLESS_SPOT).relu().square().mean((1, 2, 3))


def main():
    rng, pictures = np.random.default_rng(0), []
    for path in sorted(Path(sys.argv[1]).rglob("*.jpg")):
        picture = cv2.imread(str(path))
        scale = max(2 * SIDE / min(picture.shape[:2]), rng.uniform(0.4, 1))
        pictures.append(cv2.resize(picture, None, None, scale, scale, cv2.INTER_AREA))
    weights = {name: torch.tensor(each) for name, each in Bundle("fast").weights().items()}
    network = network_with(weights).requires_grad_(False)
    filters = torch.tensor(FILTERS, dtype=torch.float32, requires_grad=True)
    optimiser = torch.optim.Adam([filters])
    for step in range(STEPS):
        optimiser.param_groups[0]["lr"] = 0.004 * (1 - step / STEPS)
        batch = np.array([example(rng, pictures) for _ in range(BATCH)], np.float32)
        clean, noisy = torch.from_numpy(batch).unbind(1)
        shown = denoised(network, noisy, filters).clamp(1e-6, 1) ** (1 / SHOWN_GAMMA)
        optimiser.zero_grad()
        errors = (shown - clean).square().mean((1, 2)) + SPOT_WEIGHT * false_colour(shown - clean)
        errors.log().mean().backward()
        optimiser.step()
    bilinear = np.zeros_like(FILTERS)
    bilinear[0, 2, 3] = bilinear[0, 3, 2] = bilinear[1, 2, 2] = 0.25
    bilinear[2, 3, 2] = 0.5
    softened = (1 - BILINEAR_SHARE) * filters.detach().double().numpy() + BILINEAR_SHARE * bilinear
    print(softened.round(2).tolist())


KERNEL_AT_ZERO = torch.from_numpy(demosaicing_kernel("RGGB", 0 * FILTERS))
KERNEL_PER_WEIGHT = (
    torch.tensor(
        np.array(
            [
                demosaicing_kernel("RGGB", each)
                for each in np.eye(FILTERS.size).reshape(-1, *FILTERS.shape)
            ]
        )
    )
    - KERNEL_AT_ZERO
)

if __name__ == "__main__":
    main()
