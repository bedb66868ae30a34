"""Picture quality and the no-harm figures, on the measuring data.

    python benchmarks/quality.py DATA [--model fast] [--precision auto]

DATA holds `pairs/stills`, `pairs/clip`, `nam15` and `polyu`, each with noisy and clean folders.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from whitener_edge import Denoiser
from whitener_edge.metrics import psnr, ssim

STILLS = "pairs/stills/clean"
SETS = {
    **{
        name: (f"pairs/stills/{name}", STILLS)
        for name in ("white25", "white50", "sensor", "capsule")
    },
    "clip": ("pairs/clip/sensor", "pairs/clip/clean"),
    "nam15": ("nam15/noisy", "nam15/clean"),
    "polyu": ("polyu/noisy", "polyu/clean"),
}


def read(folder):
    return [cv2.imread(str(path)) for path in sorted(folder.iterdir())]


def colour_shift(result, noisy, clean):
    """The largest move of a channel's mean that does not bring it nearer the clean picture's."""
    after, before, wanted = (picture.mean((0, 1)) for picture in (result, noisy, clean))
    return (np.abs(after - before) * (np.abs(after - wanted) >= np.abs(before - wanted))).max()


def report_sets(denoise, data):
    print("set        noisy    PSNR    SSIM  colour shift   clean in: worst PSNR, colour shift")
    for name, folders in SETS.items():
        noisy, clean = (read(data / folder) for folder in folders)
        results, untouched = list(map(denoise, noisy)), list(map(denoise, clean))
        print(
            f"{name:9}{np.mean(list(map(psnr, noisy, clean))):7.2f}"
            f"{np.mean(list(map(psnr, results, clean))):8.2f}"
            f"{np.mean(list(map(ssim, results, clean))):8.3f}"
            f"{max(map(colour_shift, results, noisy, clean)):14.2f}"
            f"{min(map(psnr, untouched, clean)):23.1f}"
            f"{max(map(colour_shift, untouched, clean, clean)):14.2f}"
        )


def contrast_kept(denoise, data, noise, mask, change):
    """Paint `change` (BGR levels) into each noisy still, and see how much of it comes out."""
    kept = []
    for noisy in read(data / "pairs/stills" / noise):
        painted = np.clip(noisy + mask[..., None] * np.array(change), 0, 255).astype(np.uint8)
        put_in = painted.astype(float) - noisy
        came_out = denoise(painted).astype(float) - denoise(noisy)
        kept.append((came_out * put_in).sum() / (put_in * put_in).sum())
    return np.mean(kept)


def small_shapes():
    y, x = np.indices((256, 256))
    return {
        "spot, 5 pixels across": np.hypot(y % 43 - 21, x % 41 - 20) <= 2.5,
        "vessel, 2 pixels wide": (y + 12 * np.sin(x / 17)) % 61 < 2,
        "vessel, 1 pixel wide": (y + 12 * np.sin(x / 17)) % 61 < 1,
    }


def report_small_things(denoise, data):
    depths = (10, 15, 20, 30, 40)
    print(f"\ncontrast kept, when green and blue are lower by {depths} levels")
    for noise in ("sensor", "capsule"):
        for name, mask in small_shapes().items():
            kept = [contrast_kept(denoise, data, noise, mask, (-d, -d, 0)) for d in depths]
            print(f"{noise:9}{name:24}", *(f"{share:5.0%}" for share in kept))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="fast")
    parser.add_argument("--precision", default="auto")
    arguments = parser.parse_args()
    with Denoiser(arguments.model, precision=arguments.precision) as denoise:
        print(denoise.info)
        report_sets(denoise, arguments.data)
        report_small_things(denoise, arguments.data)


if __name__ == "__main__":
    main()
