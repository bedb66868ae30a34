"""The few calls that go straight to NVIDIA's driver.

TensorRT and pycuda can crash the process where there is no driver, so `find_gpu` comes first.
"""

import ctypes
import os
import sys
from dataclasses import dataclass
from functools import cache

from whitener_edge.errors import BackendError, FrameError, NotInstalledError

_INTEGRATED, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 18, 75, 76
_POINTER_DEVICE = 9


@dataclass(frozen=True)
class Gpu:
    """The first GPU that `CUDA_VISIBLE_DEVICES` leaves visible."""

    name: str
    capability: str
    cuda_version: int  # the newest that the driver supports, as 12060 for 12.6
    shares_memory: bool  # with the CPU, as on a Jetson


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def find_gpu() -> Gpu:
    try:
        status = _driver().cuInit(0)
    except OSError as error:
        raise NotInstalledError(
            "there is no NVIDIA driver; install one, or start the container with --gpus all"
        ) from error
    if status:
        # Only a GPU that was hidden on purpose counts as absent. Otherwise `auto` must warn.
        kind = (
            NotInstalledError
            if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
            else BackendError
        )
        raise kind(
            f"the NVIDIA driver finds no usable GPU (CUDA error {status}); check nvidia-smi, "
            "CUDA_VISIBLE_DEVICES, and that this user is in the groups video and render"
        )
    name = ctypes.create_string_buffer(256)
    _call("cuDeviceGetName", name, len(name), 0)
    major, minor, integrated = (
        _number("cuDeviceGetAttribute", attribute, 0)
        for attribute in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR, _INTEGRATED)
    )
    version = _number("cuDriverGetVersion")
    return Gpu(name.value.decode(), f"{major}.{minor}", version, bool(integrated))


def visible_gpus() -> list[str]:
    """Return a value of `CUDA_VISIBLE_DEVICES` for each GPU that this process can use."""
    try:
        find_gpu()
    except BackendError:
        return []
    count = _number("cuDeviceGetCount")
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else list(map(str, range(count)))


def wait_for_array(address: int, stream: int) -> None:
    """Check that the array is on our GPU, and wait until `stream` has written it."""
    _call("cuCtxPushCurrent_v2", _primary_context())
    try:
        if _number("cuPointerGetAttribute", _POINTER_DEVICE, ctypes.c_uint64(address)):
            raise FrameError("the frame is not on the first GPU; set CUDA_VISIBLE_DEVICES")
        _call("cuStreamSynchronize", ctypes.c_void_p(stream))
    finally:
        _call("cuCtxPopCurrent_v2", ctypes.pointer(ctypes.c_void_p()))


@cache
def _primary_context() -> ctypes.c_void_p:
    context = ctypes.c_void_p()
    _call("cuDevicePrimaryCtxRetain", ctypes.pointer(context), 0)
    return context


def _number(function: str, *arguments: object) -> int:
    answer = ctypes.c_int()
    _call(function, ctypes.pointer(answer), *arguments)
    return answer.value


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_driver(), function)(*arguments):
        raise BackendError(f"{function} failed with CUDA error {status}")
