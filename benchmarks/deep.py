"""Deep frames as sensors give them: what a black level and hot pixels cost, and the range's time.

python benchmarks/deep.py DATA [--model fast]
"""

import argparse
import itertools
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from quality import STILLS, read

from whitener_edge import Denoiser
from whitener_edge.frames.value_range import extent_of
from whitener_edge.metrics import psnr
from whitener_edge.offline.bench import milliseconds

HOT_SHARE, READ_NOISE, ELECTRONS = 1e-4, 0.006, 600


def exposures(rng, picture, white, brightness):
    """The light, a plain reading, the same with a black level and hot pixels, and their places."""
    light = picture * (brightness * white / 255)
    deviation = np.sqrt((READ_NOISE * white) ** 2 + light * white / ELECTRONS)
    reading = rng.normal(light, deviation)
    plain, real = (
        np.rint(reading + black).clip(0, white).astype(np.uint16) for black in (0, black_of(white))
    )
    hot = rng.random(light.shape) < HOT_SHARE
    real[hot] = white
    return light, plain, real, hot


def black_of(white):
    return (white + 1) // 16


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="fast")
    arguments = parser.parse_args()
    denoise, rng = Denoiser(arguments.model), np.random.default_rng(0)
    pictures = read(arguments.data / STILLS)

    print("bits  brightness   plain    real  worst loss")
    for bits, brightness in itertools.product((10, 12), (0.1, 0.25, 0.5)):
        white, scores = 2**bits - 1, []
        for picture in pictures:
            light, plain, real, hot = exposures(rng, picture, white, brightness)
            results = (denoise(plain), denoise(real) - float(black_of(white)))
            scores.append([psnr(each[~hot].astype(float), light[~hot], white) for each in results])
        means, worst = np.mean(scores, 0), -np.diff(scores).min()
        print(f"{bits:4}{brightness:12}{means[0]:8.2f}{means[1]:8.2f}{worst:12.2f}")

    print("\nsize       ms: range   plain frame   real frame")
    for size in ((256, 256), (1280, 720), (3840, 2160)):
        _, plain, real, _ = exposures(rng, cv2.resize(pictures[0], size), 4095, 0.25)
        calls = (partial(extent_of, real), partial(denoise, plain), partial(denoise, real))
        times = [np.median(milliseconds(call, 20)) for call in calls]
        print("{:4}x{:<5}{:10.1f}{:14.1f}{:13.1f}".format(*size, *times))


if __name__ == "__main__":
    main()
