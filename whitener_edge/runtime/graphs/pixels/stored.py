"""From a frame's stored values to the model's picture, and from the model's result back.

On the way back, only the model's change is converted, and it is added to the stored values. So
whatever the model cannot see stays as it is: a fourth channel, or YUV colours that BGR cannot hold.
"""

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.frames.blocks import COLOURS
from whitener_edge.frames.value_range import ValueRange
from whitener_edge.runtime.graphs.arithmetic import IN_UINT8
from whitener_edge.runtime.graphs.frame_format import COMMON_RULE, CONTROLS, FrameFormat
from whitener_edge.runtime.graphs.pixels.packing import BlockValue, Packing, repacked
from whitener_edge.runtime.graphs.splicing import Picture, YuvBlocks
from whitener_edge.runtime.graphs.tensor import GraphTensor
from whitener_edge.runtime.manifest import SizeRule


def control(graph_part: GraphTensor, name: str) -> GraphTensor:
    return graph_part.sibling("controls").take([CONTROLS.index(name)], axis=0)


class StoredPixels:
    """Converts with one matrix for each block, which suits every layout but Bayer.

    Args:
        frame: the stored values, in float unless `stays_uint8`.
        rule: the model's size rule.

    Attributes:
        noisy: the model's input.
    """

    def __init__(
        self, frame: GraphTensor, form: FrameFormat, rule: SizeRule, stays_uint8: bool
    ) -> None:
        self._form, self._model_rule, self._stays_uint8 = form, rule, stays_uint8
        self._is_plain = form.layout.name in ("bgr", "grey")
        self._is_scaled = form.is_scaled_at_once or form.dtype == "float32"  # from 0 to 1 already
        self._rule = rule if self._is_plain else COMMON_RULE
        self._packing = Packing(form, self._rule, form.layout)
        black = float(ValueRange.of_sensor(form.layout.black_level or 0, 255).black)
        self._black = frame.sibling("black") if form.deep else black
        self._span = frame.sibling("span") if form.deep else 255 - black
        self._values = self._packing.blocks_of(frame)
        self._scaled = self._from_values(self._values)
        self.noisy = self._seen(frame)

    def finished(self, result: Picture) -> GraphTensor:
        """Return the frame that has the model's change, in the type of the given `frame`."""
        form = self._form
        if form.blend or form.dtype == "float32" or not (self._is_plain or form.in_uint8):
            change = self._from_model(result.floats.clip(0.0, 1.0) - self.noisy.floats)
            return self._packing.frame_of(self._to_values(self._changed_by(change)))
        if not self._is_plain:
            return self._packing.frame_of(self._finished_in_uint8(result))
        if result.pixels and (result.uint8 or form.is_scaled_at_once):
            return Packing(form, COMMON_RULE).frame_of_planes([result.pixels])
        floats = result.floats if self._stays_uint8 else result.floats.clip(0.0, 1.0)
        return self._packing.frame_of(self._to_values(floats))

    def _seen(self, frame: GraphTensor) -> Picture:
        if self._is_plain:
            return Picture(self._scaled, self._values if self._stays_uint8 else None)
        matrix, zero = self._to_bgr()
        if self._form.in_uint8:
            uint8 = self._to_model(IN_UINT8.converted(self._values, matrix, zero))
            packing, yuv = self._packing, None
            if self._form.layout.is_yuv and self._rule.has_grid_of(self._model_rule):
                letters = np.array([each.letter for each in packing.samples])
                yuv = YuvBlocks(
                    self._values, (packing.rows, packing.columns), zero, matrix, letters
                )
            return Picture(IN_UINT8.to_float(uint8, signed=False), uint8, yuv=yuv)
        seen = self._scaled @ matrix.astype(np.float32)
        if self._form.layout.is_yuv:
            # More bits add a fraction to the 8-bit value, so the range is a little wider.
            levels = 256 if self._form.deep else 255
            seen = seen * (levels / 255) - (zero @ matrix / 255).astype(np.float32)
            seen = seen.clip(0.0, 1.0)
        return Picture(self._to_model(seen))

    def _changed_by(self, change: GraphTensor) -> GraphTensor:
        changed = self._scaled + self._in_region(self._stored_form_of(change))
        if self._stays_uint8:
            return changed
        # A float, or a fourth channel, may lie outside the range. It must not be moved into it.
        return changed.maximum(self._scaled.minimum(0.0)).minimum(self._scaled.maximum(1.0))

    def _stored_form_of(self, change: GraphTensor) -> GraphTensor:
        """Convert the change, with its luma and its chroma each at their own strength."""
        if self._form.model_channels == 1:
            return change * control(change, "strength") if self._form.blend else change
        matrix = self._from_bgr()
        if not self._form.blend:
            return change if self._is_plain else change @ matrix.astype(np.float32)
        to_luma = np.outer(self._form.layout.coding.luma, np.ones(COLOURS))
        # Rounded, so that a part that is zero in theory adds exactly nothing.
        luma = (np.kron(np.eye(self._rule.block**2), to_luma) @ matrix).round(12)
        parts = [
            control(change, name) * part.astype(np.float32)
            for name, part in (("strength", luma), ("chroma_strength", (matrix - luma).round(11)))
        ]
        mixed: GraphTensor = change @ (parts[0] + parts[1])
        return mixed

    def _in_region(self, change: GraphTensor) -> GraphTensor:
        """Keep the change of each value that covers only pixels inside the region."""
        if not self._form.blend:
            return change
        packing, block = self._packing, self._rule.block
        for first, last, covered, shape in (
            ("top", "bottom", [each.rows for each in packing.samples], (packing.rows, 1, 1)),
            ("left", "right", [each.columns for each in packing.samples], (packing.columns, 1)),
        ):
            corners = block * np.arange(shape[0], dtype=np.float32).reshape(1, *shape)
            starts = corners + np.array([each.start for each in covered], np.float32)
            stops = corners + np.array([each.stop for each in covered], np.float32)
            room = ((starts + 1) - control(change, first)).minimum(
                control(change, last) - (stops - 1)
            )
            change = change * room.clip(0.0, 1.0)
        return change

    def _finished_in_uint8(self, result: Picture) -> GraphTensor:
        assert self.noisy.uint8
        denoised = result.uint8 or IN_UINT8.from_float(result.floats, signed=False)
        if self._form.layout.is_yuv:
            change = self._from_model(IN_UINT8.difference(denoised, self.noisy.uint8))
            change = IN_UINT8.to_float(IN_UINT8.projected(change, self._from_bgr()))
            return IN_UINT8.from_float(self._scaled + change, signed=False)
        colours = IN_UINT8.converted(self._from_model(denoised), self._from_bgr())
        if not self._form.layout.has_alpha:
            return colours
        is_alpha = np.array(
            [255 * (each.letter == "A") for each in self._packing.samples], np.uint8
        )
        return colours.apply("BitwiseOr", self._values.apply("BitwiseAnd", is_alpha))

    def _to_bgr(self) -> tuple[Array, Array]:
        """Return the matrix from a block's values to its BGR pixels, and black at 8 bits."""
        coding, samples = self._form.layout.coding, self._packing.samples
        zeros = dict(zip("YUV", coding.zero, strict=True))
        return self._spread(coding.to_bgr.T), np.array(
            [zeros.get(each.letter, 0) for each in samples]
        )

    def _from_bgr(self) -> Array:
        """Return the matrix from a change of a block's BGR pixels to a change of its values."""
        areas = [len(each.rows) * len(each.columns) for each in self._packing.samples]
        return np.asarray(self._spread(np.linalg.inv(self._form.layout.coding.to_bgr)).T / areas)

    def _spread(self, yuv: Array) -> Array:
        """Return a row for each value, with its B, G and R weights at each pixel it covers."""
        weights = dict(zip("YUVBGR", (*yuv, *np.eye(COLOURS)), strict=True))
        samples, block = self._packing.samples, self._rule.block
        matrix = np.zeros((len(samples), block, block, COLOURS))
        for row, sample in zip(matrix, samples, strict=True):
            row[np.ix_(sample.rows, sample.columns)] = weights.get(self._colour_of(sample), 0)
        return matrix.reshape(len(samples), -1)

    def _colour_of(self, sample: BlockValue) -> str:
        return sample.letter

    def _from_values(self, values: GraphTensor) -> GraphTensor:
        if self._stays_uint8:
            return IN_UINT8.to_float(values, signed=False)
        if self._is_scaled:
            return values
        return (values - self._black if self._black else values) / self._span

    def _to_values(self, scaled: GraphTensor) -> GraphTensor:
        if self._stays_uint8:
            return IN_UINT8.from_float(scaled, signed=False)
        if self._is_scaled:
            return scaled
        values = (scaled * self._span).apply("Round")
        return values + self._black if self._black else values

    def _to_model(self, blocks: GraphTensor) -> GraphTensor:
        return repacked(blocks, self._form, self._rule, self._model_rule)

    def _from_model(self, blocks: GraphTensor) -> GraphTensor:
        return repacked(blocks, self._form, self._model_rule, self._rule)
