"""The commands, and how their errors reach the user."""

import signal
import sys
from importlib import metadata
from typing import Annotated

import cv2
import typer

from whitener_edge.cli import (
    adapt,
    bench,
    clean,
    doctor,
    evaluate,
    export,
    models,
    options,
    run,
    score,
    train,
    verify,
)
from whitener_edge.cli.printing import note
from whitener_edge.errors import ArgumentError, WhitenerError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("run", cls=options.Command)(run.run)
app.command("clean", cls=clean.CleanCommand)(clean.clean)
app.command("score", cls=options.Command)(score.score)
app.command("eval", cls=options.Command)(evaluate.evaluate)
app.command("verify", cls=options.Command)(verify.verify)
app.command("bench", cls=options.Command)(bench.bench)
app.command("export", cls=options.Command)(export.export)
app.command("doctor", cls=options.Command)(doctor.doctor)
app.command("models", cls=options.Command)(models.models)
app.command("train", cls=options.Command)(train.train)
app.command("adapt", cls=options.Command)(adapt.adapt)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(metadata.version("whitener-edge"))
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Blind denoising for endoscopy video. This is not a certified medical device."""


def main() -> None:
    # Treat a service manager's SIGTERM like Ctrl-C, so that files are closed properly.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Silence OpenCV, since our own error names the cause. In OpenCV 4.8 this function is at the top
    # level.
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)
    try:
        app(prog_name="whitener-edge")
    except (WhitenerError, OSError) as error:
        note(f"error: {error}")
        sys.exit(2 if isinstance(error, ArgumentError) else 1)
