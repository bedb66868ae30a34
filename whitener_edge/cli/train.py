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
    TEMPORAL = "temporal"
    WHITENNER = "whitenner"
    IQA = "iqa"
    DIP_START = "dip-start"


class PresetName(Enum):
    DEFAULT = "default"
    PAPER = "paper"


def train(
    recipe: Annotated[RecipeName, Argument(help="What to train.")],
    data: Annotated[
        Path,
        Argument(
            help="A folder of clean pictures. For whitenner: a noisy video, or a folder of "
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
        Option(help="whitenner, dip-start: paper is the published network and method."),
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
    if recipe is not RecipeName.WHITENNER and (width or latents):
        raise ArgumentError("--width and --latents are for the whitenner recipe")
    if recipe in (RecipeName.EDGE, RecipeName.TEMPORAL, RecipeName.IQA) and preset:
        raise ArgumentError("--preset is for the whitenner and dip-start recipes")
    if recipe is not RecipeName.EDGE and large:
        raise ArgumentError("--large is for the edge recipe")
    require_extra(
        *["skimage"] * (recipe is RecipeName.WHITENNER and preset is PresetName.PAPER),
        *["huggingface_hub"] * (recipe is RecipeName.IQA and not start),
    )
    from whitener_edge.training.loop import Budget
    from whitener_edge.training.recipes.dip_start_job import train_dip_start
    from whitener_edge.training.recipes.edge_job import train_edge
    from whitener_edge.training.recipes.iqa.recipe import train_iqa
    from whitener_edge.training.recipes.temporal_job import train_temporal
    from whitener_edge.training.recipes.whitenner.recipe import train_whitenner
    from whitener_edge.training.run import checkpoint_of

    job = (data, out, Budget(minutes, steps), seed, start, learning_rate, overwrite)
    if checkpoint_of(out).exists():
        print(f"going on from {checkpoint_of(out)}", file=sys.stderr)
    scores = {}
    with progress_line() as show:

        def report(share: float, now: "Progress") -> None:
            show(share, f"{now.device} step {now.steps}, loss {now.loss:.3f}")

        preset_name = (preset or PresetName.DEFAULT).value
        if recipe is RecipeName.EDGE:
            scores = train_edge(*job, report, large)
        elif recipe is RecipeName.TEMPORAL:
            scores = train_temporal(*job, report)
        elif recipe is RecipeName.IQA:
            scores = train_iqa(*job, report, show)
        elif recipe is RecipeName.DIP_START:
            train_dip_start(*job, report, preset_name)
        else:
            train_whitenner(*job, report, preset_name, width, latents)
    print(f"wrote {recipe.value} bundle {out}")
    if scores:
        measure = "Correlation with PSNR" if recipe is RecipeName.IQA else "PSNR"
        values = ", ".join(f"{name} {value:.2f}" for name, value in scores.items())
        print(f"{measure} on held-out pictures: {values}")
