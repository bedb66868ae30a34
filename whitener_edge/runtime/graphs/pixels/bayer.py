"""From a Bayer mosaic to the model's picture and back.

A sensor's values are linear, and the models know pictures with a gamma. So the mosaic gets a gamma
and is demosaiced. The model's change is sampled at each pixel's own colour, and made linear again.
"""

from functools import reduce
from operator import add

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.frames.blocks import BLOCK, COLOURS
from whitener_edge.runtime.graphs.pixels.packing import BlockValue
from whitener_edge.runtime.graphs.pixels.stored import StoredPixels, control
from whitener_edge.runtime.graphs.resampling import filter_matrix, filtered, resized
from whitener_edge.runtime.graphs.splicing import Picture
from whitener_edge.runtime.graphs.tensor import GraphTensor

GAMMA = 2.2  # a higher one gives a little more PSNR, but tints grey findings
# The top left quarters of three symmetric 7x7 demosaicing filters, from tools/fit_demosaicing.py.
# At a red or blue pixel, they give green and the opposite colour. At a green pixel, the last gives
# the colour to its left and right. A pixel's own colour is never filtered: that would put false
# colour on the sharp highlights of clean footage.
FILTERS = np.array([
    [[0.02, 0.0, 0.0, 0.01], [0.0, -0.08, 0.05, -0.11],
     [0.0, 0.05, -0.02, 0.21], [0.01, -0.11, 0.21, 0.21]],
    [[0.07, -0.03, 0.06, 0.04], [-0.03, -0.02, -0.21, 0.03],
     [0.06, -0.21, 0.16, 0.19], [0.04, 0.03, 0.19, 0.06]],
    [[-0.03, 0.05, -0.03, -0.05], [-0.06, 0.03, 0.12, -0.23],
     [-0.05, -0.09, -0.02, 0.05], [0.06, 0.02, 0.44, 0.12]],
])  # fmt: skip
_REACH = 3  # of the demosaicing filter
_BIAS_WINDOW = (1 / 6,) * 6  # in blocks
_BIAS_STRIDE = 2
_MOST_BEND = (
    0.1  # more than noise gives, so that a repaired pixel does not brighten its surroundings
)
# A defect differs from its own colour's neighbours by this many times as much as the eight pixels
# around it do, and by at least this share of white.
_DEFECT_RATIO, _LEAST_DEFECT = 5.0, 0.05


class BayerPixels(StoredPixels):
    def _seen(self, frame: GraphTensor) -> Picture:
        (plane,) = self._packing.padded_planes(frame)
        rows, columns = self._packing.rows, self._packing.columns
        linear = self._from_values(plane.reshape(1, 1, BLOCK * rows, BLOCK * columns))
        coded = linear.clip(0.0, 1.0).apply("Pow", 1 / GAMMA)
        self._coded = self._packing.blocks_of_planes([coded])
        repaired = _without_defects(coded, BLOCK * rows, BLOCK * columns)
        self._repair = self._packing.blocks_of_planes([repaired - coded])
        colours = _mirrored(repaired, _REACH).apply(
            "Conv", demosaicing_kernel(self._form.layout.bayer_order), strides=[BLOCK] * 2
        )
        return Picture(self._to_model(colours.transpose(0, 2, 3, 1).clip(0.0, 1.0)))

    def _stored_form_of(self, change: GraphTensor) -> GraphTensor:
        before, repair = self._coded, self._repair
        below_black = self._scaled.minimum(0.0)  # noise that the model cannot see
        if self._form.blend:
            repair *= control(change, "strength")
            below_black *= control(change, "strength")
        after = (before + repair + super()._stored_form_of(change)).clip(0.0, 1.0)
        slope = after.apply("Pow", GAMMA - 1)
        linear_change = after * slope - self._scaled.clip(0.0, 1.0) - below_black
        # Noise that is averaged after a gamma leaves a darker mean, and most so in the weakest
        # colour. This is the part of the change that comes from the curve's bend. Its local mean is
        # put back.
        bend = (after - before) * slope * GAMMA - linear_change
        return linear_change + self._local_mean(bend.minimum(_MOST_BEND))

    def _local_mean(self, blocks: GraphTensor) -> GraphTensor:
        """Average each of the mosaic's four colours over a few blocks."""
        phases = [
            each.rows.start % 2 * 2 + each.columns.start % 2 for each in self._packing.samples
        ]
        spread = np.eye(4, dtype=np.float32)[:, phases]
        sides = self._packing.rows, self._packing.columns
        means = filtered(
            (blocks @ (spread.T / 4)).transpose(0, 3, 1, 2),
            *(filter_matrix(side, _BIAS_WINDOW, _BIAS_STRIDE) for side in sides),
        )
        return resized(means, (1, 4, *sides)).transpose(0, 2, 3, 1) @ spread

    def _colour_of(self, sample: BlockValue) -> str:
        return self._form.layout.bayer_order[sample.rows.start % 2 * 2 + sample.columns.start % 2]


def _without_defects(mosaic: GraphTensor, height: int, width: int) -> GraphTensor:
    """Replace single hot and dead pixels. Demosaiced, they would look like small findings.

    A real spot changes the pixels next to it too, so it is left alone.
    """

    def shifted(
        plane: GraphTensor, reach: int, offsets: list[tuple[int, int]]
    ) -> list[GraphTensor]:
        padded = _mirrored(plane, reach)
        corners = [(reach + down, reach + across) for down, across in offsets]
        return [
            padded.apply("Slice", [top, left], [top + height, left + width], [2, 3])
            for top, left in corners
        ]

    alike = shifted(mosaic, 2, [(-2, 0), (2, 0), (0, -2), (0, 2)])
    excess = mosaic - mosaic.maximum(reduce(GraphTensor.minimum, alike)).minimum(
        reduce(GraphTensor.maximum, alike)
    )
    deviation = abs(mosaic - reduce(add, alike) * 0.25)
    rows = reduce(add, shifted(deviation, 1, [(0, -1), (0, 1)]))
    around = reduce(add, shifted(rows + deviation, 1, [(-1, 0), (1, 0)]), rows)
    is_defect = (
        (abs(excess) - around * (_DEFECT_RATIO / 8) - _LEAST_DEFECT).apply("Sign").maximum(0.0)
    )
    return mosaic - excess * is_defect


def _mirrored(plane: GraphTensor, reach: int) -> GraphTensor:
    """Mirroring keeps each colour on its own rows and columns."""
    return plane.apply("Pad", [0, 0, reach, reach] * 2, mode="reflect")


def demosaicing_kernel(order: str, filters: Array = FILTERS) -> Array:
    """Return the convolution from a block and its border to the block's BGR pixels."""
    side, window = BLOCK + 2 * _REACH, 2 * _REACH + 1
    mosaic = np.pad(np.tile(np.array(list(order)).reshape(2, 2), (BLOCK // 2,) * 2), _REACH, "wrap")
    whole = np.pad(filters, [(0, 0), (0, _REACH), (0, _REACH)], "reflect")
    green, opposite = (whole[:2] + whole[:2].swapaxes(1, 2)) / 2
    own = np.pad([[1.0]], _REACH)
    kernel = np.zeros((BLOCK, BLOCK, COLOURS, side, side), np.float32)
    for y, x, channel in np.ndindex(kernel.shape[:3]):
        around, wanted = np.s_[y : y + window, x : x + window], "BGR"[channel]
        here, beside = mosaic[y + _REACH, x + _REACH :][:2]
        if here == "G":
            weights = {"G": own, beside: whole[2]}.get(wanted, whole[2].T).copy()
        else:
            weights = {here: own, "G": green}.get(wanted, opposite).copy()
        # A flat colour must stay as it is, so the wanted colour's weights add up to 1, and others
        # to 0.
        for colour in "BGR":
            sites = mosaic[around] == colour
            weights[sites] += ((colour == wanted) - weights[sites].sum()) / sites.sum()
        kernel[y, x, channel][around] = weights
    return kernel.reshape(-1, 1, side, side)
