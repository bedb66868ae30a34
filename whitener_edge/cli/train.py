"""`whitener-edge train`."""

import sys
from enum import Enum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whitener_edge.cli import options
from whitener_edge.cli.progress import progress_line
from whitener_edge.errors import TrainingError


class RecipeName(Enum):
    EDGE = "edge"


def train(
    recipe: Annotated[RecipeName, Argument(help="What to train.")],
    data: Annotated[Path, Argument(help="A folder of clean pictures, searched in depth.")],
    out: Annotated[Path, Option(help="The bundle to write.")],
    minutes: Annotated[float, Option(help="Time to train for, earlier runs included.")] = 30,
    steps: Annotated[
        int | None, Option(help="Stop after this many steps. Makes a run repeat exactly.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Seeds the weights and the examples.")] = 0,
    start: Annotated[
        str | None, Option(help="Start from this model's weights: a name, bundle or checkpoint.")
    ] = None,
    learning_rate: Annotated[
        float, Option(min=0, max=1, help="At its peak. Lower it for a short run with --start.")
    ] = 2e-3,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a model and write it as a bundle. The same command resumes a stopped run."""
    if not (find_spec("torch") and find_spec("onnxscript")):
        raise TrainingError('training needs its extra: in the checkout, run pip install ".[train]"')
    from whitener_edge.training.job import checkpoint_of, train_edge
    from whitener_edge.training.loop import Budget

    budget = Budget(minutes, steps)
    if checkpoint_of(out).exists():
        print(f"going on from {checkpoint_of(out)}", file=sys.stderr)
    with progress_line() as show:
        scores = train_edge(
            data, out, budget, seed, start, learning_rate, overwrite,
            lambda share, now: show(share, f"{now.device} step {now.steps}, loss {now.loss:.3f}"),
        )  # fmt: skip
    print(f"wrote {recipe.value} bundle {out}")
    if scores:
        print("PSNR on held-out pictures:", ", ".join(f"{k} {v:.2f}" for k, v in scores.items()))
