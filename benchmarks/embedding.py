"""How close the standalone files come to the SDK's stream, and how soon a first frame comes.

usage: python benchmarks/embedding.py DATA CPP_EXAMPLE CORE_INSTALL
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import onnxruntime

from whitener_edge import Denoiser
from whitener_edge.export.device_frames import DeviceFrames
from whitener_edge.export.standalone import write_standalone
from whitener_edge.frames.pixel_layouts import BGR
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.sdk.options import ModelOptions

FILES = {"fp32": "fp32.onnx", "fp16": "fp16.onnx", "int8": "int8-cpu.onnx"}
TYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8}
FIRST_FRAME = """import numpy, os, whitener_edge
whitener_edge.Denoiser().stream()(numpy.arange({1} * {0} * 3, dtype='uint8').reshape({1}, {0}, 3))
os._exit(0)"""


def from_python(file, clip):
    session = onnxruntime.InferenceSession(file)
    state = {each.name: np.zeros(each.shape, TYPES[each.type]) for each in session.get_inputs()[1:]}
    for frame in clip:
        names = ["result", *(f"next/{name}" for name in state)]
        result, *values = session.run(names, {"frame": frame, **state})
        state = dict(zip(state, values, strict=True))
        yield result


def closeness(clip, example):
    for model in ("fast", "best"):
        with TemporaryDirectory() as scratch:
            folder = shutil.copytree(Bundle(model).folder, Path(scratch, model))
            write_standalone(
                folder,
                DeviceFrames(*clip.shape[2:0:-1], BGR, 8),
                ModelOptions.checked(folder, temporal=True).temporal_bundle(),
            )
            for precision, name in FILES.items():
                file = folder / "standalone" / name
                wanted = np.array(
                    list(map(Denoiser(model, precision=precision).stream(), clip)), int
                )
                raw = subprocess.check_output([example, file], input=clip.tobytes())
                for language, results in (
                    ("Python", list(from_python(file, clip))),
                    ("C++", np.frombuffer(raw, np.uint8).reshape(clip.shape)),
                ):
                    errors = np.abs(results - wanted)
                    print(f"{model} {name}, {language}: at most {errors.max()} levels apart")


def first_frame(core):
    print(f"core install: {sum(each.lstat().st_size for each in core.rglob('*')) / 1e6:.0f} MB")
    for size in ((640, 480), (1280, 720)):
        spans = []
        for _ in range(7):
            started = time.perf_counter()
            subprocess.run([core / "bin/python", "-I", "-c", FIRST_FRAME.format(*size)], check=True)
            spans.append(time.perf_counter() - started)
        print(f"from Python's start to a stream's first frame at {size}: {np.median(spans):.2f} s")


if __name__ == "__main__":
    data, example, core = map(Path, sys.argv[1:])
    closeness(
        np.array([cv2.imread(str(each)) for each in sorted(data.glob("pairs/clip/sensor/*"))]),
        example,
    )
    first_frame(core)
