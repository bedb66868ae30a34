"""Both sides together: what a model keeps of small findings, and what it invents.

    python benchmarks/findings.py DATA [--model fast] [--as single | stream | dip] [--only PART ...]

DATA is as for `quality.py`, and holds `clips/capsule` too. `docs/verify.md` defines the measures.
With `--as stream`, each set goes through one stream in the order of its names.
"""

import argparse
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from quality import read
from temporal import with_sensor_noise

from whitener_edge import Denoiser
from whitener_edge.calibration.spots import KINDS, false_spots, strengthened_specks
from whitener_edge.metrics import psnr
from whitener_edge.offline import DeepImagePrior
from whitener_edge.phantom import BLOOD

DEPTHS = (20, 30, 45)
ZOOMS = (1.5, 2, 2.7, 4)


def in_bytes(picture):
    return np.clip(np.rint(picture), 0, 255).astype(np.uint8)


def best_blur(noisy, clean):
    """The Gaussian blur with the highest mean PSNR."""
    blurs = [
        [cv2.GaussianBlur(each, (0, 0), sigma) for each in noisy]
        for sigma in np.geomspace(0.5, 6, 23)
    ]
    return max(blurs, key=lambda results: mean_psnr(results, clean))


def mean_psnr(results, clean):
    return np.mean(list(map(psnr, results, clean)))


def counted(find, results, references):
    pairs = zip(results, references, strict=True)
    return Counter(spot.kind for pair in pairs for spot in find(*pair))


def enlarged(pictures, zoom):
    return [cv2.resize(each, None, None, zoom, zoom, cv2.INTER_CUBIC) for each in pictures]


def print_false_spots(name, denoise_all, noisy, clean):
    megapixels = sum(each[..., 0].size for each in noisy) / 1e6
    results = denoise_all(noisy)
    ours, blur = (counted(false_spots, each, clean) for each in (results, best_blur(noisy, clean)))
    cells = (f"{k} {ours[k] / megapixels:.1f} ({blur[k] / megapixels:.1f})" for k in KINDS)
    print(f"  {name:12} {mean_psnr(results, clean):.2f} dB;", ", ".join(cells))


def report_false_spots(denoise_all, stills):
    print("false spots in a megapixel (best blur's)")
    for name in ("sensor", "capsule"):
        print_false_spots(name, denoise_all, read(stills / name), read(stills / "clean"))


def report_false_spots_enlarged(denoise_all, stills):
    pictures = (enlarged(read(stills / name), 2.7) for name in ("sensor", "clean"))
    print_false_spots("sensor x2.7", denoise_all, *pictures)


def report_false_spots_in_video(denoise_all, stills):
    clip = stills.parent / "clip"
    print_false_spots("clip", denoise_all, read(clip / "sensor"), read(clip / "clean"))


def report_specks(denoise_all, stills):
    frames = read(stills.parent.parent / "clips/capsule")
    specks = counted(strengthened_specks, denoise_all(frames), frames)
    print("strengthened specks in clips/capsule:", dict(specks))


def report_kept(denoise_all, stills):
    """The spots are painted before the sensor, and both pictures get the same noise."""
    y, x = np.indices((256, 256))
    spots = (3 - np.hypot(y % 43 - 21, x % 41 - 20)).clip(0, 1)[..., None] * BLOOD
    clean, shares = np.array(read(stills / "clean"), float), []

    def result_for(scenes):
        rng = np.random.default_rng(0)
        return np.array(denoise_all([with_sensor_noise(rng, each) for each in scenes]), float)

    plain = result_for(clean)
    for depth in DEPTHS:
        painted = (clean - depth * spots).clip(0)
        put_in, came_out = painted - clean, result_for(painted) - plain
        shares.append(np.mean((came_out * put_in).sum((1, 2, 3)) / (put_in**2).sum((1, 2, 3))))
    print(f"a red spot of {DEPTHS} levels keeps", *(f"{share:.1%}" for share in shares))


def report_enlarging(denoise_all, stills):
    clean, noisy = read(stills / "clean"), read(stills / "sensor")
    first, costs = denoise_all(noisy), []
    for zoom in ZOOMS:
        before, after = enlarged(first, zoom), denoise_all(enlarged(noisy, zoom))
        costs.append(
            mean_psnr(before, enlarged(clean, zoom)) - mean_psnr(after, enlarged(clean, zoom))
        )
    print(f"dB lost by enlarging {ZOOMS} times first:", *(f"{cost:.2f}" for cost in costs))


def report_photon_noise(denoise_all, stills):
    """The stills' fine structure, as a glow on a dark ground."""
    rng, glows = np.random.default_rng(0), []
    for each in read(stills / "clean"):
        green = each[..., 1].astype(np.float32)
        detail = cv2.GaussianBlur(green, (0, 0), 8) - cv2.GaussianBlur(green, (0, 0), 1.2)
        glows.append(np.minimum(4 + 35 * (detail / detail.std() - 0.2).clip(0), 160))
    clean = list(map(in_bytes, glows))
    print("photon noise: PSNR (best blur's), move of the ground, false bright spots (blur's)")
    for photon in (1, 4, 16):
        noisy = [in_bytes(photon * rng.poisson(each / photon)) for each in clean]
        results = denoise_all(noisy)
        ground = np.array([cv2.dilate(each, np.ones((9, 9))) == 4 for each in clean])
        moved = np.mean((np.array(results, float) - noisy)[ground])
        blurred = best_blur(noisy, clean)
        ours, blur = (mean_psnr(each, clean) for each in (results, blurred))
        false = [counted(false_spots, each, clean)["bright"] for each in (results, blurred)]
        spots = f"{false[0]} ({false[1]})"
        print(f"  {photon:2} levels a photon: {ours:.2f} ({blur:.2f}), {moved:+.2f}, {spots}")


def report_patterns(denoise_all, stills):
    rng, (y, x) = np.random.default_rng(0), np.indices((256, 256))
    clean, sensor = read(stills / "clean"), read(stills / "sensor")

    def kept(plain, change):
        painted = in_bytes(plain + change)
        put_in = painted - np.array(plain, float)
        came_out = np.array(denoise_all(painted), float) - denoise_all(plain)
        return (came_out * put_in).sum() / (put_in**2).sum()

    grey = [np.dstack(3 * [each[..., 1]]) for each in (*sensor, *read(stills / "white25"), *clean)]
    print("tint of grey pictures:", np.ptp(denoise_all(grey), axis=3).max(), "levels at most")
    dark = in_bytes(rng.normal(12, 10, (4, 256, 256, 3)))
    green = (np.hypot(y % 43 - 21, x % 41 - 20) <= 2.5)[..., None] * np.array([0, 30, 0])
    print(f"green spots on a dark ground keep {kept(dark, green):.0%}")
    dots = (np.hypot(y % 8 - 4, x % 8 - 4) <= 1.5)[..., None] * -30
    print(f"a clean grid of dots keeps {kept(np.full((1, 256, 256, 3), 140, np.uint8), dots):.0%}")
    for period in (8, 24, 64):
        bands = 6 * np.sin(2 * np.pi * y / period)[..., None]
        print(f"bands with a period of {period} rows keep {kept(np.array(sensor), bands):.0%}")
    letters = np.zeros((256, 256), np.uint8)
    for row in (40, 120, 200):
        cv2.putText(letters, "ID 0417 12:35:08", (10, row), 0, 0.6, 255, 1)
    labelled = np.where(letters[..., None] > 127, np.uint8(235), sensor)
    moved = np.abs(np.array(denoise_all(labelled), float) - labelled)[:, letters > 127]
    print(
        f"text moves by {moved.mean():.1f} levels, and {np.percentile(moved, 99):.0f} in 1% of it"
    )


PARTS = {
    "false": report_false_spots,
    "false-enlarged": report_false_spots_enlarged,
    "false-video": report_false_spots_in_video,
    "specks": report_specks,
    "kept": report_kept,
    "enlarging": report_enlarging,
    "photons": report_photon_noise,
    "patterns": report_patterns,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="fast")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--as", dest="way", choices=["single", "stream", "dip"], default="single")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    kind = DeepImagePrior if arguments.way == "dip" else Denoiser
    with (
        kind(arguments.model, precision=arguments.precision) as denoise,
        ThreadPoolExecutor(2) as pool,
    ):
        denoise_all = {
            "single": lambda pictures: list(map(denoise, pictures)),
            "stream": lambda pictures: list(map(denoise.stream(), pictures)),
            "dip": lambda pictures: [each.frame for each in pool.map(denoise, pictures)],
        }[arguments.way]
        for part in arguments.only:
            PARTS[part](denoise_all, arguments.data / "pairs/stills")


if __name__ == "__main__":
    main()
