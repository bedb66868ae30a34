"""The experiments of the WhiteNNer paper, with one small network for every learned method.

    python benchmarks/whitenner.py DATA [--steps 1000] [--table 2|4] [--only REGEX]

Each run has one core. Needs the dev extra, and `pip install bm3d`.
"""

import argparse
import multiprocessing
import os
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch
from skimage.restoration import denoise_nl_means

from whitener_edge.arrays import middle_of, to_float, to_uint8
from whitener_edge.media.pictures.files import list_pictures
from whitener_edge.media.video.media import VideoMedia
from whitener_edge.metrics import psnr, ssim
from whitener_edge.networks.edge import from_blocks, to_blocks
from whitener_edge.networks.whitenner import WhiteNNer
from whitener_edge.noise.clipping import mean_after_clipping
from whitener_edge.noise.noisy_frames import NoisyFrames
from whitener_edge.training.loop import Budget, train
from whitener_edge.training.recipes.whitenner import losses
from whitener_edge.training.recipes.whitenner.objective import (
    CROP_SIDE,
    PRESETS,
    WhitennerObjective,
    segmented,
    turned,
)

DEFAULT, PUBLISHED = PRESETS["default"].terms, PRESETS["paper"].terms
NO_PRIORS = {"autocorrelation": 0, "stationarity": 0}
WHITENNERS = {  # the terms, and the number of latents
    "WhiteNNer-1 published": (PUBLISHED, 1),
    "WhiteNNer-2 published": (PUBLISHED, 2),
    "WhiteNNer-2 default": (DEFAULT, 2),
    "published rec+pc": (PUBLISHED._replace(total_variation=0, **NO_PRIORS), 2),
    "published rec+pc+tv": (PUBLISHED._replace(**NO_PRIORS), 2),
    "published rec+pc+tv+ac": (PUBLISHED._replace(stationarity=0), 2),
    "published rec+pc+tv+st": (PUBLISHED._replace(autocorrelation=0), 2),
    "default without ac": (DEFAULT._replace(autocorrelation=0), 2),
    "default without st": (DEFAULT._replace(stationarity=0), 2),
    "default without ac, st": (DEFAULT._replace(**NO_PRIORS), 2),
    "default without independence": (DEFAULT._replace(independence=0), 2),
}
PEERS = ["noisy", "Gaussian blur", "segments", "NLM", "BM3D"]
BASELINES = ["Noise2Self", "Noise2Noise", "supervised"]
TABLES = {
    2: [
        (name, sigma, method)
        for name in ("pcle", "stills")
        for sigma in (50, 25)
        for method in [*PEERS, *BASELINES, *list(WHITENNERS)[:3]]
    ],
    4: [("pcle", 50, method) for method in list(WHITENNERS)[3:]],
}
# Those that learn the mean of clipped noise, which is too bright in the dark.
BIASED = {"Gaussian blur", "segments", "NLM", "BM3D", "Noise2Self", "Noise2Noise"}


def with_noise(rng, pictures, sigma):
    return [to_uint8(to_float(each) + rng.normal(0, sigma / 255, each.shape)) for each in pictures]


@cache
def pictures_of(data, name, sigma):
    """Clean pictures to train on; then noisy and clean ones to test on."""
    if name == "pcle":
        with VideoMedia(data / "clips/pcle_colon.mpeg") as video:
            # Each frame is stored twice. The middle lies inside the probe's circle.
            frames = [
                middle_of(each.pixels, 384, 384) for each in islice(video.frames(), 0, None, 2)
            ]
        frames = [np.atleast_3d(frame)[..., :1].copy() for frame in frames]
        early, late = frames[: len(frames) * 7 // 10], frames[len(frames) * 8 // 10 :]
        test = late[:: max(1, len(late) // 6)][:6]
        seen = early[:: max(1, len(early) // 60)]
        return seen, with_noise(np.random.default_rng(1), test, sigma), test
    stills = data / "pairs/stills"
    noisy, clean = (
        [cv2.imread(path) for path in list_pictures(stills / each)]
        for each in (f"white{sigma}", "clean")
    )
    seen = [cv2.imread(path) for path in list_pictures(data / "train", recursive=True)[::4]]
    halved = (cv2.resize(each, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for each in seen)
    return [each for each in halved if min(each.shape[:2]) >= CROP_SIDE], noisy, clean


class Baseline:
    """Squared error toward a target, on the crops that WhiteNNer gets."""

    def __init__(self, method, network, noisy, targets):
        self.identity, self.learning_rate = method, PRESETS["default"].learning_rate
        self.network = network.to(memory_format=torch.channels_last)
        self._pairs = list(zip(noisy, targets, strict=True))

    def batch(self, rng, count):
        return [
            np.stack(part) for part in zip(*(self._crop(rng) for _ in range(count)), strict=True)
        ]

    def _crop(self, rng):
        pair = self._pairs[rng.integers(len(self._pairs))]
        top, left = rng.integers(np.subtract(pair[0].shape[:2], CROP_SIDE - 1))
        crops = [to_float(each[top : top + CROP_SIDE, left : left + CROP_SIDE]) for each in pair]
        noisy, target = turned(rng, crops)
        if self.identity != "Noise2Self":
            return noisy, target, np.ones_like(noisy)
        hidden = np.zeros_like(noisy)
        hidden[rng.integers(4) :: 4, rng.integers(4) :: 4] = 1
        return noisy + hidden * (neighbours(noisy) - noisy), target, 16 * hidden

    def loss(self, noisy, target, weight):
        return (weight * (denoised(self.network, noisy) - target).square()).mean()


def neighbours(picture):
    ring = np.array([[1, 2, 1], [2, 0, 2], [1, 2, 1]], np.float32) / 12
    return cv2.filter2D(np.ascontiguousarray(picture), -1, ring).reshape(picture.shape)


def denoised(network, pictures):
    return from_blocks(network(to_blocks(pictures, network.block)), network.block)


def learned(method, clean, sigma, steps, seed):
    rng = np.random.default_rng(seed)
    noisy, colours = with_noise(rng, clean, sigma), clean[0].shape[2]
    terms, latents = WHITENNERS.get(method, (None, 1))
    torch.manual_seed(seed)
    network = WhiteNNer(PRESETS["default"].shape(colours, latents=latents))
    if terms:
        frames = NoisyFrames.of(noisy, grey=colours == 1)
        recipe = WhitennerObjective([frames], network, terms, PRESETS["default"].learning_rate)
    else:
        targets = {"Noise2Self": noisy, "supervised": clean}.get(method)
        recipe = Baseline(method, network, noisy, targets or with_noise(rng, clean, sigma))
    with tempfile.TemporaryDirectory() as scratch:
        train(recipe, Budget(1e6, steps), seed, Path(scratch, "checkpoint"), lambda *_: None)

    @torch.no_grad()
    def plain(picture):
        return denoised(network, torch.from_numpy(picture)[None])[0].numpy()

    def blind(picture):
        """Each pixel from the pass in which it was hidden, as in training."""
        result, around = np.empty_like(picture), neighbours(picture)
        for top, left in np.ndindex(4, 4):
            masked = picture.copy()
            masked[top::4, left::4] = around[top::4, left::4]
            result[top::4, left::4] = plain(masked)[top::4, left::4]
        return result

    return [plain, blind] if method == "Noise2Self" else [plain]


def classical(method, sigma):
    """Forms of the method. They are told sigma, and the one that scores best counts."""
    if method == "BM3D":
        import bm3d

        return [
            lambda x: (
                bm3d.bm3d_rgb(x[..., ::-1], sigma)[..., ::-1]
                if x.shape[2] == 3
                else bm3d.bm3d(x[..., 0], sigma)
            )
        ]
    return {
        "noisy": [lambda x: x],
        "segments": [lambda x: segmented(to_uint8(x)).astype(np.float32)],
        "Gaussian blur": [
            lambda x, width=width: cv2.GaussianBlur(x, (0, 0), width)
            for width in np.arange(0.8, 4, 0.2)
        ],
        "NLM": [
            lambda x, share=share: denoise_nl_means(
                x.squeeze(),
                7,
                9,
                share * sigma,
                sigma=sigma,
                channel_axis=2 if x.shape[2] > 1 else None,
            )
            for share in (0.3, 0.5, 0.7)
        ],
    }[method]


def published_loss(noisy, signal):
    """With the noise that the signal leaves, averaged over short lags and the block sizes."""
    segments = torch.from_numpy(np.stack([segmented(each) for each in noisy])).float()
    signal = torch.from_numpy(to_float(np.stack(signal)))
    noise = torch.from_numpy(to_float(np.stack(noisy))) - signal
    lags = [torch.tensor(lag) for lag in np.ndindex(9, 9) if any(lag)]
    return (
        losses.piecewise_constant(signal, segments)
        + PUBLISHED.total_variation * losses.total_variation(signal)
        + np.mean([losses.autocorrelation(noise, lag) for lag in lags])
        + np.mean([losses.stationarity(noise, torch.tensor(choice)) for choice in range(4)])
    )


def run(job):
    data, name, sigma, method, steps, seed = job
    seen, noisy, clean = pictures_of(data, name, sigma)
    forms = (
        classical(method, sigma / 255)
        if method in PEERS
        else learned(method, seen, sigma, steps, seed)
    )

    def score(results, metric=psnr):
        return np.mean([metric(to_uint8(r), c) for r, c in zip(results, clean, strict=True)])

    tried = ([form(to_float(each)).reshape(each.shape) for each in noisy] for form in forms)
    results = max(tried, key=score)
    line = f"{name:7}{sigma:3}  {method:30}{score(results):7.2f}{score(results, ssim):7.3f}"
    if method in BIASED:
        levels = np.linspace(0, 1, 256)
        means = mean_after_clipping(levels, np.full(256, sigma / 255))
        line += f"  clipping undone {score([np.interp(r, means, levels) for r in results]):.2f}"
    if method == "WhiteNNer-2 published":
        ours, truth = (
            published_loss(noisy, list(map(to_uint8, results))),
            published_loss(noisy, clean),
        )
        line += f"  its loss {ours:.5f}, the clean pictures' {truth:.5f}"
    return line


def take_a_core(cores):
    os.sched_setaffinity(0, [cores.get()])
    torch.set_num_threads(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--table", type=int, choices=TABLES)
    parser.add_argument("--only", default="", help='Of rows such as "pcle 50 BM3D".')
    given = parser.parse_args()
    rows = TABLES.get(given.table, TABLES[2] + TABLES[4])
    rows = [row for row in rows if re.search(given.only, " ".join(map(str, row)))]
    context = multiprocessing.get_context("spawn")
    cores, usable = context.Queue(), os.sched_getaffinity(0)
    for core in usable:
        cores.put(core)
    print(f"{'set':6}sigma {'method':30}{'PSNR':>7}{'SSIM':>7}")
    with ProcessPoolExecutor(len(usable), context, take_a_core, (cores,)) as pool:
        for line in pool.map(run, [(given.data, *row, given.steps, given.seed) for row in rows]):
            print(line, flush=True)


if __name__ == "__main__":
    main()
