"""What `adapt` gains over `fast`, from noisy pictures alone.

    python benchmarks/adapt.py DATA [--minutes 5] [--only REGEX] [--keep FOLDER]

Made-up noise goes on `pairs/stills`: `adapt` sees six pictures, and is scored on the other six.
For each real camera it sees all the noisy pictures, and is scored on them.
"""

import argparse
import re
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from whitener_edge import Denoiser
from whitener_edge.arrays import to_uint8
from whitener_edge.media.pictures.files import list_pictures
from whitener_edge.metrics import psnr
from whitener_edge.noise.compression import through_jpeg
from whitener_edge.training.adaptation import adapt

CAMERAS = {
    "nam15": ("5dmark3", "d600", "d800"),
    "polyu": ("Canon5D2", "Canon600D", "Canon80D", "NikonD800", "Sony"),
}


def blurred(rng, shape, across, down):
    noise = cv2.GaussianBlur(rng.normal(size=shape), (0, 0), across, sigmaY=down)
    return noise.reshape(shape) / noise.std()


def in_bytes(levels):
    return to_uint8(levels / 255)


# None of these is in the noise that `fast` was trained on.
KINDS = {
    "streaks": lambda rng, x: x + 14 * blurred(rng, x.shape, 2.5, 0.3),
    "banding": lambda rng, x: x + 6 * rng.normal(size=x.shape) + rng.normal(0, 8, (len(x), 1, 1)),
    "speckle, JPEG 50": lambda rng, x: through_jpeg(
        in_bytes(x * (1 + 0.15 * blurred(rng, (*x.shape[:2], 1), 0.9, 0.9))), 50
    ),
    "blotches": lambda rng, x: x + 10 * blurred(rng, x.shape, 2, 2),
    "photons, grey": lambda rng, x: 8 * rng.poisson(x / 8),
}


def sets(data):
    """The name, the noisy pictures to adapt to, and the noisy and clean ones to score on."""
    stills = [cv2.imread(path) for path in list_pictures(data / "pairs/stills/clean")]
    dim = [to_uint8(0.5 * (each[..., 1] / 255) ** 2) for each in stills]
    for name, add_noise in KINDS.items():
        rng, clean = np.random.default_rng(0), dim if "grey" in name else stills
        noisy = [in_bytes(add_noise(rng, each.astype(float))) for each in clean]
        yield name, noisy[::2], noisy[1::2], clean[1::2]
    for folder, cameras in CAMERAS.items():
        for camera in cameras:
            noisy, clean = (
                [cv2.imread(path) for path in sorted((data / folder / side).glob(f"{camera}_*"))]
                for side in ("noisy", "clean")
            )
            yield f"{folder} {camera}", noisy, noisy, clean


def best_bm3d(noisy, clean):
    """With the best of a few sigmas; and after Anscombe's transform, told the photon's size."""
    from bm3d import bm3d

    def stabilised(picture):
        return 8 * ((bm3d(2 * np.sqrt(picture / 8 + 3 / 8), 1) / 2) ** 2 - 1 / 8)

    plain = [lambda x, sigma=sigma: bm3d(x.astype(float), sigma) for sigma in (12, 16, 21)]
    scores = [score(lambda x, f=f: in_bytes(f(x)), noisy, clean) for f in (*plain, stabilised)]
    return f"BM3D {max(scores[:-1]):.2f}, stabilised {scores[-1]:.2f}"


def score(denoise, noisy, clean):
    return np.mean([psnr(denoise(x), truth) for x, truth in zip(noisy, clean, strict=True)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--only", default="")
    parser.add_argument("--keep", type=Path, help="Where to leave the bundles and reports.")
    given = parser.parse_args()
    for name, seen, noisy, clean in sets(given.data):
        if not re.search(given.only, name):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            for number, picture in enumerate(seen):
                cv2.imwrite(f"{scratch}/{number}.png", picture)
            out, started = (given.keep or Path(scratch)) / name, time.monotonic()
            done = adapt(scratch, out, minutes=given.minutes)
            seconds = time.monotonic() - started
            before, after = (
                score(Denoiser(each, precision="int8"), noisy, clean) for each in ("fast", out)
            )
        print(
            f"{name:18} noisy {score(lambda x: x, noisy, clean):.2f}  fast {before:.2f}  "
            f"adapted {after:.2f} ({after - before:+.2f})  {seconds:.0f} s",
            best_bm3d(noisy, clean) if "grey" in name else "",
        )
        print(f"  {'adapted' if done.verdict.is_gain else 'kept fast'}: {done.verdict}")
        print(f"  layers in float: {done.manifest.calibration['layers_in_float']}", flush=True)


if __name__ == "__main__":
    main()
