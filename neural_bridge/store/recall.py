"""Recall's index: a cache, in a file of its own that several processes read and write."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from neural_bridge.errors import Fixable
from neural_bridge.model import Audience, Labels, Origin

# Raise it with any change to the tables, or to how text is cut, made into terms or embedded.
VERSION = 7
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE sources (
    id INTEGER PRIMARY KEY, path BLOB UNIQUE, stamp TEXT, title TEXT, labels INT,
    content TEXT, size INT, checksum INT, lines INT
);
-- An id's two low bits are the passage's labels, so that postings are filtered without a join.
CREATE TABLE passages (
    id INTEGER PRIMARY KEY, source INT, thread TEXT, number INT, day TEXT, about TEXT,
    digest TEXT, terms TEXT, lines TEXT
);
CREATE INDEX places ON passages (source, thread, number);
-- To date hundreds of candidates without reading their text.
CREATE INDEX days ON passages (id, day);
CREATE INDEX digests ON passages (digest);
CREATE VIRTUAL TABLE postings USING fts5 (terms, content='', detail=none, columnsize=0, tokenize=ascii);
CREATE VIRTUAL TABLE vocabulary USING fts5vocab (postings, row);
CREATE TABLE totals (labels INTEGER PRIMARY KEY, passages INT);
INSERT INTO totals VALUES (0, 0), (1, 0), (2, 0), (3, 0);
CREATE TABLE vectors (digest TEXT PRIMARY KEY, vectors BLOB);
CREATE TABLE marks (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO marks VALUES ('serial', 0), ('labelled', '');
PRAGMA user_version = {VERSION};
COMMIT;
"""
OUTSIDE_BIT, PRIVATE_BIT = 1, 2
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_ERROR)
_AMONG = "IN (SELECT value FROM json_each(?))"

Failure = sqlite3.DatabaseError


class Missing(Failure):
    """There is no index of this version."""


def is_damage(failure: Failure) -> bool:
    """Whether a new index would mend it. A full disk, say, is not damage."""
    return getattr(failure, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE


def bits(labels: Labels) -> int:
    return labels.outside * OUTSIDE_BIT + labels.private * PRIVATE_BIT


def labels_from(number: int) -> Labels:
    return Labels(
        Origin.OUTSIDE if number & OUTSIDE_BIT else Origin.OWNER,
        Audience.PRIVATE if number & PRIVATE_BIT else Audience.TEAM,
    )


class Source(NamedTuple):
    """A file as it was when it was indexed."""

    path: bytes
    stamp: str
    title: str
    labels: int
    content: str
    """Its name among the files that agents wrote."""
    size: int
    """The bytes that are indexed."""
    checksum: int
    lines: int


class Passage(NamedTuple):
    """A few lines that follow each other in a thread: one conversation of a log, under one pair of labels."""

    id: int
    source: int
    thread: str
    number: int
    day: str
    about: str
    """The terms of its title, headings and date."""
    digest: str
    terms: str
    """Those of each line, on a line."""
    lines: str


class Written:
    """What `state.db` records of the files that agents wrote, read from a thread that is not the loop's."""

    _BITS = f"(labels LIKE 'outside %') * {OUTSIDE_BIT} + (labels LIKE '% private') * {PRIVATE_BIT}"

    def __init__(self, path: Path) -> None:
        self._path = path
        self._open: sqlite3.Connection | None = None

    def marked(self, *names: str) -> dict[str, int]:
        """The labels of these paths and contents, or of all, where they are not clean."""
        among = f"AND name {_AMONG}" if names else ""
        sql = f"SELECT name, {self._BITS} AS bits FROM written WHERE bits {among}"
        try:
            if not self._open and self._path.exists():
                self._open = sqlite3.connect(f"{self._path.as_uri()}?mode=rw", uri=True)
            if not (self._open and self._open.execute("PRAGMA user_version").fetchone()[0]):
                return {}
            return dict(self._open.execute(sql, [json.dumps(names)] if names else []))
        except Failure as error:
            raise Fixable(f"Cannot read {self._path}: {error}. Check the disk.") from error

    def close(self) -> None:
        if self._open:
            self._open.close()
            self._open = None


class Index:
    """One thread's connection. It follows the file when that is deleted and made anew."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._open: sqlite3.Connection | None = None
        self._inode = 0
        self.generation = 0
        """Goes up with each new connection."""

    @property
    def _db(self) -> sqlite3.Connection:
        assert self._open
        return self._open

    def connect(self) -> None:
        try:
            inode = self.path.stat().st_ino
        except FileNotFoundError:
            self.close()
            raise Missing from None
        if not self._open or inode != self._inode:
            self.close()
            self._open = sqlite3.connect(f"{self.path.as_uri()}?mode=rw", uri=True, isolation_level=None)
            self._inode, self.generation = inode, self.generation + 1
            self._db.executescript("PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY")
        if self._value("PRAGMA user_version") != VERSION:
            raise Missing

    def start_afresh(self) -> None:
        self.close()
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)
        with closing(sqlite3.connect(self.path, isolation_level=None)) as connection:
            connection.executescript(_SCHEMA)
        self.connect()

    def close(self) -> None:
        if self._open:
            self._open.close()
            self._open = None

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[None]:
        self.connect()
        self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        with self._db:
            yield

    def _value(self, sql: str, *values: object) -> int:
        return int(self._db.execute(sql, values).fetchone()[0] or 0)

    def _passages(self, rest: str, *values: object) -> list[Passage]:
        return list(map(Passage._make, self._db.execute(f"SELECT p.* FROM {rest}", values)))

    # Writing

    def stamps(self) -> Iterator[tuple[bytes, str]]:
        return self._db.execute("SELECT path, stamp FROM sources")

    def source(self, path: bytes) -> tuple[int, Source] | None:
        row = self._db.execute("SELECT * FROM sources WHERE path = ?", (path,)).fetchone()
        return (row[0], Source._make(row[1:])) if row else None

    def all_sources(self) -> Iterator[Source]:
        return (Source._make(row[1:]) for row in self._db.execute("SELECT * FROM sources"))

    def put_source(self, number: int | None, source: Source) -> int:
        sql = "INSERT OR REPLACE INTO sources VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        return self._db.execute(sql, (number, *source)).lastrowid or 0

    def remove_source(self, number: int) -> None:
        for passage in self._passages("passages p WHERE source = ? ORDER BY id", number):
            self.remove(passage)
        self._db.execute("DELETE FROM sources WHERE id = ?", (number,))

    def outdate(self, path: bytes) -> None:
        self._db.execute("UPDATE sources SET stamp = '' WHERE path = ?", (path,))

    def last_of(self, source: int, thread: str) -> Passage | None:
        rest = "passages p WHERE source = ? AND thread = ? ORDER BY number DESC LIMIT 1"
        return next(iter(self._passages(rest, source, thread)), None)

    def add(self, passage: Passage, labels: int) -> None:
        # Never reused, so that whoever follows the passages need only remember the last id.
        self._db.execute("UPDATE marks SET value = value + 1 WHERE name = 'serial'")
        number = self.serial() * 4 + labels
        self._db.execute("INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", (number, *passage[1:]))
        sql = "INSERT INTO postings (rowid, terms) VALUES (?, ?)"
        self._db.execute(sql, (number, f"{passage.about} {passage.terms}"))
        self._db.execute("UPDATE totals SET passages = passages + 1 WHERE labels = ?", (labels,))

    def remove(self, passage: Passage) -> None:
        self._db.execute("DELETE FROM passages WHERE id = ?", (passage.id,))
        sql = "INSERT INTO postings (postings, rowid, terms) VALUES ('delete', ?, ?)"
        self._db.execute(sql, (passage.id, f"{passage.about} {passage.terms}"))
        self._db.execute("UPDATE totals SET passages = passages - 1 WHERE labels = ?", (passage.id & 3,))

    def serial(self) -> int:
        return self._value("SELECT value FROM marks WHERE name = 'serial'")

    def labelled_by(self) -> str:
        return str(self._db.execute("SELECT value FROM marks WHERE name = 'labelled'").fetchone()[0])

    def mark_labelled(self, by: str) -> None:
        self._db.execute("UPDATE marks SET value = ? WHERE name = 'labelled'", (by,))

    def drop_unused_vectors(self) -> None:
        self._db.execute("DELETE FROM vectors WHERE digest NOT IN (SELECT digest FROM passages)")

    def scrub(self) -> bool:
        """Leave nothing of what was removed. False if a reader kept the old log from being emptied."""
        with self.transaction(write=True):
            self.drop_unused_vectors()
            # FTS5 keeps a removed term, as a tombstone or as a key to a page, until it is written anew.
            self._db.execute("INSERT INTO postings (postings) VALUES ('delete-all')")
            self._db.execute(
                "INSERT INTO postings (rowid, terms) SELECT id, about || ' ' || terms FROM passages"
            )
        # Or the copy, which holds only what stays, would take as much memory as the index is large.
        self._db.executescript("PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY")
        return not self._value("PRAGMA wal_checkpoint(TRUNCATE)")

    # Searching. `hidden` has the bits of the labels to leave out.

    def total(self, hidden: int) -> int:
        return self._value("SELECT sum(passages) FROM totals WHERE labels & ? = 0", hidden)

    def frequency(self, term: str, hidden: int) -> int:
        sql = "SELECT count(*) FROM postings WHERE postings MATCH ? AND rowid & ? = 0"
        return self._value(sql, f'"{term}"', hidden)

    def latest_with(self, terms: Collection[str], hidden: int, most: int, since: str) -> dict[str, list[int]]:
        """The passages from that day on, latest first, of each term that no more than `most` hold."""
        sql = """SELECT id, day FROM (
                SELECT rowid AS id FROM postings WHERE postings MATCH ? AND rowid & ? = 0 LIMIT ?
            ) CROSS JOIN passages INDEXED BY days USING (id) ORDER BY 2 DESC, 1 DESC"""
        found = {term: self._db.execute(sql, (f'"{term}"', hidden, most + 1)).fetchall() for term in terms}
        return {
            term: [number for number, day in rows if day >= since]
            for term, rows in found.items()
            if len(rows) <= most
        }

    def starting_with(self, start: str) -> list[str]:
        """The terms, under any label."""
        sql = "SELECT term FROM vocabulary WHERE term >= ?1 AND term < ?1 || '{'"
        return [row[0] for row in self._db.execute(sql, (start,))]

    def matching(
        self, weights: Mapping[str, float], hidden: int, required: int, limit: int
    ) -> list[tuple[int, float, str]]:
        """The id, the weight of terms held and the day of the passages that hold most."""
        sql = """
            SELECT best.id, weight, day FROM (
                SELECT postings.rowid AS id, sum(term.value) AS weight
                FROM json_each(?) term CROSS JOIN postings
                WHERE postings MATCH '"' || term.key || '"' AND postings.rowid & ? = ?
                GROUP BY 1 ORDER BY 2 DESC, 1 DESC LIMIT ?
            ) best CROSS JOIN passages INDEXED BY days USING (id) ORDER BY 2 DESC, 3 DESC, 1 DESC"""
        values = (json.dumps(weights, ensure_ascii=False), hidden | required, required, limit)
        return self._db.execute(sql, values).fetchall()

    def passages(self, ids: Collection[int]) -> list[Passage]:
        return self._passages(f"passages p WHERE id {_AMONG}", json.dumps(list(ids)))

    def beside(self, ids: Collection[int]) -> list[int]:
        """The passages just before and after these."""
        sql = f"""SELECT p.id FROM passages o JOIN passages p USING (source, thread)
            WHERE o.id {_AMONG} AND p.number IN (o.number - 1, o.number + 1)"""
        return [row[0] for row in self._db.execute(sql, (json.dumps(list(ids)),))]

    def sources(self, ids: Collection[int]) -> dict[int, Source]:
        rows = self._db.execute(f"SELECT * FROM sources WHERE id {_AMONG}", (json.dumps(list(ids)),))
        return {row[0]: Source._make(row[1:]) for row in rows}

    # Vectors are kept by a passage's text, so that they outlast a move, a new label or an edit elsewhere.

    def count_unembedded(self, after: int) -> int:
        sql = "SELECT count(*) FROM passages WHERE id > ? AND digest NOT IN (SELECT digest FROM vectors)"
        return self._value(sql, after)

    def vectors_after(self, last: int, limit: int) -> dict[int, bytes]:
        """Empty for a passage that has none yet."""
        sql = """SELECT id, coalesce(vectors, x'') FROM passages LEFT JOIN vectors USING (digest)
            WHERE id > ? ORDER BY id LIMIT ?"""
        return dict(self._db.execute(sql, (last, limit)))

    def vectors(self, ids: Collection[int]) -> dict[int, bytes]:
        sql = f"SELECT id, vectors FROM passages JOIN vectors USING (digest) WHERE id {_AMONG}"
        return dict(self._db.execute(sql, (json.dumps(list(ids)),)))

    def put_vectors(self, passage: Passage, vectors: bytes) -> None:
        """Nothing is kept of a passage that has been removed meanwhile."""
        sql = "INSERT OR IGNORE INTO vectors SELECT digest, ? FROM passages WHERE digest = ? LIMIT 1"
        self._db.execute(sql, (vectors, passage.digest))
