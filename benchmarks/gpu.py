"""Speed of each GPU backend through the SDK, beside eager FP16 torch in the same run.

    python benchmarks/gpu.py [--model fast] [--backend tensorrt torch] [--size 1920x1080 ...]

It needs torch with CUDA, which holds the frames that start on the GPU. Keep the GPU idle.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

import numpy as np
import torch
from torch.nn import functional

from whitener_edge import Denoiser, WhitenerError
from whitener_edge.cli.options import width_and_height
from whitener_edge.metrics import psnr
from whitener_edge.networks.catalogue import network_with
from whitener_edge.networks.edge import to_blocks
from whitener_edge.offline.bench import milliseconds
from whitener_edge.phantom import Phantom
from whitener_edge.runtime.bundle import Bundle

CALLS = 200


def typical(call):
    return median(milliseconds(call, CALLS + 10)[10:])


def kernels(call):
    """Milliseconds for which the GPU is busy in one call."""
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True
    ) as profile:
        milliseconds(call, 20)
    return (
        sum(each.device_time for each in profile.events() if each.device_type.name == "CUDA")
        / 20_000
    )


def on_device(call):
    """The whole call, and its kernels."""
    return f"{typical(call):6.3f}{kernels(call):9.3f}"


def two_threads(denoise, frame):
    """Milliseconds for each frame, when two threads share the denoiser."""
    with ThreadPoolExecutor(2) as pool:
        for _ in range(2):  # the first round makes the second lane
            started = time.perf_counter()
            list(pool.map(lambda _: milliseconds(partial(denoise, frame), CALLS), range(2)))
    return 1000 * (time.perf_counter() - started) / (2 * CALLS)


def eager_torch(model):
    """What one would write without this package: the module in FP16, channels-last."""
    weights = {name: torch.tensor(array) for name, array in Bundle(model).weights().items()}
    network = network_with(weights).to("cuda", torch.float16, memory_format=torch.channels_last)

    @torch.inference_mode()
    def run(frame):
        height, width, _ = frame.shape
        planes = frame.permute(2, 0, 1)[None].half() / 255
        planes = functional.pad(planes, (0, -width % 16, 0, -height % 16), "reflect")
        blocks = network(to_blocks(planes.permute(0, 2, 3, 1)))[0]
        pixels = blocks.unflatten(2, (4, -1)).transpose(1, 2).reshape(*planes.shape[2:], 3)
        result = (pixels[:height, :width] * 255).round().clamp(0, 255).byte()
        torch.cuda.synchronize()
        return result

    return run


def report(model, backends, size):
    width, height = width_and_height(size)
    frame = Phantom(height, width).noisy(0)
    on_gpu = torch.from_numpy(frame).cuda()
    exact = Denoiser(model, "onnxruntime", "fp32")(frame)
    eager = eager_torch(model)
    from_host = typical(lambda: eager(torch.from_numpy(frame).cuda()).cpu().numpy())
    print(f"\n{size:18}on GPU  kernels   host   2 threads  12-bit  dB to FP32  first call, s")
    print(f"{'eager torch fp16':18}{on_device(partial(eager, on_gpu))}{from_host:7.3f}")
    for backend in backends:
        for precision in ("int8", "fp16") if backend == "tensorrt" else ("fp16",):
            started = time.perf_counter()
            try:
                denoise = Denoiser(model, backend, precision)
            except WhitenerError as error:
                print(error)
                break
            with denoise:
                result, seconds = denoise(frame), time.perf_counter() - started
                print(
                    f"{f'{backend} {precision}':18}"
                    f"{on_device(partial(denoise, on_gpu, torch.empty_like(on_gpu)))}"
                    f"{typical(partial(denoise, frame)):7.3f}{two_threads(denoise, frame):12.3f}"
                    f"{typical(partial(denoise, frame.astype(np.uint16) * 16)):8.3f}"
                    f"{psnr(result, exact):12.1f}{seconds:15.1f}",
                    flush=True,
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="fast")
    parser.add_argument("--backend", nargs="+", default=["tensorrt", "torch"])
    parser.add_argument("--size", nargs="+", default=["575x577", "1920x1080", "3840x2160"])
    arguments = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}; milliseconds for a frame")
    for size in arguments.size:
        report(arguments.model, arguments.backend, size)


if __name__ == "__main__":
    main()
