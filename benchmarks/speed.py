"""Speed and memory through the SDK and the CLI, beside the peers in the same run. Linux only.

    python benchmarks/speed.py DATA

DATA holds `clips/laparoscopy.mp4`. Keep the machine idle.
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import av
import cv2
import numpy as np
from processes import cli

from whitener_edge import Denoiser
from whitener_edge.offline.timing import milliseconds, time_denoiser

SIZES = [(256, 256), (575, 577), (1280, 720), (1920, 1080), (3840, 2160)]


def report_calls(frame):
    with Denoiser() as denoise:
        print(f"{denoise.info}\nsize         ours ms   OpenCV NLM ms   ratio   grey ms   12-bit ms")
        for size in SIZES:
            sized = cv2.resize(frame, size)
            timing = time_denoiser(denoise, sized, calls=30, with_peer=True)
            others = (sized[..., 1].copy(), sized.astype(np.uint16) * 16)
            grey, deep = (median(milliseconds(partial(denoise, each), 15)) for each in others)
            print(
                f"{size[0]:4}x{size[1]:<5}{timing.p50_ms:10.1f}{timing.opencv_nlm_ms:16.0f}"
                f"{timing.speedup:8.1f}{grey:10.1f}{deep:12.1f}"
            )


def report_run(clip, scratch):
    seconds = median(cli("run", clip, "--output", "null", "--frames", 1)[0] for _ in range(5))
    print(f"\nstart, first frame and exit: {seconds:.2f} s")
    full_hd = scratch / "1080p.mp4"
    with av.open(str(clip)) as source, av.open(str(full_hd), "w") as target:
        stream = target.add_stream("libx264", 25, {"preset": "veryfast"}, width=1920, height=1080)
        for frame in source.decode(video=0):
            target.mux(stream.encode(frame))
        target.mux(stream.encode(None))
    for video, output in [(clip, "null"), (clip, scratch / "live.mp4"), (full_hd, "null")]:
        _, memory = cli("run", video, "--output", output, "--stats", scratch / "stats.json")
        stats = json.loads((scratch / "stats.json").read_text())
        print(
            f"run {video.name} to {Path(output).name}: {stats['fps']} fps, {stats['dropped']} "
            f"dropped, latency {stats['latency_ms']} ms, {memory:.0f} MB"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    clip = data / "clips/laparoscopy.mp4"
    report_calls(cv2.VideoCapture(str(clip)).read()[1])
    with tempfile.TemporaryDirectory() as scratch:
        report_run(clip, Path(scratch))


if __name__ == "__main__":
    main()
