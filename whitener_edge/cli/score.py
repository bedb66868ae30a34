"""`whitener-edge score`."""

import statistics

from typer import Exit, format_filename

from whitener_edge.cli import options
from whitener_edge.cli.printing import note, print_json, progress_line, quiet_parsers
from whitener_edge.sdk.scorer import QualityScorer


def score(
    source: options.Input,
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
            print_json({"model": str(scorer.info), "mean": mean, "frames": frames})
        else:
            for row in rows:
                print(f"{row.score:.2f}  {row.frame:6}  {format_filename(row.file)}")
            print(f"{mean:.2f}  mean of {len(rows)} frames with {scorer.info}")
    for problem in problems or ([] if rows else [f"{source} holds no picture"]):
        note(f"error: {problem}")
    if problems or not rows:
        raise Exit(1)
