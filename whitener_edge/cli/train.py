"""`whitener-edge train`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from whitener_edge.cli import options
from whitener_edge.cli.printing import note, progress_line
from whitener_edge.training.recipes import RECIPES, load_recipe


def train(
    recipe: Annotated[str, Argument(help=f"What to train: {', '.join(RECIPES)}.")],
    data: Annotated[
        Path,
        Argument(
            help="A folder of clean pictures. For whitenner: a noisy video, or a folder of "
            "noisy pictures or videos. Subfolders are included."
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
        Option(min=0, max=1, help="The peak learning rate. Lower it for a short run with --start."),
    ] = None,
    large: Annotated[
        bool,
        Option("--large", help="For edge and temporal: train the larger network, as for `best`."),
    ] = False,
    preset: Annotated[
        Literal["default", "paper"] | None,
        Option(help="For whitenner and dip-start: paper is the published method."),
    ] = None,
    width: Annotated[
        int | None, Option(min=2, max=128, help="For whitenner: channels at the finest scale.")
    ] = None,
    latents: Annotated[
        int | None, Option(min=1, max=2, help="For whitenner: 1 is WhiteNNer-1, with one output.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a model and write it as a bundle. The same command resumes a stopped run."""
    own: dict[str, Any] = {"large": large, "preset": preset, "width": width, "latents": latents}
    kind = load_recipe(recipe, **own)
    from whitener_edge.training.loop import Budget
    from whitener_edge.training.run import TrainingRun, checkpoint_of, run_recipe

    budget = Budget(minutes, steps)
    if checkpoint_of(out).exists():
        note(f"resuming from {checkpoint_of(out)}")
    with progress_line() as show:
        run = TrainingRun(
            data, out, budget, seed, start, learning_rate, overwrite, **own, report=show,
            on_step=lambda done, now: show(done, str(now)),
        )  # fmt: skip
        scores = run_recipe(kind, run)
    print(f"wrote {recipe} bundle {out}")
    if scores:
        values = ", ".join(f"{name} {value:.2f}" for name, value in scores.items())
        print(f"{kind.score_name} on held-out pictures: {values}")
