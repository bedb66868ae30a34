"""The frames of a file that are done so far. They are kept in SQLite, to survive a crash."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whitener_edge.arrays import Array
from whitener_edge.offline.cleaning.archive.records import FRAME_NOTES

_SECONDS_PER_COMMIT = 0.25


class Note(NamedTuple):
    """What is recorded about one finished frame."""

    number: int
    seconds: float | None
    noise: float


class Database:
    def __init__(self, path: Path, tables: str, read_only: bool = False) -> None:
        # SQLite's locks fail on some network drives, and the workspace has its own lock.
        mode = "ro" if read_only else "rwc"
        self._db = sqlite3.connect(f"{path.absolute().as_uri()}?nolock=1&mode={mode}", uri=True)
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


class FrameJournal(Database):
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

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM notes").fetchone()[0])

    def notes(self) -> Array:
        return np.fromiter(self._db.execute("SELECT * FROM notes"), FRAME_NOTES)

    def packed(self) -> Iterator[bytes]:
        query = "SELECT content FROM notes JOIN packed USING (number) ORDER BY number"
        return (content for (content,) in self._db.execute(query))


def frames_packed_in(scratch: Path) -> int:
    """A file has a second journal if its writer had to start again with another codec."""
    counts = [0]
    for path in scratch.glob("*.sqlite"):
        with closing(FrameJournal(path)) as journal:
            counts.append(len(journal))
    return max(counts)
