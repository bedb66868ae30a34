"""Running TensorRT engines, with pycuda for the context, streams and memory."""

import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx

from whitener_edge.extras import import_if_installed, missing_extra
from whitener_edge.runtime.backends.base import Backend, Program, Tensors, shape_and_type
from whitener_edge.runtime.backends.cuda_driver import Gpu
from whitener_edge.runtime.backends.device_arrays import DeviceArray
from whitener_edge.runtime.backends.engines import Engines
from whitener_edge.runtime.backends.lanes import Lanes, copy_bytes
from whitener_edge.runtime.manifest import Precision, Target

_ALIGNMENT = 256  # of the addresses that TensorRT takes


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
        self._cuda = import_if_installed("pycuda.driver")
        if not self._cuda:
            raise missing_extra("tensorrt", "the tensorrt backend", "pycuda")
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
    """The GPU memory for one tensor. For a tensor on the host, it has pinned host memory too.

    If `mapped`, as on a Jetson, the two are the same memory. The GPU does not cache that, so it
    suits only a frame, which is read once.
    """

    def __init__(self, cuda: Any, tensor: onnx.ValueInfoProto, on_host: bool, mapped: bool) -> None:
        shape, dtype = shape_and_type(tensor)
        if on_host:
            flags = cuda.host_alloc_flags.DEVICEMAP if mapped else 0
            self.host = cuda.pagelocked_empty(shape or (1,), dtype, mem_flags=flags)
        if on_host and mapped:
            self._memory = self.host.base.get_device_pointer()
        else:
            self._memory = cuda.mem_alloc(math.prod(shape) * dtype.itemsize)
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
        self._ends = {end.name: end for end in (*graph.input, *graph.output)}
        self._buffers: dict[tuple[str, bool], _TensorMemory] = {}

    def __call__(self, inputs: Tensors, outputs: Tensors) -> None:
        buffers = self._bind(inputs, outputs)
        try:
            self._enqueue(inputs, outputs, buffers)
        finally:
            self._stream.synchronize()
        for name, tensor in outputs.items():
            if not isinstance(tensor, DeviceArray):
                copy_bytes(tensor, buffers[name].host)

    def _bind(self, inputs: Tensors, outputs: Tensors) -> dict[str, _TensorMemory]:
        """Bind each tensor where it is, if possible. Return the buffers of the others."""
        on_gpu = [each for each in inputs.values() if isinstance(each, DeviceArray)]
        buffers = {}
        for name, tensor in {**inputs, **outputs}.items():
            if isinstance(tensor, DeviceArray) and self._can_bind(
                tensor, on_gpu * (name in outputs)
            ):
                address = tensor.address
            else:
                buffers[name] = self._buffer(name, on_host=not isinstance(tensor, DeviceArray))
                address = buffers[name].address
            self._engines.checked(self._context.set_tensor_address(name, address), f"bind {name}")
        return buffers

    def _can_bind(self, tensor: DeviceArray, still_read: list[DeviceArray]) -> bool:
        # TensorRT-RTX replays a recorded CUDA graph, which holds fixed addresses.
        return not (
            self._engines.is_rtx
            or tensor.pitch != tensor.row_bytes
            or tensor.address % _ALIGNMENT
            or any(map(tensor.overlaps, still_read))
        )

    def _buffer(self, name: str, on_host: bool) -> _TensorMemory:
        if (name, on_host) not in self._buffers:
            memory = _TensorMemory(self._cuda, self._ends[name], on_host, self._mapped)
            self._buffers[name, on_host] = memory
        return self._buffers[name, on_host]

    def _enqueue(
        self, inputs: Tensors, outputs: Tensors, buffers: dict[str, _TensorMemory]
    ) -> None:
        for name in inputs.keys() & buffers.keys():
            tensor, buffer = inputs[name], buffers[name]
            if isinstance(tensor, DeviceArray):
                self._copy_rows(
                    tensor, (tensor.address, tensor.pitch), (buffer.address, tensor.row_bytes)
                )
                continue
            copy_bytes(buffer.host, tensor)
            if not self._mapped:
                self._cuda.memcpy_htod_async(buffer.address, buffer.host, self._stream)
        self._engines.checked(self._context.execute_async_v3(self._stream.handle), "run its engine")
        for name in outputs.keys() & buffers.keys():
            tensor, buffer = outputs[name], buffers[name]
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
