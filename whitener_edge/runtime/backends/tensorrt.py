"""Running TensorRT engines, with pycuda for the context, streams and memory."""

import importlib
import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx

from whitener_edge.errors import first_line
from whitener_edge.extras import missing_extra
from whitener_edge.runtime.backends.base import Backend, Program, Tensors, shape_and_type
from whitener_edge.runtime.backends.cuda_driver import Gpu
from whitener_edge.runtime.backends.device_arrays import DeviceArray
from whitener_edge.runtime.backends.engines import Engines
from whitener_edge.runtime.backends.lanes import Lanes, copy_bytes
from whitener_edge.runtime.manifest import Precision, Target


class TensorRt(Backend):
    name = "tensorrt"
    target: Target = "tensorrt"
    supported: tuple[Precision, ...] = ("fp32", "fp16", "int8")
    preferred: tuple[Precision, ...] = ("int8", "fp16", "fp32")
    loads_slowly = True

    def __init__(self, gpu: Gpu) -> None:
        self.device = gpu.name
        self.engines = Engines(gpu)
        self._mapped = gpu.shares_memory
        try:
            self._cuda: Any = importlib.import_module("pycuda.driver")
        except ImportError as error:
            raise missing_extra(
                "tensorrt", "the tensorrt backend", f"pycuda ({first_line(error)})"
            ) from error
        self._cuda.init()
        # The primary context is shared with TensorRT and the host program's other CUDA libraries.
        self._context = self._cuda.Device(0).retain_primary_context()

    def load(self, model: onnx.ModelProto) -> Program:
        graph = model.SerializeToString()
        with self._current():
            loaded = list(self.engines.load(graph))

            def new_lane() -> Program:
                context = self.engines.new_context(loaded[0], graph)
                return _EngineLane(self._cuda, self.engines, context, model.graph, self._mapped)

            lanes = Lanes(new_lane)

        def program(inputs: Tensors, outputs: Tensors) -> None:
            with self._current():
                lanes(inputs, outputs)

        weakref.finalize(program, self._free, lanes.idle, loaded)
        return program

    def zeros(self, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> DeviceArray:
        count = math.prod(shape) * dtype.itemsize
        with self._current():
            memory = [self._cuda.mem_alloc(count)]
            self._cuda.memset_d8(int(memory[0]), 0, count)
        tensor = DeviceArray.of_bytes(int(memory[0]), count, None)
        weakref.finalize(tensor, self._free, [], memory)
        return tensor

    def close(self) -> None:
        self.engines.cancelled.set()

    def _free(self, lanes: list[Program], loaded: list[Any]) -> None:
        """Free with the context current. Otherwise pycuda leaks the memory."""
        with self._current():
            lanes.clear()
            while loaded:
                del loaded[0]

    @contextmanager
    def _current(self) -> Iterator[None]:
        self._context.push()
        try:
            yield
        finally:
            self._cuda.Context.pop()


class _TensorMemory:
    """One tensor's pinned host memory and its GPU memory. On a Jetson they are the same memory."""

    def __init__(self, cuda: Any, tensor: onnx.ValueInfoProto, mapped: bool) -> None:
        shape, dtype = shape_and_type(tensor)
        flags = cuda.host_alloc_flags.DEVICEMAP if mapped else 0
        self.host = cuda.pagelocked_empty(shape or (1,), dtype, mem_flags=flags)
        self._memory = (
            self.host.base.get_device_pointer() if mapped else cuda.mem_alloc(self.host.nbytes)
        )
        self.address = int(self._memory)


class _EngineLane:
    def __init__(
        self,
        cuda: Any,
        engines: Engines,
        context: tuple[Any, ...],
        graph: onnx.GraphProto,
        mapped: bool,
    ) -> None:
        self._cuda, self._engines, self._mapped = cuda, engines, mapped
        self._context, *self._kept_alive = context
        self._stream = cuda.Stream()
        self._buffers = {
            end.name: _TensorMemory(cuda, end, mapped) for end in (*graph.input, *graph.output)
        }
        for name, buffer in self._buffers.items():
            engines.checked(self._context.set_tensor_address(name, buffer.address), f"bind {name}")

    def __call__(self, inputs: Tensors, outputs: Tensors) -> None:
        try:
            self._enqueue(inputs, outputs)
        finally:
            self._stream.synchronize()
        for name, tensor in outputs.items():
            if not isinstance(tensor, DeviceArray):
                copy_bytes(tensor, self._buffers[name].host)

    def _enqueue(self, inputs: Tensors, outputs: Tensors) -> None:
        for name, tensor in inputs.items():
            buffer = self._buffers[name]
            if isinstance(tensor, DeviceArray):
                self._copy_rows(
                    tensor, (tensor.address, tensor.pitch), (buffer.address, tensor.row_bytes)
                )
                continue
            copy_bytes(buffer.host, tensor)
            if not self._mapped:
                self._cuda.memcpy_htod_async(buffer.address, buffer.host, self._stream)
        self._engines.checked(self._context.execute_async_v3(self._stream.handle), "run its engine")
        for name, tensor in outputs.items():
            buffer = self._buffers[name]
            if isinstance(tensor, DeviceArray):
                self._copy_rows(
                    tensor, (buffer.address, tensor.row_bytes), (tensor.address, tensor.pitch)
                )
            elif not self._mapped:
                self._cuda.memcpy_dtoh_async(buffer.host, buffer.address, self._stream)

    def _copy_rows(
        self, rows: DeviceArray, source: tuple[int, int], target: tuple[int, int]
    ) -> None:
        """`source` and `target` are each an address and a pitch."""
        copy = self._cuda.Memcpy2D()
        copy.set_src_device(source[0])
        copy.set_dst_device(target[0])
        copy.src_pitch, copy.dst_pitch = source[1], target[1]
        copy.width_in_bytes, copy.height = rows.row_bytes, rows.shape[0]
        copy(self._stream)
