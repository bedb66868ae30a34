"""`whitener-edge score`."""

import json
import statistics
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, format_filename

from whitener_edge.cli import options
from whitener_edge.cli.progress import progress_line, quiet_parsers
from whitener_edge.sdk.scorer import QualityScorer


def score(
    source: Annotated[
        Path,
        Argument(
            metavar="INPUT", help="A video, a picture, a DICOM file, or a folder of any of them."
        ),
    ],
    model: options.Model = "iqa",
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    bit_depth: options.BitDepth = None,
    as_json: options.Json = False,
) -> None:
    """Score each frame's quality from 0 to 10, with no reference. Noise and blur lower it."""
    from whitener_edge.offline.scoring import FrameScore, scores_of

    quiet_parsers()
    rows: list[FrameScore] = []
    problems: list[str] = []
    with (
        QualityScorer(model, backend, precision, bit_depth=bit_depth, threads=1) as scorer,
        progress_line(bar=False) as show,
    ):
        for row in scores_of(source, scorer, problems):
            rows.append(row)
            show(None, f"{len(rows)} frames")
    if rows:
        mean = statistics.fmean(row.score for row in rows)
        if as_json:
            frames = [row._asdict() for row in rows]
            print(json.dumps({"model": str(scorer.info), "mean": mean, "frames": frames}, indent=2))
        else:
            for row in rows:
                print(f"{row.score:.2f}  {row.frame:6}  {format_filename(row.file)}")
            print(f"{mean:.2f}  mean of {len(rows)} frames with {scorer.info}")
    for problem in problems or ([] if rows else [f"{source} holds no picture"]):
        print(f"error: {problem}", file=sys.stderr)
    if problems or not rows:
        raise Exit(1)
