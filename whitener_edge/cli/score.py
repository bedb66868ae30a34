"""`whitener-edge score`."""

import statistics

from typer import Exit, format_filename

from whitener_edge.cli import options
from whitener_edge.cli.printing import note, print_json, progress_line
from whitener_edge.errors import writing
from whitener_edge.sdk.scorer import QualityScorer
from whitener_edge.staging import check_page, refuse_same_file, refuse_to_replace, staged

_JSON_FIELDS = ("file", "frame", "seconds", "score")


def score(
    source: options.Input,
    model: options.Model = "iqa",
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    bit_depth: options.BitDepth = None,
    table: options.Table = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Score each frame's quality from 0 to 10, with no reference. Bad frames score low."""
    from whitener_edge.media import quiet_parsers
    from whitener_edge.offline.scoring import scores_of
    from whitener_edge.offline.table import write_table

    quiet_parsers()
    check_page(table, "table", ".csv")
    if table:
        refuse_same_file(source, table)
        if not overwrite:
            refuse_to_replace(table)
    found = []
    with (
        QualityScorer(model, backend, precision, bit_depth=bit_depth, threads=1) as scorer,
        progress_line(bar=False) as show,
    ):
        for row in scores_of(source, scorer, with_measures=bool(table)):
            found.append(row)
            show(None, f"{len(found)} frames")
    if table and found:
        folder = source if source.is_dir() else source.parent
        inputs = [folder / name for name in {row.file for row in found}]
        with writing(table), staged(table, overwrite, inputs) as file:
            write_table(file, found)
    rows = [row for row in found if not row.problem]
    problems = [row.problem for row in found if row.problem]
    if rows:
        mean = statistics.fmean(row.score or 0 for row in rows)
        if as_json:
            frames = [{name: getattr(row, name) for name in _JSON_FIELDS} for row in rows]
            print_json({"model": str(scorer.info), "mean": mean, "frames": frames})
        else:
            for row in () if table else rows:
                print(f"{row.score:.2f}  {row.frame:6}  {format_filename(row.file)}")
            print(f"{mean:.2f}  mean of {len(rows)} frames with {scorer.info}")
    for problem in problems or ([] if rows else [f"{source} holds no picture"]):
        note(f"error: {problem}")
    if problems or not rows:
        raise Exit(1)
