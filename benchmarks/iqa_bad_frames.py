"""Whether the quality score puts bad frames under good frames of other scenes.

    python benchmarks/iqa_bad_frames.py DATA [--model iqa] [--precision auto]

DATA is as for quality.py. The faults are made here with OpenCV, and not by the training code.
"""

import argparse
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from quality import read

from whitener_edge import QualityScorer, media


def streaked(frame, length, angle):
    kernel = np.zeros((length, length), np.float32)
    kernel[length // 2] = 1
    turn = cv2.getRotationMatrix2D((length // 2, length // 2), angle, 1)
    kernel = cv2.warpAffine(kernel, turn, (length, length))
    return cv2.filter2D(frame, -1, kernel / kernel.sum())


def noisy(frame, deviation):
    noise = np.random.default_rng(0).normal(0, deviation, frame.shape)
    return (frame + noise).round().clip(0, 255).astype(np.uint8)


def exposed(frame, gain):
    return cv2.convertScaleAbs(frame, alpha=gain)


FAULTS = {
    "black": lambda frame: exposed(frame, 0),
    "dark, x0.1, noise 3": lambda frame: noisy(exposed(frame, 0.1), 3),
    "dark, x0.25": lambda frame: exposed(frame, 0.25),
    "defocus 3": lambda frame: cv2.GaussianBlur(frame, (0, 0), 3),
    "defocus 6": lambda frame: cv2.GaussianBlur(frame, (0, 0), 6),
    "defocus 10": lambda frame: cv2.GaussianBlur(frame, (0, 0), 10),
    "defocus 6, noise 3": lambda frame: noisy(cv2.GaussianBlur(frame, (0, 0), 6), 3),
    "streak 15": lambda frame: streaked(frame, 15, 0),
    "streak 31": lambda frame: streaked(frame, 31, 35),
    "burnt out, x2.5": lambda frame: exposed(frame, 2.5),
    "burnt out, x4": lambda frame: exposed(frame, 4),
    "noise 10": lambda frame: noisy(frame, 10),
    "noise 25": lambda frame: noisy(frame, 25),
}


def good_frames(data):
    with media.open(data / "clips/laparoscopy.mp4") as video:
        laparoscopy = [frame.pixels for frame in islice(video.frames(), 0, None, 50)]
    return {
        "stills": read(data / "pairs/stills/clean"),
        "capsule": read(data / "clips/capsule")[::6],
        "laparoscopy": laparoscopy,
    }


def share_under(bad, good):
    """Among all pairs of a bad frame and the good frame of another picture."""
    return (bad[:, None] < good)[~np.eye(len(good), dtype=bool)].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="iqa")
    parser.add_argument("--precision", default="auto")
    arguments = parser.parse_args()
    scorer = QualityScorer(arguments.model, precision=arguments.precision)
    sets = good_frames(arguments.data)
    frames = [frame for each in sets.values() for frame in each]
    origins = np.array([name for name, each in sets.items() for _ in each])
    good = np.array(list(map(scorer, frames)))
    print(scorer.info, *(f"\n{name}: {good[origins == name].round(1)}" for name in sets))
    print(f"{'share under a good frame':26}{'score':>6}{'among stills':>14}{'all scopes':>12}")
    stills = origins == "stills"
    for name, fault in FAULTS.items():
        bad = np.array([scorer(fault(frame)) for frame in frames])
        shares = share_under(bad[stills], good[stills]), share_under(bad, good)
        print(f"{name:26}{bad.mean():6.1f}{shares[0]:14.0%}{shares[1]:12.0%}")


if __name__ == "__main__":
    main()
