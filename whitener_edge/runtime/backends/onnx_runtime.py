"""ONNX Runtime, on the CPU or through its CUDA provider."""

import ctypes
import logging
import os
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakSet

# ONNX Runtime reports usage to its maker unless this is set when it loads. A clinical device must
# not make connections that nobody asked for.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx
import onnxruntime

from whitener_edge.errors import BackendError, FrameError, NotInstalledError, first_line
from whitener_edge.runtime.backends.base import Backend, Program, Tensors, shape_and_type
from whitener_edge.runtime.backends.cuda_driver import Gpu
from whitener_edge.runtime.backends.device_arrays import DeviceArray
from whitener_edge.runtime.cores import usable_cores
from whitener_edge.runtime.manifest import Precision, Target

_log = logging.getLogger(__name__)
_OLDEST = (1, 32)
_MOST_USEFUL_THREADS = 8
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_sessions: WeakSet[onnxruntime.InferenceSession] = WeakSet()


def _keep_inherited_sessions() -> None:
    """Never free a session after a fork: it would wait for threads that no longer exist."""
    for session in _sessions:
        # Keeps the session alive even at exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


onnxruntime.disable_telemetry_events()  # in case the host program loaded it first
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_keep_inherited_sessions)


def open_session(
    model: onnx.ModelProto,
    threads: int | None = None,
    target: Target = "cpu",
    providers: tuple[Any, ...] = (_CPU,),
) -> onnxruntime.InferenceSession:
    """On the CPU, a graph for TensorRT is simulated. That is slow, but gives the same picture."""
    options = onnxruntime.SessionOptions()
    # ONNX Runtime's default thread count ignores the affinity mask.
    options.intra_op_num_threads = threads or min(usable_cores(), _MOST_USEFUL_THREADS)
    # Spinning threads would save about 0.3 ms per call, but take cores from capture and encoding.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if target == "tensorrt":
        # Fused into integer kernels, 8-bit weights would saturate on a CPU without VNNI.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    # The memory pattern is allocated in addition to the first run's memory: 100 MB more at 1080p.
    options.enable_mem_pattern = False
    if _CPU not in providers:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, list(providers))
    except Exception as error:  # ONNX Runtime's exceptions have no common base class
        raise BackendError(f"ONNX Runtime cannot load the model: {first_line(error)}") from error
    _sessions.add(session)
    return session


class OnnxRuntime(Backend):
    name = "onnxruntime"
    device = "cpu"
    supported: tuple[Precision, ...] = ("fp32", "fp16", "int8")
    # On a CPU, FP16 is computed in FP32. It is useful only to preview what a GPU will show.
    preferred: tuple[Precision, ...] = ("int8", "fp32")

    def __init__(self, threads: int | None = None, target: Target = "cpu") -> None:
        self._threads = threads
        self.target = target
        self.rearranges_bytes = target == "cpu"

    def load(self, model: onnx.ModelProto) -> Program:
        return _Program(model, partial(open_session, model, self._threads, self.target))


class OnnxRuntimeCuda(Backend):
    name = "onnxruntime"
    target: Target = "tensorrt"
    supported: tuple[Precision, ...] = ("fp32", "fp16")  # it has no integer convolutions
    preferred: tuple[Precision, ...] = ("fp16", "fp32")

    def __init__(self, gpu: Gpu) -> None:
        if _CUDA not in onnxruntime.get_available_providers():
            raise NotInstalledError(
                "ONNX Runtime has no CUDA provider; replace onnxruntime with onnxruntime-gpu"
            )
        # Replacing the package by hand escapes our requirement. Older releases run some of our
        # operations on the CPU, and some abort on an Orin that has cores offline.
        if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < _OLDEST:
            raise BackendError(f"onnxruntime-gpu is {onnxruntime.__version__}; upgrade it to 1.32")
        self.device = gpu.name

    def load(self, model: onnx.ModelProto) -> Program:
        # TF32 holds 11 bits, too few for the pixels of a deep frame.
        cuda, is_mixed = (_CUDA, {"use_tf32": "0"}), False
        try:
            session = open_session(model, 1, self.target, (cuda,))
        except BackendError:
            session, is_mixed = open_session(model, 1, self.target, (cuda, _CPU)), True
        if session.get_providers()[0] != _CUDA:  # it falls back to the CPU without an error
            raise BackendError(
                "ONNX Runtime cannot start its CUDA provider; install the CUDA and cuDNN "
                "versions that it was built for"
            )
        if is_mixed:
            _log.warning(
                "ONNX Runtime runs part of the model on the CPU; the other GPU backends do not"
            )
        return _Program(model, lambda: session)

    def zeros(self, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> DeviceArray:
        zeros = np.zeros(shape, dtype).reshape(-1).view(np.uint8)
        value = onnxruntime.OrtValue.ortvalue_from_numpy(zeros, "cuda", 0)
        return DeviceArray.of_bytes(value.data_ptr(), len(zeros), value)


class _Program:
    def __init__(
        self, model: onnx.ModelProto, new_session: Callable[[], onnxruntime.InferenceSession]
    ) -> None:
        self._new_session = new_session
        self._session, self._process = new_session(), os.getpid()
        ends = (*model.graph.input, *model.graph.output)
        self._forms = {tensor.name: shape_and_type(tensor) for tensor in ends}

    def __call__(self, inputs: Tensors, outputs: Tensors) -> None:
        if self._process != os.getpid():  # after a fork, the session has lost its threads
            self._session, self._process = self._new_session(), os.getpid()
        binding = self._session.io_binding()
        for bind, tensors in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
            for name, tensor in tensors.items():
                shape, dtype = self._forms[name]
                if not isinstance(tensor, DeviceArray):
                    bind(name, "cpu", 0, dtype.type, shape, tensor.ctypes.data)
                elif tensor.pitch == tensor.row_bytes:
                    bind(name, "cuda", 0, dtype.type, shape, tensor.address)
                else:
                    raise FrameError("ONNX Runtime needs a frame on the GPU to be contiguous")
        try:
            self._session.run_with_iobinding(binding)
        except Exception as error:
            raise BackendError(f"ONNX Runtime cannot run the model: {first_line(error)}") from error
        binding.synchronize_outputs()
