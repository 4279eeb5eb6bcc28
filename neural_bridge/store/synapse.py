"""The Synapse career journal: a database of its own, which another program may share. We only add to it.

Every method blocks.
"""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

from neural_bridge.errors import Fixable

_TABLE = """CREATE TABLE IF NOT EXISTS journal_entries (
    id TEXT PRIMARY KEY, date TEXT NOT NULL, created_at TEXT NOT NULL, content TEXT NOT NULL,
    tags TEXT NOT NULL DEFAULT '[]', source TEXT, artifact_id TEXT,
    insights_extracted INTEGER NOT NULL DEFAULT 0
)"""


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    date: str
    content: str
    tags: str
    """A JSON array, if we wrote it."""


class Synapse:
    def __init__(self, path: Path) -> None:
        self.path = path

    def find(self, words: Sequence[str], since: str, until: str, limit: int, offset: int) -> list[Entry]:
        """The newest entries between those days that have every word, in their text or their tags."""
        wanted = [word.casefold() for word in words]

        def matches(content: str, tags: str) -> bool:
            text = f"{content} {readable(tags)}".casefold()
            return all(word in text for word in wanted)

        with self._open() as database:
            if not database.execute("PRAGMA table_info(journal_entries)").fetchall():
                return []
            # SQLite's own LIKE knows the letter case of ASCII alone.
            database.create_function("matches", 2, matches)
            rows = database.execute(
                """SELECT id, substr(date, 1, 10) AS day, coalesce(content, '') AS words,
                          coalesce(tags, '') AS list
                   FROM journal_entries WHERE coalesce(day, '') BETWEEN ? AND ? AND matches(words, list)
                   ORDER BY date DESC, created_at DESC, rowid DESC LIMIT ? OFFSET ?""",
                (since, until, limit, offset),
            )
            return [Entry(*map(str, row)) for row in rows]

    def add(self, entry: Entry, created_at: str, source: str) -> bool:
        """Safe to repeat. False means that another entry has that id."""
        with self._open() as database:
            database.execute("BEGIN IMMEDIATE")
            database.execute(_TABLE)
            there = database.execute(
                "SELECT content FROM journal_entries WHERE id = ?", (entry.id,)
            ).fetchone()
            if not there:
                database.execute(
                    "INSERT INTO journal_entries "
                    "(id, date, content, tags, created_at, source, insights_extracted) "
                    "VALUES (?, ?, ?, ?, ?, ?, 0)",
                    (*astuple(entry), created_at, source),
                )
            database.execute("COMMIT")
            return not there or there[0] == entry.content

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                os.close(os.open(self.path, os.O_CREAT, 0o600))
            with closing(sqlite3.connect(self.path, isolation_level=None, timeout=10)) as database:
                yield database
        except (sqlite3.Error, OSError) as error:
            raise Fixable(
                f"Cannot use the journal at `{self.path}`: {error}. "
                "Check `synapse_db` in config.yaml, or SYNAPSE_DB_PATH."
            ) from error


def readable(tags: str) -> str:
    try:
        return ", ".join(json.loads(tags))
    except (ValueError, TypeError):
        return tags
