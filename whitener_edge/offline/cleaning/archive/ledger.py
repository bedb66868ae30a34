"""The ledger: an SQLite file that says what each output was made from, and how.

An output folder keeps one, so that a later run does only what is new. A job keeps another in its
work folder. docs/archives.md describes the format.
"""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

from whitener_edge.errors import MediaError
from whitener_edge.offline.cleaning.archive.records import FileRecord, FrameRecords
from whitener_edge.offline.cleaning.journal import Database

_FORMAT = 1
_TABLES = """
CREATE TABLE IF NOT EXISTS facts (name PRIMARY KEY, text);
CREATE TABLE IF NOT EXISTS outputs (name PRIMARY KEY, record);
CREATE TABLE IF NOT EXISTS frames (name PRIMARY KEY, content);
CREATE TABLE IF NOT EXISTS surveys (name PRIMARY KEY, key, content);
CREATE TABLE IF NOT EXISTS measures (name PRIMARY KEY, key, content);
"""
Cache = Literal["surveys", "measures"]


class Ledger(Database):
    """Names are stored as bytes, since a file's name need not be valid text."""

    def __init__(self, path: Path, read_only: bool = False) -> None:
        with _naming_damage(path):
            super().__init__(path, "", read_only)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > _FORMAT:
                self.close()
                raise MediaError(f"{path} is from a later release of whitener-edge; upgrade")
            if not (version or read_only):
                self._db.executescript(f"BEGIN; {_TABLES} PRAGMA user_version={_FORMAT}; COMMIT")
        self._path, self._is_empty = path, read_only and not version

    def fact(self, name: str) -> Any:
        row = self._db.execute("SELECT text FROM facts WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else None

    def set_facts(self, **facts: object) -> None:
        rows = ((name, json.dumps(value)) for name, value in facts.items())
        self._db.executemany("REPLACE INTO facts VALUES (?, ?)", rows)
        self.commit()

    def records(self) -> dict[str, FileRecord]:
        """Return every record, by the name of its output."""
        if self._is_empty:
            return {}
        with _naming_damage(self._path):
            rows = self._db.execute("SELECT name, record FROM outputs")
            return {os.fsdecode(name): FileRecord.from_json(text) for name, text in rows}

    def add(self, output: str, record: FileRecord, frames: FrameRecords | None = None) -> None:
        name = os.fsencode(output)
        self._db.execute("REPLACE INTO outputs VALUES (?, ?)", (name, record.as_json()))
        if frames:
            self._db.execute("REPLACE INTO frames VALUES (?, ?)", (name, frames.as_bytes()))

    def frames_of(self, output: str) -> FrameRecords:
        query = "SELECT content FROM frames WHERE name = ?"
        return FrameRecords.from_bytes(
            self._db.execute(query, (os.fsencode(output),)).fetchone()[0]
        )

    def has_cached(self, cache: Cache, name: str, key: str) -> bool:
        return self._cached_row("1", cache, name, key) is not None

    def cached(self, cache: Cache, name: str, key: str) -> Any:
        """Return what was stored under this name, unless it was stored with another key."""
        return (self._cached_row("content", cache, name, key) or [None])[0]

    def store(self, cache: Cache, rows: Iterable[tuple[str, str, str | bytes]]) -> None:
        encoded = ((os.fsencode(name), key, content) for name, key, content in rows)
        self._db.executemany(f"REPLACE INTO {cache} VALUES (?, ?, ?)", encoded)
        self._commit_if_due()

    def _cached_row(self, column: str, cache: Cache, name: str, key: str) -> Any:
        query = f"SELECT {column} FROM {cache} WHERE name = ? AND key = ?"
        return self._db.execute(query, (os.fsencode(name), key)).fetchone()


def recorded_inputs(path: Path) -> set[tuple[str, int]]:
    """Return the name and stamp of each input in a ledger. Another job may be writing to it."""
    try:
        with closing(Ledger(path, read_only=True)) as ledger:
            return {(each.name, each.source.stamp) for each in ledger.records().values()}
    except (sqlite3.Error, MediaError):  # the job reports this later, under its lock
        return set()


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError:
        raise  # a disk error, which the caller reports
    except (sqlite3.DatabaseError, ValueError) as error:
        raise MediaError(f"the record of earlier work is damaged; delete {path}") from error
