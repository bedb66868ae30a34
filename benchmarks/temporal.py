"""What a stream gains over single frames, and what it could lose: cuts, brief spots and drift.

    python benchmarks/temporal.py DATA [--model fast] [--temporal BUNDLE] [--drift 10000]

DATA holds `pairs/clip`, `pairs/stills` and `clips`.
"""

import argparse
import itertools
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from quality import read, small_shapes

from whitener_edge import Denoiser
from whitener_edge.arrays import middle_of
from whitener_edge.metrics import psnr


def streamed(denoise, frames):
    return list(map(denoise.stream(), frames))


def mean_psnr(results, clean):
    return np.mean(list(map(psnr, results, clean)))


def flicker(results, clean):
    """How much the error changes from frame to frame, as a root mean square in levels."""
    return np.sqrt(np.mean(np.diff(np.array(results, np.float32) - clean, axis=0) ** 2))


def with_sensor_noise(rng, frame):
    """Shot and read noise on a Bayer mosaic, demosaiced and gamma-coded."""
    light = (frame / np.float32(255)) ** 2.2
    mosaic = light[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = light[::2, ::2, 2], light[1::2, 1::2, 0]
    mosaic += np.sqrt(0.008 * mosaic + 2e-5) * rng.standard_normal(mosaic.shape, np.float32)
    filled = cv2.cvtColor(np.uint16(mosaic.clip(0, 1) * 65535), cv2.COLOR_BayerBG2BGR)
    return np.uint8((filled / np.float32(65535)) ** (1 / 2.2) * 255 + 0.5)


def report_gain(denoise, name, noisy, clean):
    single, stream = list(map(denoise, noisy)), streamed(denoise, noisy)
    worst = min(map(lambda a, b, c: psnr(a, c) - psnr(b, c), stream, single, clean))
    shift = max(
        np.abs(a.mean((0, 1)) - b.mean((0, 1))).max() for a, b in zip(stream, single, strict=True)
    )
    print(
        f"{name:30}{mean_psnr(single, clean):7.2f}{mean_psnr(stream, clean):8.2f}{worst:+13.2f}"
        f"{flicker(single, clean):10.2f}{flicker(stream, clean):6.2f}{shift:14.2f}"
    )


def report_gains(denoise, data, noisy, clean):
    print(f"{'':31}single  stream  worst frame   flicker (levels)  colour moves")
    report_gain(denoise, "clip", noisy, clean)
    report_gain(
        denoise, "clip, each frame twice", *(np.repeat(each, 2, 0) for each in (noisy, clean))
    )
    report_gain(denoise, "clip, with no noise", clean, clean)
    rng, video = np.random.default_rng(0), cv2.VideoCapture(str(data / "clips/laparoscopy.mp4"))
    whole = [video.read()[1] for _ in range(250)][100:160]
    dark = [clean[0] // 6] * 32
    for name, frames in [
        ("720p laparoscopy", whole),
        ("capsule", read(data / "clips/capsule")),
        ("a still, dark scene", dark),
    ]:
        report_gain(denoise, name, [with_sensor_noise(rng, each) for each in frames], frames)
    for noise in ("white25", "white50", "sensor", "capsule"):
        stills = (read(data / "pairs/stills" / name) for name in (noise, "clean"))
        report_gain(denoise, f"unrelated stills, {noise}", *stills)


def report_cuts(denoise, data, noisy, clean):
    """From the clip to each still, from each still to the clip, and to the clip's mirror image."""
    stills = zip(*(read(data / "pairs/stills" / name) for name in ("sensor", "clean")), strict=True)
    noisy, clean = ([middle_of(each, 256, 256) for each in part] for part in (noisy, clean))
    cuts = []
    for number, (still, wanted) in enumerate(stills):
        before = noisy[number : number + 8]
        cuts += [
            (before, still, wanted),
            ([still], noisy[number], clean[number]),
            (before, noisy[number + 8][::-1, ::-1], clean[number + 8][::-1, ::-1]),
        ]
    costs = [
        psnr(denoise(after), wanted) - psnr(streamed(denoise, [*before, after])[-1], wanted)
        for before, after, wanted in cuts
    ]
    print(f"\n{len(costs)} hard cuts cost {np.mean(costs):.3f} dB, and the worst {max(costs):.3f}")


def report_spots(denoise, noisy, clean):
    """Red spots are painted into one frame. A ghost is what is left where the tissue took them."""
    noisy, clean = ([middle_of(each, 256, 256) for each in part] for part in (noisy, clean))
    mask, tracker = small_shapes()["spot, 5 pixels across"], cv2.DISOpticalFlow_create(2)
    plain, places = np.array(streamed(denoise, noisy), float), np.indices((256, 256))[::-1]
    print(
        "\nspot in one frame: kept by a single frame, kept by the stream, ghost in the next frame"
    )
    for depth in (10, 15, 20, 30, 40, 80):
        rows, spots = [], mask[..., None] * np.array([-depth, -depth, 0])
        for number in range(4, len(noisy) - 1, 3):
            frame = noisy[number]
            painted = np.uint8(np.clip(frame + spots, 0, 255))
            put_in = painted.astype(np.float32) - frame
            flow = tracker.calc(*(clean[number + n][..., 1].copy() for n in (1, 0)), None)
            moved = cv2.remap(put_in, np.float32(np.dstack(places) + flow), None, cv2.INTER_LINEAR)
            shown = streamed(denoise, [*noisy[:number], painted, noisy[number + 1]])[-2:]
            now, after = shown - plain[number : number + 2]
            single = denoise(painted).astype(float) - denoise(frame)
            pairs = ((single, put_in), (now, put_in), (after, moved))
            rows.append([(seen * wanted).sum() / (wanted**2).sum() for seen, wanted in pairs])
        print(f"{depth:4} levels", *(f"{share:6.0%}" for share in np.mean(rows, 0)))


def report_lasting_spots(denoise, clean):
    rng, scene = np.random.default_rng(0), middle_of(clean[0], 256, 256)
    frames = [with_sensor_noise(rng, scene) for _ in range(24)]
    mask = small_shapes()["spot, 5 pixels across"]
    print("spot in every frame of a still scene: kept by single frames, kept by the stream")
    for depth in (10, 15, 20, 30, 40, 80):
        painted = np.uint8(
            np.clip(frames + mask[..., None] * np.array([-depth, -depth, 0]), 0, 255)
        )
        put_in = (painted.astype(float) - frames)[8:]
        shown = (
            np.subtract(way(painted), way(frames), dtype=float)[8:]
            for way in (lambda clip: list(map(denoise, clip)), partial(streamed, denoise))
        )
        print(
            f"{depth:4} levels", *(f"{(x * put_in).sum() / (put_in**2).sum():6.0%}" for x in shown)
        )


def report_drift(denoise, clean, frames):
    """The clip goes back and forth, with fresh noise. Whole laps are compared."""
    rng, stream, lap = np.random.default_rng(0), denoise.stream(), [*clean, *clean[-2:0:-1]]
    rows = []
    for wanted in itertools.islice(itertools.cycle(lap), frames):
        noisy = with_sensor_noise(rng, wanted)
        result = stream(noisy)
        rows.append([psnr(result, wanted), *(result.mean((0, 1)) - wanted.mean((0, 1)))])
    for name, part in (("second", rows[len(lap) : 2 * len(lap)]), ("last", rows[-len(lap) :])):
        score, *cast = np.mean(part, 0)
        print(f"{name} lap of {frames} frames: {score:.2f} dB, cast {np.round(cast, 2)} levels")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="fast")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--temporal", default=True)
    parser.add_argument("--drift", type=int, default=10_000, help="frames; 0 leaves it out")
    given = parser.parse_args()
    noisy, clean = (read(given.data / "pairs/clip" / name) for name in ("sensor", "clean"))
    with Denoiser(given.model, precision=given.precision, temporal=given.temporal) as denoise:
        print(denoise.info)
        report_gains(denoise, given.data, noisy, clean)
        report_cuts(denoise, given.data, noisy, clean)
        report_spots(denoise, noisy, clean)
        report_lasting_spots(denoise, clean)
        if given.drift:
            report_drift(denoise, clean, given.drift)


if __name__ == "__main__":
    main()
