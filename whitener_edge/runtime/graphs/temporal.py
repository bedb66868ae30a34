"""Graph operations that merge a denoised frame with the result that came before it.

The earlier result is moved to fit the frame, block by block and in whole pixels, so it is never
blurred. Three things may then be added to each block's coarser cosine coefficients: the change to
that result, what the denoiser removed, and the block's own detail. A small network says what share
of each. Broad brightness and colour are taken out of them first, so those never lag.

Temporal models are trained with these operations, so they are part of the bundle format.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from whitener_edge.arrays import Array
from whitener_edge.frames.blocks import BLOCK, COLOURS, cosine_columns
from whitener_edge.runtime.graphs.arithmetic import Arithmetic, InBytes, InFloat
from whitener_edge.runtime.graphs.builder import NEXT, GraphBuilder
from whitener_edge.runtime.graphs.motion import flow_between
from whitener_edge.runtime.graphs.resampling import Size, filtering, mapped, resized

MULTIPLE = 16  # of a picture's sides
# Nearly all the noise that a denoiser leaves is in these: four of each colour, and four of luma.
_COARSE = [0, 1, 2, 3, 4, 5, 12, 13, 14, 15, 16, 17, 6, 24, 18, 27]
_COSINES = (cosine_columns() / np.linalg.norm(cosine_columns(), axis=0))[:, _COARSE]
_IS_MEAN = np.arange(len(_COARSE)) < COLOURS
_MEANS = np.flatnonzero(np.tile(_IS_MEAN, 2))  # of the change, and of what was removed
# A change of over 8 levels is not put down to the light, or the network could not see a cut.
_LARGEST_MEANS = np.repeat(np.array([55 / 255, 1], np.float32), COLOURS)[:, None, None]
_OWN_MEANS_SEEN = 1 / 14  # so that they fit a byte
# Of the three things. The first is under 1, so whatever the network says, the past fades.
_LARGEST_SHARES = (0.85, 0.5, 0.12 * ~_IS_MEAN)
_BROAD = (1 / 5,) * 5  # in squares of `MULTIPLE`
# Uneven, so that hardly any change of a block leaves its brightness the same.
_LUMA = np.tile([14, 47, 25], BLOCK**2) + np.arange(BLOCK**2 * COLOURS) * 7 % 17
_LEAST_SHARE = 0.15

# Scalar inputs that bring the state from the range of the frame before to that of this frame.
RESCALING = ("past_gain", "past_offset")

Network = Callable[[str], str]


@dataclass(frozen=True)
class Merge:
    """For `count` pictures at once. Blocks are in 0 to 1, or bytes if `as_bytes`."""

    count: int
    height: int
    width: int
    channels: int
    as_bytes: bool
    # Where the network takes less than this share of the change over all, the frames are unrelated.
    least_share: float = _LEAST_SHARE
    rescales: bool = False  # the graph has the inputs `RESCALING`

    @property
    def size(self) -> Size:
        return Size(self.height // BLOCK, self.width // BLOCK)

    @property
    def state(self) -> dict[str, tuple[int, tuple[int, ...]]]:
        """The type and shape of each tensor that is carried over. Zeros stand for no past."""
        element = TensorProto.UINT8 if self.as_bytes else TensorProto.FLOAT
        return {
            "past": (element, (self.count, self.height, self.width, self.channels)),
            "brightness": (TensorProto.FLOAT, (self.count, 1, *self.size)),
            "last_brightness_alone": (TensorProto.FLOAT, (self.count, 1, *self.size)),
            "has_past": (TensorProto.FLOAT, ()),
        }

    def arithmetic(self, graph: GraphBuilder) -> Arithmetic:
        return InBytes(graph) if self.as_bytes else InFloat(graph)

    def add_to(
        self, graph: GraphBuilder, denoised: str, noisy: str, network: Network
    ) -> tuple[str, str]:
        """Reads the `state`, and writes it under names that start with `NEXT`.

        It gives the merged pictures, and in float what was added to their blocks.
        """
        return _Merging(self, graph).merged(denoised, noisy, network)


class _Merging:
    def __init__(self, form: Merge, graph: GraphBuilder) -> None:
        self._form, self._graph, self._add = form, graph, graph.add
        self._blocks, self._cosines = form.arithmetic(graph), self._for_channels(_COSINES)

    def merged(self, denoised: str, noisy: str, network: Network) -> tuple[str, str]:
        form, add, blocks = self._form, self._add, self._blocks
        brightness = self._brightness(denoised)
        is_new = self._is_new(brightness)
        before = self._rescaled("brightness")
        flow = flow_between(self._graph, brightness, before, form.count, form.size)
        past = self._rescaled(self._past_along(add("Mul", flow, is_new)))
        change = blocks.difference(past, denoised)
        offered = self._offered(change, blocks.difference(noisy, denoised), denoised)

        shares = blocks.held(network(blocks.centred(offered)), signed=False)
        taken = blocks.held(add("Mul", blocks.in_float(offered), blocks.in_float(shares, False)))
        largest = np.hstack([self._cosines * most for most in _LARGEST_SHARES])
        taken = blocks.projected(taken, largest.T * form.channels / COLOURS)
        taken = blocks.scaled(taken, add("Mul", self._is_related(offered, shares), is_new))
        # A repeat is no new sample of the noise, so it gives the earlier result again.
        taken = add("Add", taken, blocks.scaled(change, add("Sub", np.float32(1), is_new)))
        taken = blocks.in_float(blocks.held(taken))
        merged = blocks.held(add("Add", blocks.in_float(denoised, False), taken), signed=False)

        add("Max", "has_past", np.float32(1), output=f"{NEXT}has_past")
        add("Identity", self._brightness(merged), output=f"{NEXT}brightness")
        rows, columns = form.size
        pixels = self._graph.regrouped(merged, (form.count * rows, columns, BLOCK))
        return add("Reshape", pixels, form.state["past"][1], output=f"{NEXT}past"), taken

    def _rescaled(self, earlier: str) -> str:
        if not self._form.rescales:
            return earlier
        gain, offset = RESCALING
        return self._add("Add", self._add("Mul", earlier, gain), offset)

    def _offered(self, change: str, removed: str, denoised: str) -> str:
        parts = [self._blocks.projected(each, self._cosines) for each in (change, removed)]
        seen = self._cosines * np.where(_IS_MEAN, _OWN_MEANS_SEEN, 1)
        own = self._blocks.projected(denoised, seen, signed=False)
        return self._without_broad_means(self._add("Concat", *parts, own, axis=3))

    def _for_channels(self, weights: Array) -> Array:
        """A grey pixel counts as three equal colours."""
        by_pixel = weights.reshape(BLOCK**2, COLOURS, -1)
        return np.asarray(by_pixel.sum(1)) if self._form.channels == 1 else weights

    def _is_new(self, brightness: str) -> str:
        """0 for an exact repeat of the frame before, or else 1."""
        add = self._add
        add("Identity", brightness, output=f"{NEXT}last_brightness_alone")
        change = add("Abs", add("Sub", brightness, self._rescaled("last_brightness_alone")))
        change = add("Sign", add("ReduceMax", change, keepdims=0))
        return add("Max", change, add("Sub", np.float32(1), "has_past"))

    def _brightness(self, blocks: str) -> str:
        weights = self._for_channels(_LUMA[:, None] / _LUMA.sum())
        means = self._blocks.projected_to_float(blocks, weights, signed=False)
        return self._add("Reshape", means, self._form.state["brightness"][1])

    def _past_along(self, flow: str) -> str:
        """Gathering single pixels is slow, so whole lines of a block are taken from a table.

        It holds the past four times, each a pixel later, so every line starts a row in one copy.
        """
        form, add, columns = self._form, self._add, self._form.size.columns
        gap = np.zeros(form.channels, np.uint8 if form.as_bytes else np.float32)
        table = add("Concat", *[add("Reshape", "past", [-1]), gap] * BLOCK, axis=0)
        table = add("Reshape", table, [-1, BLOCK * form.channels])

        # Rows are counted in FP32, which is exact up to 16 million.
        x, y = self._earlier(flow, 0, form.width), self._earlier(flow, 1, form.height)
        tops = form.height * np.arange(form.count, dtype=np.float32)
        y = add("Add", y, tops[:, None, None, None])
        column = add("Ceil", add("Mul", x, np.float32(1 / BLOCK)))
        copy = add("Sub", add("Mul", column, np.float32(BLOCK)), x)
        row = add("Add", add("Mul", y, np.float32(columns)), column)
        row = add("Add", row, add("Mul", copy, np.float32(form.count * form.height * columns)))
        lines = columns * np.arange(BLOCK, dtype=np.float32)[:, None]
        rows = add("Transpose", add("Add", add("Reshape", row, [1, -1]), lines), perm=[1, 0])
        blocks = add("Gather", table, add("Cast", rows, to=TensorProto.INT32), axis=0)
        return add("Reshape", blocks, (form.count, *form.size, -1))

    def _earlier(self, flow: str, axis: int, side: int) -> str:
        """Where each block's first pixel was: its x for axis 0, or its y."""
        add = self._add
        shift = add("Round", add("Mul", add("Gather", flow, [axis], axis=1), np.float32(side / 2)))
        starts = np.expand_dims(np.arange(0, side, BLOCK, dtype=np.float32), axis)
        return add("Clip", add("Add", shift, starts), np.float32(0), np.float32(side - BLOCK))

    def _without_broad_means(self, offered: str) -> str:
        """They are found for each band of `MULTIPLE` rows, and so cost a quarter."""
        form, add, blocks, side = self._form, self._add, self._blocks, MULTIPLE // BLOCK
        (_, columns), squares = form.size, form.size.shrunk(side)
        picked = np.eye(3 * len(_COARSE), dtype=np.float32)[_MEANS]
        in_runs = add("Reshape", offered, (form.count, squares.rows, side * squares.columns, -1))
        means = blocks.projected_to_float(in_runs, np.tile(picked.T, (side, 1)) / side)
        means = add("Transpose", means, perm=[0, 3, 1, 2])
        means = add("Min", add("Max", means, -_LARGEST_MEANS), _LARGEST_MEANS)
        across = np.tile(filtering(squares.columns, _BROAD), side) / side
        means = mapped(self._graph, means, filtering(squares.rows, _BROAD), across)
        means = resized(self._graph, means, (form.count, len(picked), squares.rows, columns))
        means = blocks.held(add("MatMul", add("Transpose", means, perm=[0, 2, 3, 1]), picked))
        bands = add("Reshape", offered, (form.count, squares.rows, side, -1))
        means = add("Reshape", means, (form.count, squares.rows, 1, -1))
        bands = blocks.difference(bands, means, signed=True)
        return add("Reshape", bands, (form.count, *form.size, -1))

    def _is_related(self, offered: str, shares: str) -> str:
        """1 or 0. Each place counts by its noise, so a black border has no say."""
        add, blocks = self._add, self._blocks
        if not self._form.least_share:
            return "has_past"

        def sampled(tensor: str, value: int, signed: bool) -> str:
            ends = ([1, 1, value], [*self._form.size, value + 1], [1, 2, 3], [4, 4, 1])
            return blocks.in_float(add("Slice", tensor, *ends), signed)

        noise = add("Abs", sampled(offered, len(_COARSE) + COLOURS, True))
        excess = add("Sub", sampled(shares, 0, False), np.float32(self._form.least_share))
        total = add("ReduceSum", add("Mul", excess, noise), keepdims=0)
        return add("Mul", "has_past", add("Max", add("Sign", total), np.float32(0)))
