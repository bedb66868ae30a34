"""`whitener-edge train`."""

import sys
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from whitener_edge.cli import options
from whitener_edge.cli.progress import progress_line
from whitener_edge.errors import ArgumentError
from whitener_edge.training.extra import require_extra

if TYPE_CHECKING:
    from whitener_edge.training.checkpoint import Progress


class RecipeName(Enum):
    EDGE = "edge"
    WHITENNER = "whitenner"


class PresetName(Enum):
    DEFAULT = "default"
    PAPER = "paper"


def train(
    recipe: Annotated[RecipeName, Argument(help="What to train.")],
    data: Annotated[
        Path,
        Argument(
            help="edge: a folder of clean pictures. whitenner: a noisy video, or a folder of "
            "noisy pictures or videos. Folders are searched in depth."
        ),
    ],
    out: Annotated[Path, Option(help="The bundle to write.")],
    minutes: options.Minutes = 30,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    start: Annotated[
        str | None, Option(help="Start from this model's weights: a name, bundle or checkpoint.")
    ] = None,
    learning_rate: Annotated[
        float | None,
        Option(min=0, max=1, help="At its peak. Lower the recipe's for a short run with --start."),
    ] = None,
    large: Annotated[
        bool, Option("--large", help="edge: the network of best, at over four times the cost.")
    ] = False,
    preset: Annotated[
        PresetName | None,
        Option(help="whitenner: paper is the published network, loss and schedule."),
    ] = None,
    width: Annotated[
        int | None, Option(min=2, max=128, help="whitenner: channels at the finest scale.")
    ] = None,
    latents: Annotated[
        int | None, Option(min=1, max=2, help="whitenner: 1 is WhiteNNer-1, with one output.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a model and write it as a bundle. The same command resumes a stopped run."""
    if recipe is RecipeName.EDGE and (preset or width or latents):
        raise ArgumentError("--preset, --width and --latents are for the whitenner recipe")
    if recipe is not RecipeName.EDGE and large:
        raise ArgumentError("--large is for the edge recipe")
    require_extra(*["skimage"] * (preset is PresetName.PAPER))
    from whitener_edge.training.edge_job import train_edge
    from whitener_edge.training.loop import Budget
    from whitener_edge.training.runs import checkpoint_of
    from whitener_edge.training.whitenner_job import train_whitenner

    job = (data, out, Budget(minutes, steps), seed, start, learning_rate, overwrite)
    if checkpoint_of(out).exists():
        print(f"going on from {checkpoint_of(out)}", file=sys.stderr)
    scores = {}
    with progress_line() as show:

        def report(share: float, now: "Progress") -> None:
            show(share, f"{now.device} step {now.steps}, loss {now.loss:.3f}")

        if recipe is RecipeName.EDGE:
            scores = train_edge(*job, report, large)
        else:
            train_whitenner(*job, report, (preset or PresetName.DEFAULT).value, width, latents)
    print(f"wrote {recipe.value} bundle {out}")
    if scores:
        print("PSNR on held-out pictures:", ", ".join(f"{k} {v:.2f}" for k, v in scores.items()))
