"""ONNX Runtime on the CPU."""

import os
from collections.abc import Mapping

# ONNX Runtime reports usage to its maker unless this is set when it loads. A clinical device must
# not make connections that nobody asked for.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnx
import onnxruntime

from whitener_edge.arrays import Array
from whitener_edge.cores import usable_cores
from whitener_edge.errors import BackendError
from whitener_edge.runtime.manifest import Target

_MOST_USEFUL_THREADS = 8


def open_session(
    model: onnx.ModelProto, threads: int | None = None
) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()  # in case the host program loaded it first
    options = onnxruntime.SessionOptions()
    # Its own count ignores the affinity mask.
    options.intra_op_num_threads = threads or min(usable_cores(), _MOST_USEFUL_THREADS)
    # Idle workers would otherwise spin between frames, on the cores that decode the next one.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Its planned layout is allocated beside the first run's memory: 100 MB more at 1080p.
    options.enable_mem_pattern = False
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
    except Exception as error:  # its exceptions share no narrower base
        cause = str(error).partition("\n")[0]
        raise BackendError(f"ONNX Runtime cannot load the model: {cause}") from error


class OnnxRuntime:
    name = "onnxruntime"
    device = "cpu"
    target: Target = "cpu"

    def __init__(self, threads: int | None) -> None:
        self._threads = threads

    def load(self, model: onnx.ModelProto) -> "_Program":
        return _Program(open_session(model, self._threads))


class _Program:
    def __init__(self, session: onnxruntime.InferenceSession) -> None:
        self._session = session

    def __call__(self, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> None:
        binding = self._session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        for name, array in outputs.items():
            binding.bind_output(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)
        self._session.run_with_iobinding(binding)
