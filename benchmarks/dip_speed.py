"""DIP's speed and memory through the SDK and the CLI, beside CBM3D. Needs `pip install bm3d`.

    python benchmarks/dip_speed.py DATA

DATA holds `clips/laparoscopy.mp4`, to which white noise is added. Keep the machine idle.
"""

import argparse
import tempfile
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from bm3d import bm3d_rgb
from processes import cli

from whitener_edge.offline import DeepImagePrior
from whitener_edge.runtime.video_reader import VideoReader

SIZES, NOISE, VIDEO_FRAMES = [(256, 256), (336, 336), (512, 512), (1280, 720)], 12, 16
MOST_PEER_PIXELS = 512 * 512


def seconds_of(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def noisy(frame, size, seed=0):
    frame = cv2.resize(frame, size, interpolation=cv2.INTER_AREA)
    noise = np.random.default_rng(seed).normal(0, NOISE, frame.shape)
    return np.rint(frame + noise).clip(0, 255).astype(np.uint8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    with closing(VideoReader(parser.parse_args().data / "clips/laparoscopy.mp4")) as reader:
        frames = [each.pixels.copy() for each in islice(reader, VIDEO_FRAMES)]
    print("size       one call  estimate  command     MB   CBM3D")
    with DeepImagePrior() as prior, tempfile.TemporaryDirectory() as folder:
        for width, height in SIZES:
            frame, pixels = noisy(frames[0], (width, height)), width * height
            cv2.imwrite(f"{folder}/in.png", frame)
            command = cli("clean", f"{folder}/in.png", f"{folder}/{width}.png", "--dip")
            peer = seconds_of(bm3d_rgb, frame, NOISE) if pixels <= MOST_PEER_PIXELS else np.nan
            print(
                f"{width:4}x{height:<5}{seconds_of(prior, frame):9.1f}"
                f"{prior.seconds_for(pixels, 0):10.1f}{command[0]:9.1f}{command[1]:7.0f}"
                f"{peer:8.1f}",
                flush=True,
            )
        video = [noisy(frame, SIZES[1], seed) for seed, frame in enumerate(frames)]
        each = seconds_of(list, map(prior.stream(), video)) / len(video)
        print(f"a stream of {len(video)} frames at {SIZES[1]}: {each:.2f} s a frame")
    with DeepImagePrior(preset="paper") as paper:
        print(f"the paper's preset, estimated at 512x512: {paper.seconds_for(512 * 512, 0):.0f} s")


if __name__ == "__main__":
    main()
