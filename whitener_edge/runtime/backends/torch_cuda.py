"""Torch on a CUDA GPU, for machines without TensorRT."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from types import SimpleNamespace

import numpy as np
import onnx
import torch
from torch import Tensor

from whitener_edge.arrays import Array
from whitener_edge.errors import NotInstalledError
from whitener_edge.networks.replay import Replay
from whitener_edge.runtime.backends.base import Backend, Program, Tensors, shape_and_type
from whitener_edge.runtime.backends.cuda_driver import Gpu
from whitener_edge.runtime.backends.device_arrays import DeviceArray
from whitener_edge.runtime.backends.lanes import Lanes
from whitener_edge.runtime.backends.torch_graphs import TorchGraph, network_core
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.manifest import Precision, Target

_DEVICE = "cuda:0"
_tuning = Lock()  # `_tuned` changes settings of the whole process


class TorchCuda(Backend):
    name = "torch"
    target: Target = "tensorrt"
    supported: tuple[Precision, ...] = ("fp32", "fp16")
    preferred: tuple[Precision, ...] = ("fp16", "fp32")
    rearranges_bytes = True

    def __init__(self, gpu: Gpu) -> None:
        if not torch.cuda.is_available():
            raise NotInstalledError(
                f"torch {torch.__version__} cannot use this GPU; install a CUDA build of it"
            )
        self.device = gpu.name

    def core(self, bundle: Bundle, precision: Precision) -> onnx.ModelProto:
        return network_core(bundle, precision)

    def load(self, model: onnx.ModelProto) -> Program:
        graph = TorchGraph(model, _DEVICE)
        torch.cuda.current_stream(_DEVICE).synchronize()  # lanes read the weights on other streams
        return Lanes(lambda: _TorchLane(graph, model.graph))

    def zeros(self, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> DeviceArray:
        with torch.inference_mode(False):
            zeros = torch.zeros(
                math.prod(shape) * dtype.itemsize, dtype=torch.uint8, device=_DEVICE
            )
        torch.cuda.current_stream(_DEVICE).synchronize()
        return DeviceArray.of_bytes(zeros.data_ptr(), len(zeros), zeros)


class _TorchLane:
    def __init__(self, graph: TorchGraph, ends: onnx.GraphProto) -> None:
        forms = {end.name: shape_and_type(end) for end in (*ends.input, *ends.output)}
        self._stream = torch.cuda.Stream(_DEVICE)
        # Tensors made in a caller's inference mode could not be written to outside it.
        with _tuning, torch.inference_mode(False), torch.cuda.stream(self._stream), _tuned():
            # Fill with ones: a trial run with a span of 0 would give NaN, and gather from invalid
            # indices.
            self._host = {
                name: torch.from_numpy(np.ones(*form)).pin_memory() for name, form in forms.items()
            }
            self._host_bytes = {
                name: _host_bytes(each.numpy()) for name, each in self._host.items()
            }
            self._device = {name: tensor.to(_DEVICE) for name, tensor in self._host.items()}
            inputs = {end.name: self._device[end.name] for end in ends.input}
            results = (
                self._device
            )  # not `self`: a cycle would keep the GPU memory until a collection

            def work() -> None:
                for name, tensor in graph(inputs).items():
                    results[name].copy_(tensor)

            self._replay = Replay(work).recorded()
            self._stream.synchronize()

    def __call__(self, inputs: Tensors, outputs: Tensors) -> None:
        try:
            with torch.cuda.stream(self._stream):
                self._enqueue(inputs, outputs)
        finally:
            self._stream.synchronize()
        for name, tensor in outputs.items():
            if not isinstance(tensor, DeviceArray):
                _host_bytes(tensor).copy_(self._host_bytes[name])

    def _enqueue(self, inputs: Tensors, outputs: Tensors) -> None:
        for name, tensor in inputs.items():
            if isinstance(tensor, DeviceArray):
                self._rows_like(tensor, name).copy_(_rows(tensor))
            else:
                self._host_bytes[name].copy_(_host_bytes(tensor))
                self._device[name].copy_(self._host[name], non_blocking=True)
        self._replay()
        for name, tensor in outputs.items():
            if isinstance(tensor, DeviceArray):
                _rows(tensor).copy_(self._rows_like(tensor, name))
            else:
                self._host[name].copy_(self._device[name], non_blocking=True)

    def _rows_like(self, tensor: DeviceArray, name: str) -> Tensor:
        return self._device[name].view(tensor.shape[0], -1).view(torch.uint8)


def _host_bytes(array: Array) -> Tensor:
    """Wrap an array for torch's copy, which uses every core. This avoids its read-only warning."""
    flat = {"data": (array.ctypes.data, False), "shape": (array.nbytes,), "typestr": "|u1"}
    return torch.from_numpy(np.asarray(SimpleNamespace(__array_interface__=flat)))


def _rows(array: DeviceArray) -> Tensor:
    return torch.as_tensor(array, device=_DEVICE)


@contextmanager
def _tuned() -> Iterator[None]:
    """Apply torch settings while kernels are recorded, and then restore the host program's."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    before = matmul.fp32_precision, cudnn.benchmark
    # TF32 holds 11 bits, too few for the pixels of a deep frame.
    matmul.fp32_precision, cudnn.benchmark = "ieee", True
    try:
        yield
    finally:
        matmul.fp32_precision, cudnn.benchmark = before
