"""`whitener-edge adapt`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whitener_edge.cli import options
from whitener_edge.cli.gate import print_float_layers, print_gate
from whitener_edge.cli.printing import note, progress_line
from whitener_edge.extras import require_extra


def adapt(
    footage: Annotated[
        Path, Argument(help="From one device: a video, or a folder of pictures or videos.")
    ],
    out: Annotated[Path, Option(help="The bundle to write. The report goes beside it.")],
    minutes: options.Minutes = 5,
    steps: options.Steps = None,
    seed: options.Seed = 0,
    start: Annotated[
        str, Option(help="The model to fine-tune: a name, bundle or checkpoint.")
    ] = "fast",
    overwrite: options.Overwrite = False,
) -> None:
    """Fine-tune a model to a device's own noisy footage. The same command resumes a stopped run."""
    require_extra("train", "adapt", "torch", "onnxscript", "matplotlib")
    from whitener_edge.export.command import GateError
    from whitener_edge.noise.summary import summary
    from whitener_edge.training import adaptation
    from whitener_edge.training.adaptation.command import is_under_way

    if is_under_way(out):
        note("resuming from the checkpoint")
    try:
        with progress_line() as show:
            done = adaptation.adapt(
                footage, out, minutes=minutes, steps=steps, start=start, seed=seed,
                overwrite=overwrite, report=show,
            )  # fmt: skip
    except GateError as error:
        print_gate(error.rows)
        raise
    for fact, value in summary(done.noise, done.repeated_share).items():
        print(f"{fact:22}{value}")
    print_gate(done.manifest.gate)
    print_float_layers(done.manifest)
    print(f"on held-out frames: {done.verdict}")
    held = "the adapted model" if done.verdict.is_gain else f"no gain shown, so kept {start}"
    print(f"wrote {out} ({held}) and {done.report}")
