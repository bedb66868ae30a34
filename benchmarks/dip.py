"""`clean --dip all` beside plain `clean`, through the command.

    python benchmarks/dip.py DATA [--sets nam15 sensor ...] [--every 1] [--clean-input]
    python benchmarks/dip.py DATA --findings

DATA is as for quality.py. Any other set is a folder of it with `noisy` and `clean`.
"""

import argparse
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from processes import cli
from quality import SETS, colour_shift, contrast_kept, read, small_shapes

from whitener_edge import Denoiser
from whitener_edge.metrics import psnr
from whitener_edge.offline import DeepImagePrior

# Table I of Zou et al. (2019), in the order of the files' names.
PAPER = (
    *(40.62, 35.72, 36.33, 33.88, 36.89, 41.47, 38.70, 42.21),
    *(38.94, 39.71, 37.09, 41.30, 35.16, 33.41, 34.15),
)


def folders_of(data, name):
    return [data / each for each in SETS.get(name, (f"{name}/noisy", f"{name}/clean"))]


def measure(source, references, every, scratch):
    (scratch / "in").mkdir()
    for file in sorted(source.iterdir())[::every]:
        shutil.copy(file, scratch / "in")
    clean, noisy = read(references)[::every], read(scratch / "in")
    results, costs = {}, {}
    for name, options in {"plain": [], "dip": ["--dip"]}.items():
        options += ["--sequence"] * (source.parent.name == "clip")
        costs[name] = cli("clean", scratch / "in", scratch / name, "--format", "png", *options)
        results[name] = read(scratch / name)
    scores = {name: np.array(list(map(psnr, each, clean))) for name, each in results.items()}
    return scores, max(map(colour_shift, results["dip"], noisy, clean)), costs["dip"]


def report_findings(data):
    print("contrast kept of 20 levels, under sensor noise: plain, DIP")
    with Denoiser("best") as plain, DeepImagePrior() as prior, ThreadPoolExecutor() as pool:

        def row(name, mask):
            ways = (plain, lambda frame: prior(frame).frame)
            kept = [contrast_kept(way, data, "sensor", mask, (-20, -20, 0)) for way in ways]
            return f"{name:24}{kept[0]:5.0%}{kept[1]:5.0%}"

        print(*pool.map(row, *zip(*small_shapes().items(), strict=True)), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(SETS))
    parser.add_argument("--every", type=int, default=1, help="take every Nth picture")
    parser.add_argument("--clean-input", action="store_true", help="give it the clean pictures")
    parser.add_argument("--findings", action="store_true", help="small spots and vessels instead")
    arguments = parser.parse_args()
    if arguments.findings:
        report_findings(arguments.data)
        return
    print("set       pictures  plain    DIP  least gain  colour shift  s a picture    MB")
    for name in arguments.sets:
        noisy, clean = folders_of(arguments.data, name)
        with tempfile.TemporaryDirectory() as scratch:
            source = clean if arguments.clean_input else noisy
            scores, shift, (seconds, memory) = measure(
                source, clean, arguments.every, Path(scratch)
            )
        gains = scores["dip"] - scores["plain"]
        print(
            f"{name:10}{len(gains):8}", *(f"{each.mean():6.2f}" for each in scores.values()),
            f"{gains.min():11.2f}{shift:14.2f}{seconds / len(gains):13.1f}{memory:6.0f}",
            flush=True,
        )  # fmt: skip
        if name == "nam15" and source == noisy:
            papers = PAPER[:: arguments.every]
            files = sorted(noisy.iterdir())[:: arguments.every]
            for file, paper, *ours in zip(files, papers, *scores.values(), strict=True):
                print(f"  {file.stem:16}", *(f"{each:6.2f}" for each in ours), f" paper {paper}")


if __name__ == "__main__":
    main()
