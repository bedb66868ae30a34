"""`whitener-edge clean`."""

import sys
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from whitener_edge.cli import options
from whitener_edge.cli.progress import progress_line
from whitener_edge.sdk.denoiser import Denoiser


def clean(
    source: Annotated[
        Path, Argument(metavar="INPUT", help="A video, a picture or a folder of pictures.")
    ],
    target: Annotated[
        Path,
        Argument(metavar="OUTPUT", help="Of the same kind. Video: .mkv (lossless), .mp4 or .mov."),
    ],
    model: options.Model = "fast",
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    strength: options.Strength = 1.0,
    bit_depth: options.BitDepth = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Denoise every frame of a recording."""
    from whitener_edge.offline.clean import clean as clean_recording

    started = time.monotonic()
    with (
        Denoiser(model, backend, precision, strength, bit_depth=bit_depth) as denoiser,
        progress_line() as show,
    ):
        outcome = clean_recording(
            source,
            target,
            denoiser,
            overwrite,
            lambda share, frames: show(share, f"{frames} frames"),
        )
    seconds = time.monotonic() - started
    print(f"wrote {outcome.frames} frames to {target} in {seconds:.1f} s with {denoiser.info}")
    if outcome.skipped:
        print(f"skipped {outcome.skipped} files or folders that are not pictures", file=sys.stderr)
    for problem in outcome.problems:
        print(f"error: {problem}", file=sys.stderr)
    if outcome.problems:
        raise Exit(1)
