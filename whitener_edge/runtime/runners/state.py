"""What a stream keeps of its earlier frames. The tensors stay on the backend's device."""

import numpy as np
from onnx import helper

from whitener_edge.frames.value_range import ValueRange
from whitener_edge.runtime.backends.base import Backend, Program, Tensors
from whitener_edge.runtime.graphs.builder import NEXT
from whitener_edge.runtime.graphs.temporal.merge import RESCALING, TemporalGraph

_TONES = (0.35, 0.75)


class StripState:
    """The state of one strip of the frame. A call reads one set of tensors and writes the other."""

    def __init__(self, temporal: TemporalGraph, backend: Backend) -> None:
        self._now, self._next = (
            {
                name: backend.zeros(shape, helper.tensor_dtype_to_np_dtype(element))
                for name, (element, shape) in temporal.state.items()
            }
            for _ in range(2)
        )

    def call(self, program: Program, inputs: Tensors, outputs: Tensors) -> None:
        written = {NEXT + name: tensor for name, tensor in self._next.items()}
        program({**inputs, **self._now}, {**outputs, **written})
        self._now, self._next = self._next, self._now


class StreamState:
    """It is reset when the frames change in size or type, and rescaled when their range changes."""

    def __init__(self) -> None:
        self.strips: dict[int, StripState] = {}  # by each strip's first row
        self.rescaling: Tensors = {}  # the graph's rescaling inputs for the current frame
        self._kind: object = None

    def expect(self, kind: object, values: ValueRange, gamma: float = 1) -> None:
        """`gamma` is the one that the graph applies to the values, and so to its state."""
        if kind != self._kind:
            self._kind, self.strips, self._values = kind, {}, values
        old, self._values = self._values, values
        gain, offset = old.span / values.span, (old.black - values.black) / values.span
        if gamma != 1 and old != values:  # use the line that fits at two mid-tones
            dark, bright = (max(0, gain * tone**gamma + offset) ** (1 / gamma) for tone in _TONES)
            gain = (bright - dark) / (_TONES[1] - _TONES[0])
            offset = dark - gain * _TONES[0]
        self.rescaling = {
            name: np.array(factor, np.float32)
            for name, factor in zip(RESCALING, (gain, offset), strict=True)
        }
