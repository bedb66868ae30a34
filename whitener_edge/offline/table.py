"""The CSV table of `clean --table` and `score --table`."""

import csv
import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from whitener_edge.media.file_kinds import kind_by_name


class TableRow(NamedTuple):
    """One frame, or with no frame number, one problem of a file."""

    file: str
    frame: int | None  # from 1
    seconds: float | None
    status: str
    noise_before: float | None = None
    noise_after: float | None = None
    score: float | None = None
    brightness: float | None = None
    burnt_out: float | None = None
    sharpness: float | None = None
    repeats: bool | None = None
    problem: str = ""


def write_table(file: Path, rows: Iterable[TableRow]) -> None:
    with file.open("w", encoding="utf-8", errors="backslashreplace", newline="") as opened:
        csv.writer(opened).writerow(TableRow._fields)
        # With quotes around every text, a spreadsheet that splits at semicolons splits no name.
        writer = csv.writer(opened, quoting=csv.QUOTE_STRINGS)
        for row in rows:
            problem = row.problem and f"Problem: {row.problem}"  # it may begin with a file's name
            writer.writerow(map(_cell, row._replace(file=_as_text(row.file), problem=problem)))


def _as_text(name: str) -> str:
    """A spreadsheet takes "=1+2.png" for a formula and "0012" for a number, but not after "./"."""
    is_plain = not name or (name[0].isalnum() and kind_by_name(Path(name)))
    return name if is_plain else f"./{name}"


def _cell(value: object) -> object:
    if isinstance(value, float):
        return None if math.isnan(value) else round(value, 4)
    return int(value) if isinstance(value, bool) else None if value == "" else value
