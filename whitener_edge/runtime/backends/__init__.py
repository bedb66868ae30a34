"""The table of backends. A backend's module is imported only when that backend is tried."""

from pkgutil import resolve_name
from typing import Literal, NamedTuple

from whitener_edge.arguments import check_choice
from whitener_edge.extras import require_extra
from whitener_edge.runtime.backends.base import Backend
from whitener_edge.runtime.backends.cuda_driver import find_gpu


class BackendEntry(NamedTuple):
    name: str
    device: Literal["cpu", "gpu"]
    location: (
        str  # "module:Class" in this package. The class takes a `Gpu`, or a number of threads.
    )
    needs_torch: bool = False


# `auto` tries these in order, so the fastest comes first.
BACKENDS = (
    BackendEntry("tensorrt", "gpu", "tensorrt:TensorRt"),
    BackendEntry("torch", "gpu", "torch_cuda:TorchCuda", needs_torch=True),
    BackendEntry("onnxruntime", "gpu", "onnx_runtime:OnnxRuntimeCuda"),
    BackendEntry("onnxruntime", "cpu", "onnx_runtime:OnnxRuntime"),
)
BACKEND_NAMES = tuple(dict.fromkeys(["auto", *(entry.name for entry in BACKENDS)]))


def backends_named(name: str) -> list[BackendEntry]:
    check_choice("backend", name, BACKEND_NAMES)
    return [entry for entry in BACKENDS if name in ("auto", entry.name)]


def open_backend(entry: BackendEntry, threads: int | None = None) -> Backend:
    """Raise `NotInstalledError` if a driver or a library is missing."""
    # GPU libraries can crash the process if there is no driver, so look for the GPU first.
    argument = find_gpu() if entry.device == "gpu" else threads
    if entry.needs_torch:
        require_extra("train", f"the {entry.name} backend", "torch")
    backend: Backend = resolve_name(f"{__name__}.{entry.location}")(argument)
    return backend
