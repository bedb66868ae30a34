"""Backends run graphs. They know named tensors, and nothing about denoising."""

from collections.abc import Mapping
from typing import Protocol

import onnx

from whitener_edge.arrays import Array
from whitener_edge.errors import ArgumentError, BackendError
from whitener_edge.runtime.backends.onnx_runtime import OnnxRuntime
from whitener_edge.runtime.manifest import Target


class Program(Protocol):
    def __call__(self, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> None:
        """Run the graph, filling `outputs`. All arrays are contiguous. Threads may share it."""


class Backend(Protocol):
    name: str
    device: str
    target: Target

    def load(self, model: onnx.ModelProto) -> Program: ...


def open_backend(name: str, threads: int | None = None) -> Backend:
    if name in ("auto", "onnxruntime"):
        return OnnxRuntime(threads)
    if name in ("tensorrt", "torch"):
        raise BackendError(f"this release has no {name} backend; use auto or onnxruntime")
    raise ArgumentError(f"unknown backend {name!r}; use auto or onnxruntime")
