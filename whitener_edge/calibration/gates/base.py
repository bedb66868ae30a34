"""What all gates share: each measures a graph, and compares that with the same for FP32."""

from abc import ABC, abstractmethod
from functools import cached_property

import onnx

from whitener_edge.runtime.manifest import GateRow, Target


class Gate[Measured](ABC):
    def __init__(self, core: onnx.ModelProto) -> None:
        self._core = core

    @cached_property
    def reference(self) -> Measured:
        """The measurements of the FP32 graph."""
        return self.measure(self._core, "cpu")

    def __call__(self, name: str, graph: onnx.ModelProto, target: Target) -> list[GateRow]:
        return self.compare(name, self.measure(graph, target), self.reference)

    @abstractmethod
    def measure(self, graph: onnx.ModelProto, target: Target) -> Measured: ...

    @abstractmethod
    def compare(self, name: str, got: Measured, wanted: Measured) -> list[GateRow]:
        """Return one row for each check. `name` is the name of the graph."""
