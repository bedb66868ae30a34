"""What works on this machine, found by trying it, and the fix for what does not."""

import platform
import timeit
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib import metadata
from threading import Event, Thread

import cv2

from whitener_edge.errors import MediaError, first_line
from whitener_edge.runtime.backends import BACKENDS, open_backend
from whitener_edge.runtime.backends.cuda_driver import find_gpu
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.live.sources import source_for
from whitener_edge.runtime.live.v4l2.device import device_paths
from whitener_edge.runtime.runners import self_check
from whitener_edge.runtime.runners.selection import checked

_CAMERA_SECONDS = 5
_PACKAGES = (
    "whitener-edge", "numpy", "onnx", "av", "onnxruntime", "onnxruntime-gpu", "tensorrt",
    "tensorrt-rtx", "pycuda", "torch",
)  # fmt: skip


@dataclass(frozen=True)
class Diagnosis:
    name: str
    works: bool
    detail: str  # for what does not work, the cause and the fix


def installed() -> dict[str, str | None]:
    """Return versions without importing the libraries, which can crash if there is no driver."""
    versions: dict[str, str | None] = {
        "python": platform.python_version(),
        "opencv": cv2.__version__,
    }
    for name in _PACKAGES:
        versions[name] = None
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def gpu() -> Diagnosis:
    try:
        found = find_gpu()
    except Exception as error:
        return Diagnosis("GPU", False, first_line(error))
    cuda = f"{found.cuda_version // 1000}.{found.cuda_version % 1000 // 10}"
    return Diagnosis(
        "GPU", True, f"{found.name}, compute capability {found.capability}, driver for CUDA {cuda}"
    )


def backends(bundle: Bundle) -> Iterator[Diagnosis]:
    """Run each backend's self-check, at each precision that both it and the model have."""
    for entry in BACKENDS:
        title = f"{entry.name}, {entry.device.upper()}"
        try:
            backend = open_backend(entry)
        except Exception as error:  # GPU libraries raise many kinds of exception
            yield Diagnosis(title, False, first_line(error))
            continue
        for precision in backend.supported:
            if precision not in bundle.precisions(backend.target):
                continue
            try:
                result = checked(bundle, backend, precision)
                milliseconds = 1000 * min(timeit.repeat(result.runner.self_check_result, number=1))
            except Exception as error:
                yield Diagnosis(f"{title}, {precision}", False, first_line(error))
            else:
                size = "x".join(map(str, self_check.SIZE[::-1]))
                detail = f"self-check {result.psnr:.1f} dB, {milliseconds:.2f} ms at {size}"
                yield Diagnosis(f"{title}, {precision}", True, detail)


def cameras() -> Iterator[Diagnosis]:
    numbers = [int(path.removeprefix("/dev/video")) for path in device_paths()]
    for number in numbers or [0]:
        answer: Future[str] = Future()
        # A camera that hangs cannot be interrupted, so it gets a daemon thread.
        Thread(target=_try_camera, args=(number, answer), daemon=True).start()
        try:
            yield Diagnosis(f"camera {number}", True, answer.result(_CAMERA_SECONDS))
        except Exception as error:
            silent = MediaError(f"no frame in {_CAMERA_SECONDS} s; check its cable and its input")
            yield Diagnosis(
                f"camera {number}", False, first_line(error if answer.done() else silent)
            )


def _try_camera(number: int, answer: Future[str]) -> None:
    try:
        with closing(source_for(number)) as camera:
            camera.connect(Event())
            next(camera.frames(Event()))
        answer.set_result(camera.description)
    except Exception as error:
        answer.set_exception(error)
