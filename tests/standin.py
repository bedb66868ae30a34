"""Stand-ins for NVIDIA's driver, pycuda and TensorRT, so that the real backend runs without a GPU.

They are strict where the real ones fail silently: work on a stream waits until it is synchronised,
every call needs the context to be current, and only pinned memory can be copied. Graphs run on
ONNX Runtime. `test_bindings.py` checks the names here against the real libraries.
"""

import ctypes
import enum
import sys
import threading
import weakref
from collections import Counter
from types import ModuleType, SimpleNamespace

import numpy as np
import onnx

from whitener_edge.runtime.backends import cuda_driver
from whitener_edge.runtime.backends.base import shape_and_type
from whitener_edge.runtime.backends.onnx_runtime import open_session


class Machine:
    """What the tests set and watch. `install` makes a new one."""

    def __init__(self):
        self.gpu_name, self.integrated = b"Stand-in GPU", False
        self.counts = Counter()
        self.may_build = threading.Event()
        self.may_build.set()
        self.build_error = None
        self.refuses = lambda graph: True  # which graphs get that error
        self.engine_tag = b"engine 1:"
        self.spoil = lambda graph, result: result
        self.on_execute = lambda: None
        self.timings_loaded = []
        self.streams = weakref.WeakValueDictionary()
        self.thread = threading.local()


machine = Machine()


def memory_at(address, size):
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


def need_context():
    assert getattr(machine.thread, "depth", 0), "no CUDA context is current on this thread"


class Driver:
    def __getattr__(self, function):
        def call(*arguments):
            if function == "cuDeviceGetName":
                arguments[0].value = machine.gpu_name
            elif function == "cuDeviceGetAttribute":
                arguments[0].contents.value = {18: machine.integrated, 75: 8, 76: 7}[arguments[1]]
            elif function == "cuDriverGetVersion":
                arguments[0].contents.value = 12060
            elif function == "cuStreamSynchronize" and arguments[0].value in machine.streams:
                machine.streams[arguments[0].value].drain()
            return 0

        return call


class Context:
    def push(self):
        machine.thread.depth = getattr(machine.thread, "depth", 0) + 1

    @staticmethod
    def pop():
        need_context()
        machine.thread.depth -= 1


class Device:
    def __init__(self, number):
        assert machine.counts["init"], "pycuda is not initialised"

    def retain_primary_context(self):
        return Context()


class Queue:
    def __init__(self):
        self._work, self.handle = [], id(self)
        machine.streams[self.handle] = self

    def put(self, work):
        self._work.append(work)

    def drain(self):
        while self._work:
            self._work.pop(0)()


class Stream(Queue):
    def synchronize(self):
        need_context()
        self.drain()


class DeviceAllocation:
    def __init__(self, size):
        need_context()
        memory, self._machine = np.full(size + 256, 0xCD, np.uint8), machine
        self._bytes = memory[-memory.ctypes.data % 256 :][:size]  # aligned, as CUDA's is
        machine.counts["allocated"] += 1

    def __int__(self):
        return self._bytes.ctypes.data

    def __del__(self):
        self._machine.counts[
            "freed" if getattr(self._machine.thread, "depth", 0) else "leaked"
        ] += 1


class PagelockedHostAllocation(bytearray):
    def get_device_pointer(self):
        assert self._mapped, "the memory is not mapped"
        return np.frombuffer(self, np.uint8).ctypes.data


def pagelocked_empty(shape, dtype, mem_flags=0):
    need_context()
    machine.counts["pinned"] += 1
    memory = PagelockedHostAllocation(b"\xab" * (int(np.prod(shape)) * np.dtype(dtype).itemsize))
    memory._mapped = mem_flags == host_alloc_flags.DEVICEMAP
    return np.ndarray(shape, dtype, memory)


def _copy(stream, address, host, to_device):
    need_context()
    assert isinstance(host.base, PagelockedHostAllocation), "the host memory is not pinned"
    machine.counts["transfers"] += host.nbytes > 32  # the controls do not count
    ends = memory_at(address, host.nbytes), host.reshape(-1).view(np.uint8)
    stream.put(lambda: np.copyto(*(ends if to_device else ends[::-1])))


def _fill(address, value, size):
    need_context()
    memory_at(address, size).fill(value)


class Memcpy2D:
    src_pitch = dst_pitch = width_in_bytes = height = None

    def set_src_device(self, address):
        self._source = address

    def set_dst_device(self, address):
        self._target = address

    def __call__(self, stream):
        def copy():
            for row in range(self.height):
                target, source = (
                    self._target + row * self.dst_pitch,
                    self._source + row * self.src_pitch,
                )
                ctypes.memmove(target, source, self.width_in_bytes)

        need_context()
        machine.counts["device copies"] += 1
        stream.put(copy)


host_alloc_flags = enum.IntEnum("host_alloc_flags", {"DEVICEMAP": 2})
PYCUDA = {
    "init": lambda: machine.counts.update(["init"]),
    "mem_alloc": lambda size: DeviceAllocation(size),
    "memset_d8": _fill,
    "memcpy_htod_async": lambda address, host, stream: _copy(stream, address, host, True),
    "memcpy_dtoh_async": lambda host, address, stream: _copy(stream, address, host, False),
} | {
    each.__name__: each
    for each in (
        Context, Device, Stream, Memcpy2D, DeviceAllocation, PagelockedHostAllocation,
        pagelocked_empty, host_alloc_flags,
    )
}  # fmt: skip


class ILogger:
    INTERNAL_ERROR, ERROR = range(2)


class IProgressMonitor:
    pass


class INetworkDefinition:
    num_inputs = property(lambda self: len(self._model.graph.input))

    def get_input(self, number):
        tensor = self._model.graph.input[number]
        return SimpleNamespace(name=tensor.name, shape=shape_and_type(tensor)[0])


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network

    def parse(self, graph):
        self._network._model = onnx.load_model_from_string(graph)
        return True


class IOptimizationProfile:
    def __init__(self):
        self._names = set()

    def set_shape(self, name, least, usual, most):
        self._names.add(name)


class ITimingCache:
    def serialize(self):
        return memoryview(b"timings")


class IBuilderConfig:
    progress_monitor = None

    def clear_flag(self, flag):
        self._cleared = flag

    def add_optimization_profile(self, profile):
        self._profile = profile

    def create_timing_cache(self, stored):
        machine.timings_loaded.append(stored)
        return ITimingCache()

    def set_timing_cache(self, cache, ignore_mismatch):
        return True


class Builder:
    def __init__(self, logger):
        self._logger = logger

    def create_network(self, flags):
        assert flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED
        return INetworkDefinition()

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network, config):
        need_context()
        assert config._cleared == BuilderFlag.TF32
        assert config._profile._names == {tensor.name for tensor in network._model.graph.input}
        while not machine.may_build.wait(0.01):
            if not config.progress_monitor.step_complete("build", 0):
                machine.counts["cancelled"] += 1
                return None
        machine.counts["attempts"] += 1
        if machine.build_error and machine.refuses(network._model.graph):
            return self._logger.log(ILogger.ERROR, machine.build_error)
        machine.counts["builds"] += 1
        return memoryview(machine.engine_tag + network._model.SerializeToString())


class Runtime:
    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, plan):
        need_context()
        if not plan.startswith(machine.engine_tag):
            return None
        return ICudaEngine(onnx.load_model_from_string(plan.removeprefix(machine.engine_tag)))


class ICudaEngine:
    def __init__(self, model):
        self._graph, self._session = model.graph, open_session(model, target="tensorrt")

    def create_execution_context(self):
        need_context()
        return IExecutionContext(self._graph, self._session)


class IExecutionContext:
    def __init__(self, graph, session):
        self._graph, self._session, self._addresses = graph, session, {}

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def execute_async_v3(self, stream_handle):
        need_context()
        machine.streams[stream_handle].put(self._run)
        return True

    def _run(self):
        machine.on_execute()
        results = self._session.run(None, {end.name: self._array(end) for end in self._graph.input})
        for end, result in zip(self._graph.output, results, strict=True):
            self._array(end)[...] = machine.spoil(self._graph, result)

    def _array(self, end):
        shape, dtype = shape_and_type(end)
        size = int(np.prod(shape)) * dtype.itemsize
        return memory_at(self._addresses[end.name], size).view(dtype).reshape(shape)


BuilderFlag = enum.IntEnum("BuilderFlag", ["TF32"])
NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", ["STRONGLY_TYPED"])
TENSORRT = {
    each.__name__: each
    for each in (
        ILogger, IProgressMonitor, INetworkDefinition, OnnxParser, IOptimizationProfile,
        ITimingCache, IBuilderConfig, Builder, Runtime, ICudaEngine, IExecutionContext, BuilderFlag,
        NetworkDefinitionCreationFlag,
    )
}  # fmt: skip


class GpuArray:
    """An array of some GPU library. Its values arrive only once its stream has been waited for."""

    def __init__(self, values):
        self._values, self._stream, arriving = values, Queue(), values.copy()
        values[...] = 0
        self._stream.put(lambda: np.copyto(values, arriving))

    @property
    def __cuda_array_interface__(self):
        return self._values.__array_interface__ | {"stream": self._stream.handle}

    def get(self):
        self._stream.drain()
        return self._values


def empty_like(array):
    return GpuArray(np.empty(array._values.shape, array._values.dtype))


def install(monkeypatch):
    global machine
    machine = Machine()
    modules = {
        "tensorrt": TENSORRT | {"__version__": "10.13.3"},
        "pycuda": {},
        "pycuda.driver": PYCUDA,
    }
    for name, contents in modules.items():
        module = ModuleType(name)
        vars(module).update(contents)
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(cuda_driver, "_driver", Driver)
    monkeypatch.setattr(cuda_driver, "_primary_context", ctypes.c_void_p)
    return machine
