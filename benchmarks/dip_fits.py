"""Inside DIP's fits: what the stop loses, and what each start saves. Needs the train extra.

    python benchmarks/dip_fits.py DATA stops|starts|video [--sets sensor ...] [--every 1]

DATA is as for dip.py. Each picture is one tile: its middle 256x256.
"""

import argparse
import copy
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from dip import folders_of
from quality import read

from whitener_edge.arrays import middle_of, to_float
from whitener_edge.metrics import psnr
from whitener_edge.offline import DeepImagePrior
from whitener_edge.offline.dip.fitting import Fitter, skip_network
from whitener_edge.offline.dip.guide import target_of
from whitener_edge.offline.dip.presets import PRESETS
from whitener_edge.offline.dip.problems import GuidedProblem, as_tensor
from whitener_edge.synthesis.scenes import camera_scenes
from whitener_edge.training.data.clean_pictures import read_clean_pictures
from whitener_edge.training.data.guides import draw_guided

PRESET, SIDE = PRESETS["default"], 256
LONG, VARIANCE_WINDOW = 320, 5  # steps, and pictures that are 5 steps apart
COLD_RATE = 3e-3  # the best of those tried on training pictures


class Case(NamedTuple):
    target: np.ndarray
    guide: np.ndarray
    clean: np.ndarray

    def psnr(self, picture):
        return psnr(picture.clip(0, 1), self.clean, white=1)


def cases_of(prior, data, name, every):
    for pair in zip(*(read(folder)[::every] for folder in folders_of(data, name)), strict=True):
        noisy, clean = (to_float(middle_of(each, SIDE, SIDE)) for each in pair)
        guide = prior.guide_of(noisy)
        yield Case(target_of(noisy, guide), guide, clean)


def pictures(fitter, case, steps, every, start=None):
    fit = fitter.trajectory(case.target, case.guide, start)
    return (picture() for picture in islice(fit, every - 1, steps, every))


def on_lanes(fitter, work, items):
    return [each.result() for each in [fitter.submit(partial(work, item)) for item in items]]


def stops(prior, fitter, cases):
    def one(case):
        shown = list(pictures(fitter, case, LONG, 5))
        psnrs = list(map(case.psnr, shown))
        # Wang et al. (2023): stop where the output varies least over a window of steps.
        windows = range(len(shown) - VARIANCE_WINDOW + 1)
        calmest = np.argmin([np.var(shown[n : n + VARIANCE_WINDOW], 0).mean() for n in windows])
        return max(psnrs), psnrs[calmest + VARIANCE_WINDOW // 2]

    best, by_variance = np.transpose(on_lanes(fitter, one, cases))
    fits = on_lanes(prior.fitter, lambda case: prior.fit_tile(*case[:2]), cases)
    ours = np.array([case.psnr(fit.picture) for case, fit in zip(cases, fits, strict=True)])
    kept, run = np.mean([(fit.curve.stop, fit.curve.steps[-1]) for fit in fits], 0)
    return (
        f"guide {np.mean([case.psnr(case.guide) for case in cases]):.2f}, "
        f"best stop {best.mean():.2f}; ours loses {(best - ours).mean():.3f} "
        f"(at most {(best - ours).max():.2f}; keeps step {kept:.0f} of {run:.0f}), "
        f"the variance rule {(best - by_variance).mean():.3f}"
    )


def other_starts(fitter, data, tasks=600, inner_steps=12):
    """The paper's fit to one picture, and first-order MAML from the shipped start."""
    scenes, rng = camera_scenes(read_clean_pictures(data / "train")[0], 0), np.random.default_rng(0)
    examples = [draw_guided(scenes, rng) for _ in range(tasks)]
    cases = [Case(target_of(noisy, guide), guide, clean) for clean, noisy, guide in examples]
    meta = copy.deepcopy(fitter.start)
    optimiser = torch.optim.Adam(meta.parameters(), 1e-4)

    def fitted(case, steps, start):
        list(islice(fitter.trajectory(case.target, case.guide, start), steps))
        return fitter.fitted()

    def gradient(case):
        network = fitted(case, inner_steps, meta)
        inputs, _, flipped = GuidedProblem(*case[:2], fitter.device).draw(rng)
        error = network(*inputs).flip(flipped) - as_tensor(case.clean, fitter.device)
        return torch.autograd.grad((error.square().mean() + 2e-5).log(), network.parameters())

    for first in range(0, tasks, 4):
        gradients = on_lanes(fitter, gradient, cases[first : first + 4])
        for parameter, *parts in zip(meta.parameters(), *gradients, strict=True):
            parameter.grad = sum(parts).cpu()
        optimiser.step()
    typical = min(cases[:50], key=lambda case: abs(case.psnr(case.target) - 30))
    single = fitter.submit(lambda: fitted(typical, LONG, skip_network(PRESET, None))).result()
    return {"one picture": single, "meta-learned": meta}


def starts(prior, fitter, cases, others):
    def curve(lanes, start, case):
        return list(map(case.psnr, pictures(lanes, case, LONG, 2, start)))

    curves = {}
    for name, rate in {"cold": PRESET.learning_rate, "cold, tuned": COLD_RATE}.items():
        preset = replace(fitter.preset, learning_rate=rate)
        with closing(Fitter(preset, skip_network(PRESET, None))) as cold:
            curves[name] = np.array(on_lanes(cold, partial(curve, cold, None), cases))
    for name, start in {"shipped": None, **others}.items():
        curves[name] = np.array(on_lanes(fitter, partial(curve, fitter, start), cases))

    def steps_to(cold, each):
        reached = each >= curves[cold].max(1, keepdims=True)
        steps = np.where(reached.any(1), 2 * reached.argmax(1) + 2, LONG)
        return f"{cold}: {steps.mean():3.0f} ({(~reached.any(1)).sum()} never);"

    return f"steps to a cold start's best PSNR, or {LONG} if never" + "".join(
        f"\n  {name:13} {steps_to('cold', each)} {steps_to('cold, tuned', each)} "
        f"its own best {each.max(1).mean():.2f}"
        for name, each in curves.items()
    )


def video(prior, _, cases):
    """Each frame from the shipped start, and from the weights that the frame before ended with."""

    def chain(carried):
        learnt, rows = None, []
        for case in cases:
            fit = prior.fit_tile(case.target, case.guide, earlier=learnt)
            learnt = fit.learnt if carried else None
            rows.append((case.psnr(fit.picture), fit.curve.steps[-1]))
        return "{:.2f} dB in {:.0f} steps".format(*np.mean(rows[1:], 0))

    return "shipped start {}, previous frame {}".format(*on_lanes(prior.fitter, chain, (0, 1)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("study", choices=["stops", "starts", "video"])
    parser.add_argument("--sets", nargs="+", default=["nam15", "sensor", "capsule", "white25"])
    parser.add_argument("--every", type=int, default=1, help="take every Nth picture")
    arguments = parser.parse_args()
    with (
        DeepImagePrior() as prior,
        closing(Fitter(replace(PRESET, most_steps=LONG), prior.fitter.start)) as fitter,
    ):
        study = {"stops": stops, "video": video}.get(arguments.study)
        study = study or partial(starts, others=other_starts(fitter, arguments.data))
        for name in arguments.sets:
            cases = list(cases_of(prior, arguments.data, name, arguments.every))
            print(f"{name}, {len(cases)} pictures: {study(prior, fitter, cases)}", flush=True)


if __name__ == "__main__":
    main()
