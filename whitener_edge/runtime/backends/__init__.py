"""Opening a backend by name."""

from importlib.util import find_spec

from whitener_edge.arguments import check_choice
from whitener_edge.errors import NotInstalledError
from whitener_edge.runtime.backends.base import Backend
from whitener_edge.runtime.backends.cuda_driver import find_gpu
from whitener_edge.runtime.backends.onnx_runtime import OnnxRuntime, OnnxRuntimeCuda

# What `auto` tries, the fastest first. A name's rows are tried in order too.
CHOICES = (("tensorrt", "gpu"), ("torch", "gpu"), ("onnxruntime", "gpu"), ("onnxruntime", "cpu"))


def choices_for(backend: str) -> list[tuple[str, str]]:
    check_choice("backend", backend, ("auto", *dict(CHOICES)))
    return [choice for choice in CHOICES if backend in ("auto", choice[0])]


def open_backend(name: str, device: str, threads: int | None = None) -> Backend:
    """Raises `NotInstalledError` if a driver or a library is missing."""
    if device == "cpu":
        return OnnxRuntime(threads)
    gpu = find_gpu()
    if name == "onnxruntime":
        return OnnxRuntimeCuda(gpu)
    if name == "tensorrt":
        from whitener_edge.runtime.backends.tensorrt import TensorRt

        return TensorRt(gpu)
    if not find_spec("torch"):
        raise NotInstalledError('torch is missing; in the checkout, run pip install ".[train]"')
    from whitener_edge.runtime.backends.torch_cuda import TorchCuda

    return TorchCuda(gpu)
