"""Cutting a frame into blocks, and joining them again.

Blocks are (1, rows, columns, values). A block holds its part of each plane in turn, row by row.
"""

import itertools
import math
from typing import NamedTuple

from whitener_edge.frames.pixel_layouts import BGR, GREY, CellGrid, PixelLayout
from whitener_edge.runtime.graphs.frame_format import FrameFormat
from whitener_edge.runtime.graphs.tensor import GraphTensor, concat
from whitener_edge.runtime.manifest import SizeRule


class BlockValue(NamedTuple):
    """One value of a block, and the rows and columns of the block's pixels that it covers."""

    letter: str
    rows: range
    columns: range


class Packing:
    """For frames of the format's size. The default layout is that of the model's own picture."""

    def __init__(
        self, form: FrameFormat, rule: SizeRule, layout: PixelLayout | None = None
    ) -> None:
        self._layout = layout or (GREY if form.model_channels == 1 else BGR)
        self._size, self._block = (form.height, form.width), rule.block
        self._padded, self._value_bytes = form.padded_size(rule), 1 if form.in_uint8 else 4
        self.rows, self.columns = (side // rule.block for side in self._padded)

    @property
    def samples(self) -> list[BlockValue]:
        samples = []
        for plane in self._layout.planes:
            corners = itertools.product(*(range(0, self._block, step) for step in plane[1:]))
            for (top, left), (place, letter) in itertools.product(
                corners, enumerate(plane.samples)
            ):
                # A letter that a cell has twice, as Y in YUYV, covers half of the cell each time.
                width = plane.columns // plane.samples.count(letter)
                start = left + width * plane.samples[:place].count(letter)
                samples.append(
                    BlockValue(letter, range(top, top + plane.rows), range(start, start + width))
                )
        return samples

    def padded_planes(self, frame: GraphTensor) -> list[GraphTensor]:
        shapes = self._layout.plane_shapes(*self._size)
        parts = _split(frame.reshape(-1), list(map(math.prod, shapes)), axis=0)
        padded = self._layout.plane_shapes(*self._padded)
        return list(map(_padded, parts, shapes, padded))

    def blocks_of(self, frame: GraphTensor) -> GraphTensor:
        return self.blocks_of_planes(self.padded_planes(frame))

    def blocks_of_planes(self, planes: list[GraphTensor]) -> GraphTensor:
        parts = [
            values.regrouped(
                (self.rows, self._block // plane.rows, self.columns), self._run_bytes(plane)
            ).reshape(1, self.rows, self.columns, -1)
            for plane, values in zip(self._layout.planes, planes, strict=True)
        ]
        return concat(parts, axis=3) if len(parts) > 1 else parts[0]

    def frame_of(self, blocks: GraphTensor) -> GraphTensor:
        planes = self._layout.planes
        parts = _split(blocks, list(map(self._values_per_block, planes)), axis=3)
        return self.frame_of_planes(
            [
                part.regrouped(
                    (self.rows, self.columns, self._block // plane.rows), self._run_bytes(plane)
                )
                for plane, part in zip(planes, parts, strict=True)
            ]
        )

    def frame_of_planes(self, padded: list[GraphTensor]) -> GraphTensor:
        shapes = (self._layout.plane_shapes(*size) for size in (self._padded, self._size))
        parts = list(map(_cropped, padded, *shapes))
        frame = concat(parts, axis=0) if len(parts) > 1 else parts[0]
        return frame.reshape(*self._layout.shape_for(*self._size))

    def _run_bytes(self, plane: CellGrid) -> int:
        return self._value_bytes * self._block * len(plane.samples) // plane.columns

    def _values_per_block(self, plane: CellGrid) -> int:
        return self._block**2 * len(plane.samples) // (plane.rows * plane.columns)


def repacked(blocks: GraphTensor, form: FrameFormat, old: SizeRule, new: SizeRule) -> GraphTensor:
    """Change blocks of the model's picture from one size rule to another."""
    if old.has_grid_of(new):
        return blocks
    return Packing(form, new).blocks_of(Packing(form, old).frame_of(blocks))


def _split(tensor: GraphTensor, lengths: list[int], axis: int) -> list[GraphTensor]:
    if len(lengths) == 1:
        return [tensor]
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [tensor.apply("Slice", [start], [end], [axis], [1]) for start, end in bounds]


def _padded(values: GraphTensor, shape: tuple[int, ...], padded: tuple[int, ...]) -> GraphTensor:
    plane, below, beside = values.reshape(*shape), padded[0] - shape[0], padded[1] - shape[1]
    if not (below or beside):
        return plane
    # Mirrored noise still looks like noise. A repeated edge would turn it into streaks.
    mode = "reflect" if below < shape[0] and beside < shape[1] else "edge"
    return plane.apply("Pad", [0, 0, 0, below, beside, 0], mode=mode)


def _cropped(values: GraphTensor, padded: tuple[int, ...], shape: tuple[int, ...]) -> GraphTensor:
    if padded != shape:
        ends = [shape[0], shape[1] * shape[2]]
        values = values.reshape(padded[0], -1).apply("Slice", [0, 0], ends)
    return values.reshape(-1)
