"""Graph operations that list the candidate corrections of each block, and add up the chosen ones.

The candidates are coarse cosine coefficients. Broad brightness and colour are subtracted from
them, so that those never lag behind the frame.
"""

from dataclasses import dataclass

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.frames.blocks import BLOCK_VALUES, COLOURS, cosine_columns, grey_to_colour
from whitener_edge.runtime.graphs.arithmetic import Arithmetic
from whitener_edge.runtime.graphs.resampling import PlaneSize, filter_matrix, filtered, row_means
from whitener_edge.runtime.graphs.temporal.alignment import Aligned, slope_columns
from whitener_edge.runtime.graphs.temporal.designs import HISTORY, Coefficients, MergeDesign
from whitener_edge.runtime.graphs.temporal.motion import refinement
from whitener_edge.runtime.graphs.tensor import GraphTensor, concat

SQUARE = 4  # broad values are found for squares of this many blocks a side
# Upper limits for the three weights. The weight of the previous result is below 1, so old frames
# always fade out.
MOST_OF_PREVIOUS, _MOST_OF_REMOVED, _MOST_OF_OWN = 0.85, 0.5, 0.12
_COSINES = cosine_columns() / np.linalg.norm(cosine_columns(), axis=0)
# For the block means of the first two candidates. Only up to 8 levels count as a change of light.
# Without this limit, the network could not see a cut.
_LARGEST_MEANS = np.repeat(np.array([55 / 255, 1], np.float32), COLOURS)[:, None, None]
_OWN_MEANS_SCALE = 1 / 14  # makes a block's own means fit in uint8
_HISTORY_SCALE = 0.25
_BROAD = (1 / 5,) * 5  # a box filter over squares
_LONGEST_REST = 1.5  # pixels: half a pixel from rounding the flow, and one from refining it


@dataclass(frozen=True)
class Candidates:
    design: MergeDesign
    blocks: Arithmetic
    count: int
    size: PlaneSize
    channels: int

    def of(
        self, denoised: GraphTensor, removed: GraphTensor, change: GraphTensor, previous: Aligned
    ) -> GraphTensor:
        """Return the coefficients of the three candidates, side by side."""
        design, blocks = self.design, self.blocks
        change, removed = (
            blocks.projected(part, for_channels(_columns(coefficients), self.channels))
            for part, coefficients in ((change, design.change), (removed, design.removed))
        )
        if design.shifted:
            change = blocks.total(change, self._subpixel_change(previous, change))
        own_columns = _columns(design.own) * np.where(_is_mean(design.own), _OWN_MEANS_SCALE, 1)
        own = blocks.projected(denoised, for_channels(own_columns, self.channels), signed=False)
        return self._with_broad_offsets(concat([change, removed, own], axis=3))

    def correction(self, candidates: GraphTensor, weights: GraphTensor) -> GraphTensor:
        """Return the blocks to add to the denoised frame."""
        design = self.design
        limits = np.hstack(
            [
                _columns(design.change) * MOST_OF_PREVIOUS,
                _columns(design.removed) * _MOST_OF_REMOVED,
                _columns(design.own) * _MOST_OF_OWN * ~_is_mean(design.own),
            ]
        )
        to_blocks = for_channels(limits, self.channels).T * self.channels / COLOURS
        return self.blocks.projected(self.blocks.weighted(candidates, weights), to_blocks)

    def _subpixel_change(self, previous: Aligned, change: GraphTensor) -> GraphTensor:
        """Return what the rest of the flow adds to the `change`: that rest times the slopes."""
        design, blocks, shifted = self.design, self.blocks, self.design.shifted
        # Halved, so that a steep edge fits in uint8.
        to_slopes = slope_columns(_columns(design.change[:shifted])) / 2
        slopes = blocks.projected(
            previous.blocks, for_channels(to_slopes, self.channels), signed=False
        )

        def compared(values: GraphTensor, first: int, factor: float) -> GraphTensor:
            part = values.apply("Slice", [first], [first + design.compared], [3], [1])
            return blocks.scaled(part.transpose(0, 3, 1, 2), factor)

        x, y, rest = compared(slopes, 0, 2.0), compared(slopes, shifted, 2.0), previous.rest
        left = compared(change, 0, 1.0) + x * rest.take([0], axis=1) + y * rest.take([1], axis=1)
        rest += refinement((x, y), left, (self.count, design.compared, *self.size))

        rest = blocks.from_float(rest * (0.5 / _LONGEST_REST)).transpose(0, 2, 3, 1)
        rest = blocks.projected(rest, np.repeat(np.eye(2), shifted, axis=1))
        moved = blocks.from_float(blocks.to_float(slopes) * blocks.scaled(rest, 4 * _LONGEST_REST))
        return blocks.projected(moved, np.tile(np.eye(shifted, len(design.change)), (2, 1)))

    def _with_broad_offsets(self, candidates: GraphTensor) -> GraphTensor:
        """Subtract broad brightness and colour, and fill in the history."""
        design, blocks, count = self.design, self.blocks, self.count
        squares, one_hot = (
            self.size.shrunk(SQUARE),
            np.eye(len(design.coefficients), dtype=np.float32),
        )
        of_means = one_hot[np.flatnonzero(_is_mean(design.change + design.removed))]
        in_runs = candidates.reshape(count, self.size.rows, squares.columns, -1)
        means = blocks.projected_to_float(in_runs, np.tile(of_means.T, (SQUARE, 1)) / SQUARE)
        means = row_means(means, SQUARE, squares.columns * len(of_means)).reshape(
            count, *squares, -1
        )
        planes = means.transpose(0, 3, 1, 2).maximum(-_LARGEST_MEANS).minimum(_LARGEST_MEANS)
        to_offsets = -of_means
        if HISTORY in design.removed:
            planes = concat([planes, planes.sibling("history")], axis=1)
            of_history = _HISTORY_SCALE * one_hot[design.coefficients.index(HISTORY)]
            to_offsets = np.vstack([to_offsets, of_history])
        broad = filtered(planes, *(filter_matrix(side, _BROAD) for side in squares))
        offsets = blocks.from_float(broad.transpose(0, 2, 3, 1) @ to_offsets)
        rows = concat([offsets] * SQUARE, axis=3).reshape(count, squares.rows, 1, -1)
        bands = blocks.total(candidates.reshape(count, squares.rows, SQUARE, -1), rows)
        return bands.reshape(count, *self.size, -1)


def for_channels(weights: Array, channels: int) -> Array:
    """Adapt weights to grey pictures, in which a pixel counts as three equal colours."""
    return grey_to_colour() @ weights if channels == 1 else weights


def _columns(coefficients: Coefficients) -> Array:
    zeros = np.zeros(BLOCK_VALUES)
    return np.stack([zeros if each is None else _COSINES[:, each] for each in coefficients], 1)


def _is_mean(coefficients: Coefficients) -> Array:
    return np.array([each in range(COLOURS) for each in coefficients])
