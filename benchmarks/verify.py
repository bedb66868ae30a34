"""`verify` on real footage: the shipped models, other ways to clean, and filters that must fail.

    python benchmarks/verify.py DATA [--models fast best blur ...] [--sets clips/capsule ...]

A pixel format stands for `fast` in that format. Any other model is a shipped name or a bundle.
`dip` takes about ten minutes for each set.
"""

import argparse
import time
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np

from whitener_edge import Denoiser
from whitener_edge.frames.pixel_layouts import DEVICE_FORMATS
from whitener_edge.offline import DeepImagePrior
from whitener_edge.offline.cleaning.enhance import brightened
from whitener_edge.verify import verify

SETS = (
    "clips/capsule",
    "clips/laparoscopy.mp4",
    "clips/pcle_colon.mpeg",
    "pairs/clip/sensor",
    "pairs/stills/sensor",
    "pairs/stills/capsule",
)


def blur(frame):
    return cv2.GaussianBlur(frame, (0, 0), 2.5)


def sharpener(frame):
    return cv2.addWeighted(frame, 2, blur(frame), -1, 0)


def model_named(name, stack):
    if name in DEVICE_FORMATS:
        return stack.enter_context(Denoiser(pixel_format=name))
    if name == "dip":
        prior = stack.enter_context(DeepImagePrior())

        def dip(frame):
            return prior(frame).frame

        return dip
    if name not in ("enhance", "enhance-undone"):
        return {"blur": blur, "sharpener": sharpener}.get(name, name)
    denoise = stack.enter_context(Denoiser("best"))

    def enhance(frame):
        return brightened(denoise(frame), 255, 255, np.uint8)

    def enhance_undone(frame):
        """With the broad gain divided out again. What is left is its effect on small things."""
        plain, bright = denoise(frame), enhance(frame)
        before, after = (
            cv2.GaussianBlur(each + np.float32(1), (0, 0), 10) for each in (plain, bright)
        )
        return cv2.convertScaleAbs(bright * before / after)

    return enhance if name == "enhance" else enhance_undone


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--models", nargs="+", default=["fast", "best", "whitenner", "blur", "sharpener"]
    )
    parser.add_argument("--sets", nargs="+", default=SETS)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        models = [model_named(name, stack) for name in arguments.models]
        for name in arguments.sets:
            started = time.perf_counter()
            results = verify(arguments.data / name, models).results
            print(f"{name}: {time.perf_counter() - started:.0f} s")
            for result in results:
                failed = [f"{c.name} {c.value} ({c.limit})" for c in result.checks if not c.passed]
                print(f"  {result.model}, {result.mode}: {'; '.join(failed) or 'pass'}", flush=True)


if __name__ == "__main__":
    main()
