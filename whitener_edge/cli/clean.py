"""`whitener-edge clean`."""

import logging
import sys
import time
import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, format_filename

from whitener_edge.cli import options
from whitener_edge.cli.progress import progress_line


def clean(
    source: Annotated[
        Path,
        Argument(
            metavar="INPUT", help="A video, a picture, a DICOM file, or a folder of any of them."
        ),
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
    enhance: Annotated[bool, Option("--enhance", help="Brighten dark regions too.")] = False,
    output_format: Annotated[
        str | None,
        Option(
            "--format", help="In a folder, write pictures as png or tif, or videos as mkv or mp4."
        ),
    ] = None,
    report: Annotated[
        Path | None, Option(help="Write an HTML page that compares before and after.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Denoise every frame of a recording. The same command resumes a stopped job."""
    from whitener_edge import offline

    # Parsers remark on every oddity of a file. What matters is among the problems.
    warnings.simplefilter("ignore")
    logging.getLogger("tifffile").disabled = True
    started = time.monotonic()
    try:
        with progress_line() as show:
            show(None, "starting")
            outcome = offline.clean(
                source, target, model=model, backend=backend, precision=precision,
                strength=strength, bit_depth=bit_depth, enhance=enhance, format=output_format,
                report=report, overwrite=overwrite,
                progress=lambda share, frames: show(share, f"{frames} frames"),
            )  # fmt: skip
    except KeyboardInterrupt:
        print("stopped; the same command goes on from here", file=sys.stderr)
        raise
    seconds, name = time.monotonic() - started, format_filename(target)
    print(f"wrote {outcome.frames} frames to {name} in {seconds:.1f} s with {outcome.info}")
    if outcome.resumed:
        print(f"resumed: {outcome.resumed} frames were done by earlier runs", file=sys.stderr)
    if outcome.skipped:
        print(
            f"skipped {outcome.skipped} files that are no picture, video or DICOM", file=sys.stderr
        )
    for problem in outcome.problems:
        print(f"error: {problem}", file=sys.stderr)
    if outcome.problems:
        raise Exit(1)
