"""Graph operations that merge a denoised frame with the previous result.

The previous result is aligned with the frame block by block, in whole pixels, so it is never
blurred. There are three candidate corrections for each block's coarse cosine coefficients: the
change towards the previous result, what the denoiser removed, and the block's own detail. A small
network gives a weight to each. Broad brightness and colour are subtracted from the candidates
first, so that those never lag behind the frame.

Temporal models are trained with these operations, so they are part of the bundle format.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from whitener_edge.arrays import Array
from whitener_edge.frames.blocks import BLOCK, COLOURS, cosine_columns
from whitener_edge.runtime.graphs.arithmetic import IN_FLOAT, IN_UINT8, Arithmetic
from whitener_edge.runtime.graphs.builder import NEXT
from whitener_edge.runtime.graphs.motion import flow_between
from whitener_edge.runtime.graphs.resampling import PlaneSize, filter_matrix, filtered, resized
from whitener_edge.runtime.graphs.tensor import GraphTensor, concat

MULTIPLE = 16  # a picture's sides must be multiples of this
# The coefficients that hold nearly all the remaining noise: four of each colour, and four more of
# luma.
_COARSE = [0, 1, 2, 3, 4, 5, 12, 13, 14, 15, 16, 17, 6, 24, 18, 27]
_COSINES = (cosine_columns() / np.linalg.norm(cosine_columns(), axis=0))[:, _COARSE]
_IS_MEAN = np.arange(len(_COARSE)) < COLOURS
_MEANS = np.flatnonzero(np.tile(_IS_MEAN, 2))  # the block means of the first two candidates
# Only up to 8 levels count as a change of light. Without this limit, the network could not see a
# cut.
_LARGEST_MEANS = np.repeat(np.array([55 / 255, 1], np.float32), COLOURS)[:, None, None]
_OWN_MEANS_SCALE = 1 / 14  # makes a block's own means fit in uint8
# Upper limits for the three weights. The weight of the previous result is below 1, so old frames
# always fade out.
_WEIGHT_LIMITS = (0.85, 0.5, 0.12 * ~_IS_MEAN)
_BROAD = (1 / 5,) * 5  # a box filter over squares of `MULTIPLE` pixels
# Luma weights that differ from pixel to pixel, so that almost any change to a block changes its
# brightness. Repeated frames are recognised by that.
_LUMA = np.tile([14, 47, 25], BLOCK**2) + np.arange(BLOCK**2 * COLOURS) * 7 % 17
_LEAST_WEIGHT = 0.15

# Scalar inputs that convert the state from the previous frame's value range to this frame's.
RESCALING = ("past_gain", "past_offset")

ApplyNetwork = Callable[[GraphTensor], GraphTensor]


@dataclass(frozen=True)
class TemporalGraph:
    """The merge, for `count` pictures at once. Blocks are floats from 0 to 1, or uint8 if
    `in_uint8`.
    """

    count: int
    height: int
    width: int
    channels: int
    in_uint8: bool
    # If the mean weight of the previous result is below this, the two frames count as unrelated.
    least_weight: float = _LEAST_WEIGHT
    rescales: bool = False  # the graph has the inputs `RESCALING`

    @property
    def size(self) -> PlaneSize:
        return PlaneSize(self.height // BLOCK, self.width // BLOCK)

    @property
    def state(self) -> dict[str, tuple[int, tuple[int, ...]]]:
        """The type and shape of each tensor that passes from one frame to the next. It starts at
        zero.
        """
        element = TensorProto.UINT8 if self.in_uint8 else TensorProto.FLOAT
        return {
            "past": (element, (self.count, self.height, self.width, self.channels)),
            "brightness": (TensorProto.FLOAT, (self.count, 1, *self.size)),
            "last_brightness_alone": (TensorProto.FLOAT, (self.count, 1, *self.size)),
            "has_past": (TensorProto.FLOAT, ()),
        }

    @property
    def arithmetic(self) -> Arithmetic:
        return IN_UINT8 if self.in_uint8 else IN_FLOAT

    def merged(
        self, denoised: GraphTensor, noisy: GraphTensor, network: ApplyNetwork
    ) -> tuple[GraphTensor, GraphTensor, GraphTensor]:
        """Return the merged blocks, the merged pictures, and the blocks' correction in float.

        The graph reads the tensors of `state`, and writes them under names that start with `NEXT`.
        """
        blocks, cosines = self.arithmetic, self._for_channels(_COSINES)
        has_past = denoised.sibling("has_past")
        brightness = self._brightness(denoised)
        is_new = self._is_new(brightness, has_past)
        before = self._rescaled(denoised.sibling("brightness"))
        flow = flow_between(brightness, before, self.count, self.size)
        previous = self._rescaled(self._aligned_previous(flow * is_new))
        change = blocks.difference(previous, denoised)
        candidates = self._candidates(change, blocks.difference(noisy, denoised), denoised)

        weights = blocks.from_float(network(blocks.centred(candidates)), signed=False)
        correction = blocks.from_float(
            blocks.to_float(candidates) * blocks.to_float(weights, False)
        )
        limits = np.hstack([cosines * limit for limit in _WEIGHT_LIMITS])
        correction = blocks.projected(correction, limits.T * self.channels / COLOURS)
        correction = blocks.scaled(
            correction, self._is_related(candidates, weights, has_past) * is_new
        )
        # A repeated frame has the same noise as before, so it gets the previous result again.
        correction += blocks.scaled(change, 1.0 - is_new)
        correction = blocks.to_float(blocks.from_float(correction))
        merged = blocks.from_float(blocks.to_float(denoised, False) + correction, signed=False)

        has_past.apply("Max", 1.0, output=f"{NEXT}has_past")
        self._brightness(merged).named(f"{NEXT}brightness")
        pixels = merged.regrouped((self.count * self.size.rows, self.size.columns, BLOCK))
        pixels = pixels.apply("Reshape", self.state["past"][1], output=f"{NEXT}past")
        return merged, pixels, correction

    def _rescaled(self, earlier: GraphTensor) -> GraphTensor:
        gain, offset = map(earlier.sibling, RESCALING)
        return earlier * gain + offset if self.rescales else earlier

    def _candidates(
        self, change: GraphTensor, removed: GraphTensor, denoised: GraphTensor
    ) -> GraphTensor:
        """Return the coarse coefficients of the three candidate corrections, side by side."""
        cosines = self._for_channels(_COSINES)
        parts = [self.arithmetic.projected(each, cosines) for each in (change, removed)]
        own_cosines = cosines * np.where(_IS_MEAN, _OWN_MEANS_SCALE, 1)
        own = self.arithmetic.projected(denoised, own_cosines, signed=False)
        return self._without_broad_means(concat([*parts, own], axis=3))

    def _for_channels(self, weights: Array) -> Array:
        """Adapt weights to grey pictures, in which a pixel counts as three equal colours."""
        by_pixel = weights.reshape(BLOCK**2, COLOURS, -1)
        return np.asarray(by_pixel.sum(1)) if self.channels == 1 else weights

    def _is_new(self, brightness: GraphTensor, has_past: GraphTensor) -> GraphTensor:
        """Return 0 for an exact repeat of the previous frame, and otherwise 1."""
        brightness.named(f"{NEXT}last_brightness_alone")
        change = abs(brightness - self._rescaled(brightness.sibling("last_brightness_alone")))
        return change.apply("ReduceMax", keepdims=0).apply("Sign").maximum(1.0 - has_past)

    def _brightness(self, blocks: GraphTensor) -> GraphTensor:
        weights = self._for_channels(_LUMA[:, None] / _LUMA.sum())
        means = self.arithmetic.projected_to_float(blocks, weights, signed=False)
        return means.reshape(*self.state["brightness"][1])

    def _aligned_previous(self, flow: GraphTensor) -> GraphTensor:
        """Return the blocks of the previous result, moved along `flow`.

        Gathering single pixels is slow, so each row of a block is gathered whole from a table. The
        table holds four copies of the previous result, each shifted by one more pixel. Any run of
        four pixels is then one entry in one of the copies.
        """
        columns = self.size.columns
        gap = np.zeros(self.channels, np.uint8 if self.in_uint8 else np.float32)
        table = concat([flow.sibling("past").reshape(-1), gap] * BLOCK, axis=0)
        table = table.reshape(-1, BLOCK * self.channels)

        # Entries are counted in FP32, which is exact up to 16 million.
        x, y = _previous_position(flow, 0, self.width), _previous_position(flow, 1, self.height)
        y += self.height * np.arange(self.count, dtype=np.float32)[:, None, None, None]
        column = (x * (1 / BLOCK)).apply("Ceil")
        copy = column * float(BLOCK) - x
        entry = y * float(columns) + column + copy * float(self.count * self.height * columns)
        entries = entry.reshape(1, -1) + columns * np.arange(BLOCK, dtype=np.float32)[:, None]
        indices = entries.transpose(1, 0).apply("Cast", to=TensorProto.INT32)
        return table.take(indices, axis=0).reshape(self.count, *self.size, -1)

    def _without_broad_means(self, candidates: GraphTensor) -> GraphTensor:
        """Subtract broad brightness and colour, found once for every `MULTIPLE` rows."""
        blocks, count, side = self.arithmetic, self.count, MULTIPLE // BLOCK
        squares = self.size.shrunk(side)
        picked = np.eye(3 * len(_COARSE), dtype=np.float32)[_MEANS]
        in_runs = candidates.reshape(count, squares.rows, side * squares.columns, -1)
        means = blocks.projected_to_float(in_runs, np.tile(picked.T, (side, 1)) / side)
        means = means.transpose(0, 3, 1, 2).maximum(-_LARGEST_MEANS).minimum(_LARGEST_MEANS)
        across = np.tile(filter_matrix(squares.columns, _BROAD), side) / side
        means = filtered(means, filter_matrix(squares.rows, _BROAD), across)
        means = resized(means, (count, len(picked), squares.rows, self.size.columns))
        means = blocks.from_float(means.transpose(0, 2, 3, 1) @ picked)
        bands = candidates.reshape(count, squares.rows, side, -1)
        bands = blocks.difference(bands, means.reshape(count, squares.rows, 1, -1), signed=True)
        return bands.reshape(count, *self.size, -1)

    def _is_related(
        self, candidates: GraphTensor, weights: GraphTensor, has_past: GraphTensor
    ) -> GraphTensor:
        """Return 1 if the two frames show the same scene, and otherwise 0.

        Each position counts in proportion to its noise, so a black border has no effect.
        """
        if not self.least_weight:
            return has_past

        def sampled(tensor: GraphTensor, value: int, signed: bool) -> GraphTensor:
            ends = ([1, 1, value], [*self.size, value + 1], [1, 2, 3], [4, 4, 1])
            return self.arithmetic.to_float(tensor.apply("Slice", *ends), signed)

        noise = abs(sampled(candidates, len(_COARSE) + COLOURS, True))
        excess = (sampled(weights, 0, False) - self.least_weight) * noise
        return has_past * excess.apply("ReduceSum", keepdims=0).apply("Sign").maximum(0.0)


def _previous_position(flow: GraphTensor, axis: int, side: int) -> GraphTensor:
    """Return where each block's first pixel was in the previous frame: x for axis 0, y for 1."""
    shift = (flow.take([axis], axis=1) * (side / 2)).apply("Round")
    starts = np.expand_dims(np.arange(0, side, BLOCK, dtype=np.float32), axis)
    return (shift + starts).clip(0.0, float(side - BLOCK))
