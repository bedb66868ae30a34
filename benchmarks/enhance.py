"""What `clean --enhance` does to brightness, hue, highlights and noise.

    python benchmarks/enhance.py DATA [--model fast]

Regions are found by luma in the clean picture, or for the capsule clip in a blurred one.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np

from whitener_edge.media.pictures.files import list_pictures
from whitener_edge.offline import clean

SETS = {  # the noisy pictures, and the clean ones if there are any
    "capsule clip": ("clips/capsule", None),
    "clean stills": ("pairs/stills/clean", "pairs/stills/clean"),
    "sensor": ("pairs/stills/sensor", "pairs/stills/clean"),
    "capsule": ("pairs/stills/capsule", "pairs/stills/clean"),
    "clip": ("pairs/clip/sensor", "pairs/clip/clean"),
}
LUMA = np.float32([0.114, 0.587, 0.299])


def read(folder):
    return np.float32([cv2.imread(str(path)) for path in list_pictures(folder)])


def enhanced(folder, model, strength):
    with tempfile.TemporaryDirectory() as out:
        clean(
            folder, out, model=model, strength=strength, enhance=True, sequence=True, format="png"
        )
        return read(Path(out))


def blurred(pictures):
    return np.array([cv2.GaussianBlur(each, (0, 0), 2) for each in pictures])


def hues(pictures):
    return np.array([cv2.cvtColor(each, cv2.COLOR_BGR2HSV)[..., 0] for each in blurred(pictures)])


def measure(noisy, reference, model):
    before, after = read(noisy), enhanced(noisy, model, 1)
    truth = read(reference) if reference else blurred(before)
    level = truth @ LUMA
    dark, lit = (level > 10) & (level < 50), level > 128
    border = blurred(truth).max(-1) < 3
    figures = {
        "dark gain": (after @ LUMA)[dark].mean() / (before @ LUMA)[dark].mean(),
        "lit gain": (after @ LUMA)[lit].mean() / (before @ LUMA)[lit].mean(),
        "hue shift": np.abs((hues(after) - hues(truth) + 180) % 360 - 180)[dark].mean(),
        "newly clipped %": 100 * ((after == 255) & (before < 255)).mean(),
    }
    if border.any():
        figures |= {"border before": before[border].mean(), "border after": after[border].mean()}
    if reference and reference != noisy:
        wanted, alone = enhanced(reference, model, 0), enhanced(noisy, model, 0)
        errors = [np.sqrt(np.square(each - wanted)[dark].mean()) for each in (after, alone)]
        figures["noise left"] = errors[0] / errors[1]
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="fast")
    options = parser.parse_args()
    for name, (noisy, reference) in SETS.items():
        figures = measure(
            options.data / noisy, reference and options.data / reference, options.model
        )
        print(f"{name:14}", ", ".join(f"{what} {value:.3f}" for what, value in figures.items()))


if __name__ == "__main__":
    main()
