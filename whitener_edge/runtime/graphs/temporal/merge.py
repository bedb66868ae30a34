"""Graph operations that merge a denoised frame with the previous result.

The previous result is aligned with the frame. There are then three candidate corrections for each
block, and a small network gives a weight to each.

Temporal models are trained with these operations, so they are part of the bundle format.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from whitener_edge.frames.blocks import BLOCK, COLOURS
from whitener_edge.runtime.graphs.arithmetic import IN_FLOAT, IN_UINT8, Arithmetic
from whitener_edge.runtime.graphs.builder import NEXT
from whitener_edge.runtime.graphs.resampling import PlaneSize
from whitener_edge.runtime.graphs.temporal.alignment import Aligned, aligned
from whitener_edge.runtime.graphs.temporal.candidates import (
    MOST_OF_PREVIOUS,
    SQUARE,
    Candidates,
    for_channels,
)
from whitener_edge.runtime.graphs.temporal.designs import HISTORY, MergeDesign
from whitener_edge.runtime.graphs.temporal.motion import flow_between
from whitener_edge.runtime.graphs.tensor import GraphTensor

MULTIPLE = SQUARE * BLOCK  # a picture's sides must be multiples of this
# Luma weights that differ from pixel to pixel, so that almost any change to a block changes its
# brightness. Repeated frames are recognised by that.
_LUMA = np.tile([14, 47, 25], BLOCK**2) + np.arange(BLOCK**2 * COLOURS) * 7 % 17
_LEAST_WEIGHT = 0.15
_LUMA_DETAIL = 3  # the coefficient whose removed part stands for the noise

# Scalar inputs that convert the state from the previous frame's value range to this frame's.
RESCALING = ("past_gain", "past_offset")

ApplyNetwork = Callable[[GraphTensor], GraphTensor]


@dataclass(frozen=True)
class TemporalGraph:
    """The merge, for `count` pictures at once. Blocks are floats from 0 to 1, or uint8 if
    `in_uint8`.
    """

    design: MergeDesign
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
        rows, columns = self.size
        planes = dict.fromkeys(("brightness", "last_brightness_alone"), self.size)
        if HISTORY in self.design.removed:
            planes["history"] = self.size.shrunk(SQUARE)
        return {
            "past": (element, (self.count * rows, BLOCK, columns, BLOCK * self.channels)),
            **{name: (TensorProto.FLOAT, (self.count, 1, *size)) for name, size in planes.items()},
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
        blocks, has_past = self.arithmetic, denoised.sibling("has_past")
        brightness = self._brightness(denoised)
        is_new = self._is_new(brightness, has_past)
        previous = self._previous(brightness, is_new)
        change = blocks.difference(previous.blocks, denoised)
        candidates = Candidates(self.design, blocks, self.count, self.size, self.channels)
        offered = candidates.of(denoised, blocks.difference(noisy, denoised), change, previous)

        weights = blocks.from_float(network(blocks.centred(offered)), signed=False)
        weight_of_previous = self._sampled(weights, 0, signed=False)
        is_used = self._is_related(offered, weight_of_previous, has_past) * is_new
        correction = blocks.scaled(candidates.correction(offered, weights), is_used)
        # A repeated frame has the same noise as before, so it gets the previous result again.
        correction += blocks.scaled(change, 1.0 - is_new)
        correction = blocks.to_float(blocks.from_float(correction))
        merged = blocks.from_float(blocks.to_float(denoised, False) + correction, signed=False)

        has_past.apply("Max", 1.0, output=f"{NEXT}has_past")
        if HISTORY in self.design.removed:
            self._history(weight_of_previous * is_used, is_new).named(f"{NEXT}history")
        self._brightness(merged).named(f"{NEXT}brightness")
        pixels = merged.regrouped((self.count * self.size.rows, self.size.columns, BLOCK))
        pixels.named(f"{NEXT}past")
        return merged, pixels, correction

    def _previous(self, brightness: GraphTensor, is_new: GraphTensor) -> Aligned:
        before = self._rescaled(brightness.sibling("brightness"))
        flow = flow_between(brightness, before, self.count, self.size) * is_new
        black = np.zeros(self.channels, np.uint8 if self.in_uint8 else np.float32)
        previous = aligned(flow.sibling("past"), flow, self.count, self.size, black)
        return previous._replace(blocks=self._rescaled(previous.blocks))

    def _rescaled(self, earlier: GraphTensor) -> GraphTensor:
        gain, offset = map(earlier.sibling, RESCALING)
        return earlier * gain + offset if self.rescales else earlier

    def _is_new(self, brightness: GraphTensor, has_past: GraphTensor) -> GraphTensor:
        """Return 0 for an exact repeat of the previous frame, and otherwise 1."""
        brightness.named(f"{NEXT}last_brightness_alone")
        change = abs(brightness - self._rescaled(brightness.sibling("last_brightness_alone")))
        return change.apply("ReduceMax", keepdims=0).apply("Sign").maximum(1.0 - has_past)

    def _brightness(self, blocks: GraphTensor) -> GraphTensor:
        weights = for_channels(_LUMA[:, None] / _LUMA.sum(), self.channels)
        means = self.arithmetic.projected_to_float(blocks, weights, signed=False)
        return means.reshape(self.count, 1, *self.size)

    def _history(self, weight: GraphTensor, is_new: GraphTensor) -> GraphTensor:
        """Return the share of a single frame's variance that the result has lost, by squares."""
        before = weight.sibling("history")
        old = weight.reshape(self.count, 1, *self.size.shrunk(SQUARE)) * MOST_OF_PREVIOUS
        new = 1.0 - old
        variance = old * old * (1.0 - before) + new * new
        return (1.0 - variance) + before * (1.0 - is_new)

    def _sampled(self, tensor: GraphTensor, value: int, signed: bool) -> GraphTensor:
        """Return one value of one block in each square, in float."""
        ends = ([1, 1, value], [*self.size, value + 1], [1, 2, 3], [SQUARE, SQUARE, 1])
        return self.arithmetic.to_float(tensor.apply("Slice", *ends), signed)

    def _is_related(
        self, candidates: GraphTensor, weight: GraphTensor, has_past: GraphTensor
    ) -> GraphTensor:
        """Return 1 if the two frames show the same scene, and otherwise 0.

        Each position counts in proportion to its noise, so a black border has no effect.
        """
        if not self.least_weight:
            return has_past
        place = len(self.design.change) + self.design.removed.index(_LUMA_DETAIL)
        excess = (weight - self.least_weight) * abs(self._sampled(candidates, place, signed=True))
        return has_past * excess.apply("ReduceSum", keepdims=0).apply("Sign").maximum(0.0)
