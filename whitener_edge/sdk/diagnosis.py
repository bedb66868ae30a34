"""What works on this machine, found by trying it, and the fix for what does not."""

import platform
import timeit
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from threading import Event, Thread

import cv2
import numpy as np

from whitener_edge.errors import MediaError, first_line
from whitener_edge.runtime.backends import BACKENDS, open_backend
from whitener_edge.runtime.backends.cuda_driver import find_gpu
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.cores import usable_cores
from whitener_edge.runtime.live.sources import source_for
from whitener_edge.runtime.live.v4l2.device import device_paths
from whitener_edge.runtime.runners import self_check
from whitener_edge.runtime.runners.selection import SelfCheck, checked

_CAMERA_SECONDS, _TIMED_CALLS = 5, 10
_PACKAGES = (
    "whitener-edge", "numpy", "onnx", "av", "onnxruntime", "onnxruntime-gpu", "tensorrt",
    "tensorrt-rtx", "pycuda", "torch",
)  # fmt: skip


@dataclass(frozen=True)
class Diagnosis:
    name: str
    works: bool
    detail: str  # for what does not work, the cause and the fix
    self_check: SelfCheck | None = None
    latency_ms: dict[str, float] | None = None  # of the self-check


def acceptance_record(*bundles: Bundle) -> dict[str, object]:
    """Return what a test of a board must state besides its results: when, on what and with what."""
    board = Path("/proc/device-tree/model")
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "machine": {
            "system": platform.platform(),
            "board": board.read_text().strip("\0") if board.exists() else None,
            "cores": usable_cores(),
            "gpu": found.detail if (found := gpu()).works else None,
        },
        "installed": installed(),
        "models": [
            {"name": each.name, "kind": each.manifest.kind, "sha256": each.manifest.sha256}
            for each in bundles
        ],
    }


def percentiles(values: Sequence[float]) -> dict[str, float]:
    found = np.percentile(values, (50, 90, 95, 99, 100)).round(3).tolist()
    return dict(zip(("p50", "p90", "p95", "p99", "max"), found, strict=True))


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
                spans = timeit.repeat(
                    result.runner.self_check_result, number=1, repeat=_TIMED_CALLS
                )
            except Exception as error:
                yield Diagnosis(f"{title}, {precision}", False, first_line(error))
            else:
                size = "x".join(map(str, self_check.SIZE[::-1]))
                latency = percentiles([1000 * each for each in spans])
                detail = f"self-check {result.check.psnr:.1f} dB, {latency['p50']:.2f} ms at {size}"
                yield Diagnosis(f"{title}, {precision}", True, detail, result.check, latency)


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
