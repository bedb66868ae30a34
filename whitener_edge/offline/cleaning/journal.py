"""What a job has done so far. It is kept in SQLite, so that it survives a crash."""

import json
import os
import sqlite3
import time
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.offline.cleaning.plan import Task
from whitener_edge.offline.dip.stop import Curve

_SECONDS_PER_COMMIT = 0.25


class Note(NamedTuple):
    """What is recorded about one finished frame."""

    number: int
    seconds: float | None
    noise: float


class Done(NamedTuple):
    """What is recorded about one finished file."""

    output_bytes: int
    is_still: bool
    series: Array  # each frame's seconds, or NaN, and its noise
    problems: list[str]


class Sample(NamedTuple):
    """A frame for the report, as PNG files."""

    noise: float
    label: str
    before: bytes
    after: bytes
    removed: bytes


class Fit(NamedTuple):
    """The score curves of a frame that went through DIP."""

    label: str
    curves: list[Curve]


class _Database:
    def __init__(self, path: Path, tables: str) -> None:
        # SQLite's locks fail on some network drives, and the workspace has its own lock.
        self._db = sqlite3.connect(f"{path.absolute().as_uri()}?nolock=1", uri=True)
        self._db.executescript(
            f"PRAGMA locking_mode=EXCLUSIVE; PRAGMA synchronous=NORMAL; {tables}"
        )
        self._committed = time.monotonic()

    def commit(self) -> None:
        self._db.commit()
        self._committed = time.monotonic()

    def _commit_if_due(self) -> None:
        if time.monotonic() - self._committed > _SECONDS_PER_COMMIT:
            self.commit()

    def close(self) -> None:
        with closing(self._db):
            self.commit()


class FrameJournal(_Database):
    """The packed frames of one file."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            path,
            """PRAGMA page_size=16384;
            CREATE TABLE IF NOT EXISTS notes (number INTEGER PRIMARY KEY, seconds, noise);
            CREATE TABLE IF NOT EXISTS packed (number INTEGER PRIMARY KEY, content)""",
        )

    def add(self, note: Note, content: bytes) -> None:
        # Ctrl-C may come between the two. A frame counts once it has its note.
        self._db.execute("REPLACE INTO packed VALUES (?, ?)", (note.number, content))
        self._db.execute("INSERT INTO notes VALUES (?, ?, ?)", note)
        self._commit_if_due()

    def last(self) -> Note | None:
        row = self._db.execute("SELECT * FROM notes ORDER BY number DESC").fetchone()
        return Note(*row) if row else None

    def numbers(self) -> Sequence[int]:
        return array("q", (number for (number,) in self._db.execute("SELECT number FROM notes")))

    def series(self) -> Array:
        rows = self._db.execute("SELECT seconds, noise FROM notes")
        return np.fromiter(rows, np.dtype((np.float32, 2)))

    def packed(self) -> Iterator[bytes]:
        query = "SELECT content FROM notes JOIN packed USING (number) ORDER BY number"
        return (content for (content,) in self._db.execute(query))


class JobJournal(_Database):
    """The job's settings, its finished files, its fits, and the frames for its report."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            path,
            """CREATE TABLE IF NOT EXISTS facts (name PRIMARY KEY, text);
            CREATE TABLE IF NOT EXISTS files (task PRIMARY KEY, bytes, is_still, series, problems);
            CREATE TABLE IF NOT EXISTS pasts (task PRIMARY KEY, checksum);
            CREATE TABLE IF NOT EXISTS samples (
                study, slot, task, noise, label, before, after, removed, PRIMARY KEY (study, slot)
            );
            CREATE TABLE IF NOT EXISTS fits (
                task, number, label, curves, PRIMARY KEY (task, number)
            )""",
        )

    def fact(self, name: str) -> str | None:
        row = self._db.execute("SELECT text FROM facts WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def set_facts(self, **facts: str) -> None:
        self._db.executemany("REPLACE INTO facts VALUES (?, ?)", facts.items())
        self.commit()

    def clear(self) -> None:
        self._db.executescript(
            "BEGIN; DELETE FROM facts; DELETE FROM files; DELETE FROM samples; DELETE FROM fits; "
            "COMMIT"
        )

    def has_files(self) -> bool:
        return bool(self._db.execute("SELECT 1 FROM files").fetchone())

    def done(self, task: Task) -> Done | None:
        """A still counts as done only if the earlier stills that it used are unchanged."""
        query = "SELECT * FROM files JOIN pasts USING (task) WHERE task = ?"
        row = self._db.execute(query, (task.key,)).fetchone()
        if row is None:
            return None
        _, size, is_still, series, problems, past = row
        if is_still and past != task.past:
            return None
        lines = os.fsdecode(problems).split("\0") if problems else []
        return Done(size, bool(is_still), np.frombuffer(series, np.float32).reshape(-1, 2), lines)

    def add(self, task: Task, done: Done) -> None:
        problems = os.fsencode("\0".join(done.problems))
        row = (task.key, done.output_bytes, done.is_still, done.series.tobytes(), problems)
        self._db.execute("REPLACE INTO pasts VALUES (?, ?)", (task.key, task.past))
        self._db.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", row)
        self._commit_if_due()

    def forget(self, task: Task) -> None:
        self._db.execute("DELETE FROM files WHERE task = ?", (task.key,))

    def add_fit(self, task: Task, number: int, fit: Fit) -> None:
        row = (task.key, number, os.fsencode(fit.label), json.dumps(fit.curves))
        self._db.execute("REPLACE INTO fits VALUES (?, ?, ?, ?)", row)
        self.commit()

    def fits(self, task: Task) -> dict[int, Fit]:
        query = "SELECT number, label, curves FROM fits WHERE task = ? ORDER BY number"
        return {
            number: Fit(os.fsdecode(label), [Curve(*curve) for curve in json.loads(curves)])
            for number, label, curves in self._db.execute(query, (task.key,))
        }

    def forget_fits(self, task: Task) -> None:
        self._db.execute("DELETE FROM fits WHERE task = ?", (task.key,))

    def keep_samples_of(self, tasks: Sequence[Task]) -> None:
        sampled = {key for (key,) in self._db.execute("SELECT task FROM samples")}
        stale = sampled.difference(task.key for task in tasks) if sampled else sampled
        self._db.executemany("DELETE FROM samples WHERE task = ?", [(key,) for key in stale])

    def sample_noise(self, study: str, slot: int) -> float:
        query = "SELECT noise FROM samples WHERE study = ? AND slot = ?"
        return float((self._db.execute(query, (os.fsencode(study), slot)).fetchone() or [-1])[0])

    def set_sample(self, study: str, slot: int, task: Task, sample: Sample) -> None:
        noise, label, *pictures = sample
        row = (os.fsencode(study), slot, task.key, noise, os.fsencode(label), *pictures)
        self._db.execute("REPLACE INTO samples VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        self.commit()  # commit before the frame counts as done, since it is not offered again

    def samples(self, study: str, most: int) -> list[Sample]:
        """Return the noisiest samples, in the order of the study."""
        rows = self._db.execute(
            """SELECT noise, label, before, after, removed FROM
            (SELECT * FROM samples WHERE study = ? ORDER BY noise DESC LIMIT ?) ORDER BY slot""",
            (os.fsencode(study), most),
        )
        return [Sample(noise, os.fsdecode(label), *pictures) for noise, label, *pictures in rows]
