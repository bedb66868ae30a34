"""A supervised loss that also counts harm that PSNR hides: casts, block patterns, and findings
that fade or are invented.

Pictures are in blocks, (crop, row, column, values), with each pixel's three colours together.
"""

import math

import torch
from torch import Tensor

from whitener_edge.frames.blocks import BLOCK, COLOURS
from whitener_edge.synthesis.findings import MOST_FINDINGS
from whitener_edge.training.invention import invention

_LEVEL = 1 / 255
# Errors below about 44 dB earn little, or the crops with no noise would drown out the rest.
# Those crops count down to 50 dB, so that a clean picture keeps its fine texture.
_ERROR_FLOOR, _CLEAN_ERROR_FLOOR = 4e-5, 1e-5
_PATTERN_WEIGHT, _LOCAL_CAST_WEIGHT = 8.0, 1.5
_CAST_BLOCKS = 8  # the side of the squares whose mean colour must be right
_SEAM_WEIGHT = 0.2
_SHARE_CHECKED_FOR_SEAMS = 3 / 8  # all crops would slow a step by a tenth
_FINDING_PIXEL_WEIGHT = 1.5
# The large network tells spots from noise better, so it can keep more and invent no more.
FADING_WEIGHT, LARGE_FADING_WEIGHT = 0.22, 0.26
_FADING_ALLOWED = 0.1
# The small temporal network tells spots from noise less well, so it needs more to keep as much.
MERGED_FADING_WEIGHT, LARGE_MERGED_FADING_WEIGHT = 2.0, 1.2
_HARM_WEIGHT = 0.5
_SPOT_AREA = 25
# A finding's height, in standard deviations of the noise. A network that must keep a hidden finding
# also invents false ones.
_HIDDEN, _VISIBLE, _OBVIOUS = 4.7, 5.8, 9.0


def clinical_loss(
    result: Tensor,
    noisy: Tensor,
    clean: Tensor,
    places: Tensor,
    painted: Tensor,
    findings: Tensor,
    heights: Tensor,
    strictness: Tensor,
    *,
    fading_weight: float = FADING_WEIGHT,
) -> Tensor:
    """`places`, `painted` and `findings` list pixels of each crop, with `Example`'s values there.

    The lists have one length, filled up with finding 0, so that a GPU can replay the step.
    `heights` are those of `findings.heights_above_noise`, and `strictness` is for `invention`.
    """
    error = result - clean
    error_there = _at_findings(error, places, findings)

    extra = error_there.square().sum((1, 2)) * (_FINDING_PIXEL_WEIGHT / error[0].numel())
    squared = error.square().mean((1, 2, 3)) + extra
    # An error that is the same in every block is a colour cast, or a pattern at the network's
    # stride.
    pattern = error.mean((1, 2)).square().mean(1)
    harm = _PATTERN_WEIGHT * pattern + _LOCAL_CAST_WEIGHT * _local_cast(error)
    harm = harm + invention(result, noisy, clean, strictness)
    floor = ((noisy - clean).square().mean((1, 2, 3)) / 2).clamp(_CLEAN_ERROR_FLOOR, _ERROR_FLOOR)
    # The logarithm makes a dB count the same at any noise level.
    fidelity = torch.log(squared + harm + floor)

    visible = _ramp(heights, _HIDDEN, _VISIBLE)
    allowed = _FADING_ALLOWED * (1 - _ramp(heights[:, 1:], _VISIBLE, _OBVIOUS))
    fading = _fading(error_there, painted, findings, visible, allowed)
    blockiness = seams(result[: math.ceil(_SHARE_CHECKED_FOR_SEAMS * len(result))])
    return fidelity.mean() + fading_weight * fading.mean() + _SEAM_WEIGHT * blockiness.mean()


def merging_loss(
    single: Tensor,
    merged: Tensor,
    clean: Tensor,
    places: Tensor,
    painted: Tensor,
    findings: Tensor,
    heights: Tensor,
    *,
    fading_weight: float,
) -> Tensor:
    """Reward a `merged` result that is better than the `single` frame's, and penalise one that is
    worse, even by a little, or that has less of a finding.
    """
    taken = _at_findings(merged - single, places, findings)
    # Leaving a single frame's spot as it is invents nothing, so fainter spots count here.
    visible = _ramp(heights, _HIDDEN / 2, _VISIBLE / 2)
    fading = _fading(taken, painted, findings, visible, allowed=0)
    after, before = (
        (each - clean).square().mean((1, 2, 3)) + _LEVEL**2 / 12 for each in (merged, single)
    )
    loss = (after / before).log()
    return (loss + _HARM_WEIGHT * loss.relu() + fading_weight * fading).mean()


def seams(result: Tensor) -> Tensor:
    """For each crop, return how much larger the steps between blocks are than those within them."""

    def mean_step(one: Tensor, other: Tensor) -> Tensor:
        # Large steps are real edges, which fall anywhere.
        return (one - other).abs().clamp(max=3 * _LEVEL).mean((1, 2, 3, 4))

    pixels = result.unflatten(3, (BLOCK, BLOCK, COLOURS))
    rows, columns = pixels.unbind(3), pixels.unbind(4)
    between = mean_step(rows[0][:, 1:], rows[-1][:, :-1])
    between = between + mean_step(columns[0][:, :, 1:], columns[-1][:, :, :-1])
    # With a gradient here, the network would roughen the inside of each block.
    with torch.no_grad():
        within = mean_step(rows[0], rows[1]) + mean_step(columns[2], columns[3])
    return torch.relu(between - within) / (within + _LEVEL / 2)


def _local_cast(error: Tensor) -> Tensor:
    """Penalise local shifts of colour, which can cancel in the mean of the whole crop."""
    colours = error.unflatten(3, (-1, COLOURS)).mean(3).permute(0, 3, 1, 2)
    return torch.nn.functional.avg_pool2d(colours, _CAST_BLOCKS).square().mean((1, 2, 3))


def _at_findings(blocks: Tensor, places: Tensor, findings: Tensor) -> Tensor:
    pixels = blocks.reshape(len(blocks), -1, COLOURS)
    return pixels.gather(1, places[..., None].expand(-1, -1, COLOURS)) * (findings > 0)[..., None]


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    return ((values - low) / (high - low)).clamp(0, 1)


def _fading(
    error: Tensor, painted: Tensor, findings: Tensor, visible: Tensor, allowed: Tensor | float
) -> Tensor:
    """Return the share of contrast that findings lose, summed over each crop.

    With squared error alone, a network keeps only half of a faint spot, since the spot may be
    noise. `visible` holds a weight for each finding's number.
    """

    def total(values: Tensor) -> Tensor:
        sums = values.new_zeros(len(values), 1 + MOST_FINDINGS)
        return sums.scatter_add(1, findings.long(), values)[:, 1:]

    energy = total(painted.square().sum(2))
    spots_long = (total(torch.ones_like(error[..., 0])) / _SPOT_AREA).clamp(min=1)
    lost = -total((error * painted).sum(2)) / (energy + 1e-9)
    return torch.sum(visible[:, 1:] * (lost - allowed).relu() * spots_long.clamp(max=2), 1)
