"""The paper's scorer, trained on `polyu`, beside the shipped one on fits of `nam15`.

    python benchmarks/iqa_paper.py DATA [--side 128] [--width 32] [--steps 600]

DATA is as for quality.py. It needs the train extra, and downloads the ImageNet weights. The paper's
own scale, for a GPU, is --side 512 --width 128 --steps 3000. Nothing that it trains is kept.
"""

import argparse
import tempfile
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch
from iqa import ranks
from quality import SETS, read

from whitener_edge import QualityScorer
from whitener_edge.arrays import middle_of, to_float, to_uint8
from whitener_edge.metrics import psnr
from whitener_edge.networks.dip import PaperSkipNet
from whitener_edge.offline.dip.fitting import Fitter
from whitener_edge.offline.dip.stop import filtered_at
from whitener_edge.runtime.runners.scorer import BIN_SCORES
from whitener_edge.training.loop import Budget, adam, train
from whitener_edge.training.recipes.iqa.fit_examples import SMALL_PAPER_PRESET
from whitener_edge.training.recipes.iqa.labels import label_of, score_of_psnr
from whitener_edge.training.recipes.iqa.objective import ScorerObjective
from whitener_edge.training.recipes.iqa.recipe import from_imagenet

SNAPSHOTS, BATCH, EPOCHS = 20, 32, (10, 20)


def fits_of(fitter, data, name, side):
    """Pictures by fit and step, and their PSNRs."""

    def fit(*pair):
        noisy, clean = (middle_of(each, side, side) for each in pair)
        every = fitter.preset.most_steps // SNAPSHOTS
        steps = islice(fitter.trajectory(*2 * [to_float(noisy)]), every - 1, None, every)
        pictures = [to_uint8(picture()) for picture in steps]
        return pictures, [psnr(each, clean) for each in pictures]

    pairs = zip(*(read(data / folder) for folder in SETS[name]), strict=True)
    done = [each.result() for each in [fitter.submit(partial(fit, *pair)) for pair in pairs]]
    return [np.array(part) for part in zip(*done, strict=True)]


def halved(pictures):
    return np.array([cv2.resize(each, None, None, 0.5, 0.5, cv2.INTER_AREA) for each in pictures])


def draw(pictures, labels, rng, count):
    """Crops of seven eighths, as 224 is of 256, and half of them mirrored."""
    chosen, side = rng.integers(len(pictures), size=count), pictures.shape[1] * 7 // 8
    corners = rng.integers(pictures.shape[1] - side + 1, size=(count, 2))
    crops = [
        pictures[number, top : top + side, left : left + side][:, :: rng.choice([-1, 1])]
        for number, (top, left) in zip(chosen, corners, strict=True)
    ]
    return to_float(np.array(crops))[:, None, None], labels[chosen, None]


def papers_scorer(fits, psnrs):
    pictures = halved(np.concatenate(fits))
    batch = partial(
        draw, pictures, label_of(score_of_psnr(psnrs.ravel(), psnrs.min(), psnrs.max()))
    )
    torch.manual_seed(0)
    network = from_imagenet(emphasis=0)
    stages = network.head, torch.nn.ModuleList([network.head, network.last])
    for parts, epochs in zip(stages, EPOCHS, strict=True):
        recipe = ScorerObjective(network, parts, batch, "paper", 1e-3)
        budget = Budget(np.inf, epochs * len(pictures) // BATCH)
        method = adam(BATCH, decaying=False)._replace(bfloat16=False)
        with tempfile.TemporaryDirectory() as folder:
            train(recipe, budget, 0, Path(folder, "checkpoint"), lambda *_: None, method)
    network.requires_grad_(False)
    return lambda fit: network(torch.from_numpy(to_float(halved(fit)))).numpy() @ BIN_SCORES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--side", type=int, default=128, help="of each picture's middle")
    parser.add_argument("--width", type=int, default=32, help="of the skip network")
    parser.add_argument("--steps", type=int, default=600, help="of each fit")
    arguments = parser.parse_args()
    preset = replace(SMALL_PAPER_PRESET, most_steps=arguments.steps)
    with closing(Fitter(preset, PaperSkipNet(arguments.width))) as fitter:
        seen, (fits, psnrs) = (
            fits_of(fitter, arguments.data, name, arguments.side) for name in ("polyu", "nam15")
        )
    best = psnrs.max(1)
    print(f"best stop {best.mean():.2f} dB; the last step loses {(best - psnrs[:, -1]).mean():.2f}")
    shipped = QualityScorer("dip-stop", precision="fp32")
    scorers = {"paper's": papers_scorer(*seen), "shipped": lambda fit: list(map(shipped, fit))}
    for name, scorer in scorers.items():
        scores = list(map(scorer, fits))
        stops = [np.argmax([filtered_at(each, n) for n in range(len(each))]) for each in scores]
        lost = (best - psnrs[range(len(psnrs)), stops]).mean()
        within, across = ranks(scores, psnrs)
        print(f"{name}: rank {within:.2f} within, {across:.2f} across; stop loses {lost:.2f} dB")


if __name__ == "__main__":
    main()
