"""`whitener-edge clean`."""

import os
import re
import time
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, format_filename

from whitener_edge.cli import options
from whitener_edge.cli.printing import note, progress_line
from whitener_edge.errors import some_of


class CleanCommand(options.Command):
    """Lets `--dip` stand without a value, which Typer does not support."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        for place, following in enumerate([*args[1:], "-"][: len(args)]):
            is_value = re.match(r"(?i)\s*(all$|worst|[\d\s,-]*\d[\d\s,-]*$)", following)
            is_bare = not is_value and (following.startswith("-") or os.path.exists(following))
            if args[place] == "--dip" and is_bare:
                args[place] = "--dip=all"
        return super().parse_args(ctx, args)


def clean(
    source: options.Input,
    target: Annotated[
        Path,
        Argument(
            metavar="OUTPUT", help="A file or folder. Name a video .mkv (lossless), .mp4 or .mov."
        ),
    ],
    model: options.Model = "best",
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    strength: options.Strength = 1.0,
    temporal: options.Temporal = "on",
    chroma_strength: options.ChromaStrength = None,
    temporal_strength: options.TemporalStrength = 1.0,
    region: options.RegionText = None,
    sequence: Annotated[
        bool, Option("--sequence", help="Treat the pictures of each folder as one video.")
    ] = False,
    bit_depth: options.BitDepth = None,
    enhance: Annotated[bool, Option("--enhance", help="Brighten dark regions too.")] = False,
    dip: Annotated[
        str | None,
        Option(
            metavar="[all | 10,200-210 | worst:N]",
            help="Fit Deep Image Prior to these frames of each study. It takes seconds per frame.",
        ),
    ] = None,
    dip_preset: Annotated[
        str, Option(help="default, or paper (as published; hours per frame on a CPU).")
    ] = "default",
    dip_start: Annotated[
        str | None, Option(help="A bundle from `train dip-start`, or cold for random weights.")
    ] = None,
    dip_scorer: Annotated[str, Option(help="A bundle from `train dip-stop`.")] = "dip-stop",
    output_format: Annotated[
        str | None,
        Option(
            "--format", help="In a folder, write pictures as png or tif, or videos as mkv or mp4."
        ),
    ] = None,
    report: Annotated[
        Path | None, Option(help="Write an HTML page that compares before and after.")
    ] = None,
    table: options.Table = None,
    jobs: Annotated[
        int | None,
        Option(help="How many processes clean at once. The default suits the machine."),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Clean on this Dask cluster instead.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List what would be cleaned, and write nothing.")
    ] = False,
    overwrite: options.Overwrite = False,
    restart: Annotated[
        bool, Option("--restart", help="Discard the work of an unfinished job, and start again.")
    ] = False,
) -> None:
    """Denoise every frame of a recording. The same command resumes, or adds what is new."""
    from whitener_edge import offline
    from whitener_edge.media import quiet_parsers

    quiet_parsers()
    started = time.monotonic()
    try:
        with progress_line() as show:
            show(None, "starting")
            outcome = offline.clean(
                source, target, model=model, backend=backend, precision=precision,
                strength=strength, bit_depth=bit_depth, enhance=enhance, format=output_format,
                temporal=options.temporal_of(temporal), sequence=sequence, restart=restart,
                chroma_strength=chroma_strength, temporal_strength=temporal_strength,
                region=options.region_of(region),
                dip=dip, dip_preset=dip_preset, dip_start=dip_start, dip_scorer=dip_scorer,
                table=table, jobs=jobs, scheduler=scheduler, dry_run=dry_run,
                report=report, overwrite=overwrite, on_estimate=_print_estimate,
                progress=lambda share, frames: show(share, f"{frames} frames"),
            )  # fmt: skip
    except KeyboardInterrupt:
        command = "the same command" + " without --restart" * restart
        note(f"stopped; {command} resumes the job")
        raise
    seconds, name = time.monotonic() - started, format_filename(target)
    how = f"in {seconds:.1f} s with {outcome.info}"
    how += f" and {outcome.workers} workers" * (outcome.workers > 1)
    if dry_run:
        for file, reason in outcome.planned.items():
            print(f"{reason:9}{format_filename(file)}")
        print(f"would clean {len(outcome.planned)} files; {outcome.unchanged} are up to date")
    elif outcome.unchanged:
        print(f"wrote {outcome.frames - outcome.resumed} frames to {name} {how}")
        print(f"{outcome.unchanged} files were up to date; it now holds {outcome.frames} frames")
    else:
        print(f"wrote {outcome.frames} frames to {name} {how}")
    if dip is not None and not dry_run:
        print(f"{outcome.fitted} of them went through Deep Image Prior")
    if outcome.diverged:
        note(
            "warning: the fit diverged, so the ordinary model's result is used, in part or all of: "
            + some_of(list(map(format_filename, outcome.diverged)))
        )
    if outcome.resumed and not outcome.unchanged:
        note(f"resumed: {outcome.resumed} frames were done by earlier runs")
    if outcome.skipped:
        names = some_of(list(map(format_filename, outcome.skipped_names)))
        note(f"skipped {outcome.skipped} files that are not pictures, videos or DICOM: {names}")
    if outcome.already_cleaned:
        names = some_of(list(map(format_filename, outcome.already_cleaned)))
        note(f"skipped the outputs of an earlier clean: {names}")
    for problem in outcome.problems:
        note(f"{'note' if dry_run else 'error'}: {problem}")
    if outcome.problems and not dry_run:
        raise Exit(1)


def _print_estimate(frames: int, seconds: float) -> None:
    span = timedelta(seconds=round(seconds))
    note(f"fitting {frames} frames will take about {span}")
