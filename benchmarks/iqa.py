"""How well the quality score follows PSNR on pictures that it has not seen, and its speed.

    python benchmarks/iqa.py DATA [--model iqa]

DATA is as for quality.py.
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from processes import cli
from quality import SETS, read

from whitener_edge import Denoiser, QualityScorer
from whitener_edge.metrics import psnr, rank_correlation

MOST_PICTURES = 25  # of each set


def versions_of(noisy, denoise):
    """From noisy through well denoised to blurred."""
    denoised = denoise(noisy)
    return [
        *(cv2.addWeighted(noisy, share, denoised, 1 - share, 0) for share in (1, 0.7, 0.4, 0)),
        *(cv2.GaussianBlur(denoised, (0, 0), width) for width in (1, 2, 4, 7, 10)),
        *(cv2.GaussianBlur(noisy, (0, 0), width) for width in (0.7, 1.5, 3, 10)),
    ]


def ranks(scores, truths):
    """Within a picture on average, and across all."""
    within = np.mean(list(map(rank_correlation, scores, truths)))
    return within, rank_correlation(np.ravel(scores), np.ravel(truths))


def measure(scorers, pairs):
    """The PSNR of each version of each picture, and then each scorer's scores."""
    with Denoiser() as denoise:
        rows = [
            [[psnr(each, clean), *(scorer(each) for scorer in scorers)] for each in versions]
            for noisy, clean in pairs
            for versions in [versions_of(noisy, denoise)]
        ]
    return np.moveaxis(rows, 2, 0)


def pairs_of(data, name):
    pairs = list(zip(*(read(data / folder) for folder in SETS[name]), strict=True))
    return pairs[:: -(-len(pairs) // MOST_PICTURES)]


def report_speed(model, data):
    scorer = QualityScorer(model)
    print(scorer.info)
    for height, width in ((336, 336), (1080, 1920)):
        frame = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
        spans = np.diff([time.perf_counter() for _ in range(30) if scorer(frame)])
        print(f"one call at {width}x{height}: {1000 * np.median(spans):.1f} ms")
    with tempfile.TemporaryDirectory() as folder:
        cv2.imwrite(f"{folder}/one.png", frame[:336, :336])
        for source in (f"{folder}/one.png", data / "clips/laparoscopy.mp4"):
            print(f"score {Path(source).name}: {cli('score', source, '--model', model)[0]:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="iqa")
    arguments = parser.parse_args()
    scorers = [QualityScorer(arguments.model, precision=each) for each in ("fp32", "int8")]
    found = {name: measure(scorers, pairs_of(arguments.data, name)) for name in SETS}
    found["stills"] = np.hstack(list(found.values())[:4])
    found["all"] = np.hstack([found[name] for name in SETS])
    print("rank correlation, within a picture and across: FP32, INT8, INT8 with FP32")
    for name, (truth, exact, reduced) in found.items():
        figures = (*ranks(exact, truth), *ranks(reduced, truth), *ranks(reduced, exact))
        print(f"{name:9}", *(f"{each:6.3f}" for each in figures))
    report_speed(arguments.model, arguments.data)


if __name__ == "__main__":
    main()
