"""What a wrapped graph is built for, and the inputs that follow from that."""

import math
from dataclasses import dataclass

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.frames.blend import Blend, Region
from whitener_edge.frames.blocks import BLOCK
from whitener_edge.frames.checks import MAX_SIDE
from whitener_edge.frames.pixel_layouts import BGR, PixelLayout
from whitener_edge.runtime.graphs.temporal.designs import MergeDesign
from whitener_edge.runtime.graphs.temporal.merge import MULTIPLE, TemporalGraph
from whitener_edge.runtime.manifest import SizeRule

# The blocks of the temporal merge, and of every conversion of pixels.
COMMON_RULE = SizeRule(block=BLOCK, multiple=MULTIPLE, reach=0)
# The values of the input `controls`, in order.
CONTROLS = ("strength", "chroma_strength", "temporal_strength", "left", "top", "right", "bottom")
_EVERYWHERE = Region(0, 0, MAX_SIDE, MAX_SIDE)


@dataclass(frozen=True)
class FrameFormat:
    height: int
    width: int
    layout: PixelLayout = BGR
    dtype: str = "uint8"  # uint16 and float32 add the scalar inputs `black` and `span`
    blend: bool = False  # adds the input `controls`
    # A uint16 frame is passed as pairs of bytes, since TensorRT has no uint16 and floats would
    # double the transfer.
    byte_pairs: bool = False
    # The design of the temporal merge, whose state is then among the inputs and outputs.
    temporal: MergeDesign | None = None
    # Use the operations that are fastest in ONNX Runtime on a CPU.
    for_cpu: bool = False

    @property
    def deep(self) -> bool:
        return self.dtype != "uint8"

    @property
    def keeps_outliers(self) -> bool:
        """Whether the graph keeps the values outside the range. On a CPU, numpy does that."""
        return self.byte_pairs and not self.layout.has_fixed_range

    @property
    def is_scaled_at_once(self) -> bool:
        """Whether one operation at each end converts between the frame and floats from 0 to 1."""
        return self.for_cpu and self.dtype == "uint16" and not self.layout.bayer_order

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape_for(self.height, self.width)

    @property
    def tensor_shape(self) -> tuple[int, ...]:
        """The shape of the graph's `frame` and `result`."""
        return (self.shape[0], math.prod(self.shape[1:]), 2) if self.byte_pairs else self.shape

    @property
    def model_channels(self) -> int:
        return 1 if self.layout.name == "grey" else 3

    @property
    def in_uint8(self) -> bool:
        """Whether the work around the network uses ONNX Runtime's integer kernels."""
        return self.for_cpu and not self.deep and not self.layout.bayer_order

    @property
    def temporal_graph(self) -> TemporalGraph:
        assert self.temporal
        size = self.padded_size(COMMON_RULE)
        return TemporalGraph(
            self.temporal, 1, *size, self.model_channels, self.in_uint8, rescales=self.deep
        )

    def padded_size(self, rule: SizeRule) -> tuple[int, int]:
        return self.height + -self.height % rule.multiple, self.width + -self.width % rule.multiple


def controls_of(blend: Blend, first_row: int = 0) -> Array:
    """Return the input `controls`, for a strip that starts at this row of the frame."""
    left, top, right, bottom = (blend.region or _EVERYWHERE).edges
    edges = (left, top - first_row, right, bottom - first_row)
    return np.array([blend.strength, blend.chroma, blend.temporal_strength, *edges], np.float32)
