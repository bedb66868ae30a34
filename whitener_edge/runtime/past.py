"""What a stream keeps of its earlier frames. It stays where the backend works."""

from onnx import helper

from whitener_edge.runtime.backends.base import Backend, Program, Tensors
from whitener_edge.runtime.graph_builder import NEXT
from whitener_edge.runtime.merging import Merge


class State:
    """Of one strip. A call reads one set of tensors and writes the other."""

    def __init__(self, merge: Merge, backend: Backend) -> None:
        self._now, self._next = (
            {
                name: backend.zeros(shape, helper.tensor_dtype_to_np_dtype(element))
                for name, (element, shape) in merge.state.items()
            }
            for _ in range(2)
        )

    def call(self, program: Program, inputs: Tensors, outputs: Tensors) -> None:
        written = {NEXT + name: tensor for name, tensor in self._next.items()}
        program({**inputs, **self._now}, {**outputs, **written})
        self._now, self._next = self._next, self._now


class Past:
    """It is forgotten when the frames change in size, type or range."""

    def __init__(self) -> None:
        self.states: dict[int, State] = {}  # by each strip's first row
        self._kind: object = None

    def expect(self, kind: object) -> None:
        if kind != self._kind:
            self._kind, self.states = kind, {}
