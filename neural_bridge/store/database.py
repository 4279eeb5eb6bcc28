"""The connection, its transactions and the migrations."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from neural_bridge.errors import Fixable
from neural_bridge.model import Audience, Conversation, Labels, Origin
from neural_bridge.store.failures import Damaged, StoreFailure, failure_of

Row = sqlite3.Row
_Result = TypeVar("_Result")

# Append only: a released file is never edited.
_MIGRATIONS = sorted((Path(__file__).parent / "migrations").glob("*.sql"))
_BUSY_SECONDS = 10

sqlite3.register_adapter(Conversation, lambda conversation: conversation.key)
sqlite3.register_adapter(Labels, lambda labels: f"{labels.origin} {labels.audience}")


def labels_of(row: Row) -> Labels:
    origin, audience = row["labels"].split()
    return Labels(Origin(origin), Audience(audience))


class Database:
    def __init__(self, path: Path, migrations: Sequence[Path] = _MIGRATIONS) -> None:
        self.path = path
        self._migrations = migrations
        self._failure: StoreFailure | None = None
        self._on_failure: Callable[[StoreFailure], object] | None = None
        try:
            self._connection = sqlite3.connect(path, isolation_level=None, timeout=_BUSY_SECONDS)
            self._connection.row_factory = Row
            # A commit survives the process at once, and a power cut after `sync`. The loop never waits
            # for the disk on a turn's path.
            self._connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
            # Or what the owner has had forgotten would stay in the file's free space.
            self.value("PRAGMA secure_delete = ON")
            if self.value("PRAGMA user_version") != len(self._migrations):
                self._migrate()
        except sqlite3.DatabaseError as error:
            self._blame(error)
            raise Fixable(f"Cannot open {path}: {error}. Check the disk and who owns the file.") from error

    def _migrate(self) -> None:
        # Two first commands may race, and SQLite does not wait its turn to change the journal mode.
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            version = self.value("PRAGMA user_version")
            if version > len(self._migrations):
                raise Fixable(f"{self.path} was written by a newer Neural Bridge. Upgrade this one.")
            self.value("PRAGMA journal_mode = WAL")
            for number, script in enumerate(self._migrations[version:], version + 1):
                self._connection.executescript(
                    f"BEGIN IMMEDIATE; {script.read_text('utf-8')}; PRAGMA user_version = {number}; COMMIT"
                )
        finally:
            os.close(folder)

    def close(self) -> None:
        self._connection.close()

    def halt_on_failure(self, then: Callable[[StoreFailure], object] = lambda _: None) -> None:
        """After one failure refuse every statement, so that no half of a story is told, as in a crash."""
        self._on_failure = then

    def fail(self, failure: StoreFailure) -> NoReturn:
        if self._on_failure:
            self._failure = failure
            self._on_failure(failure)
        raise failure

    def suspect(self, error: BaseException) -> None:
        """Fail if an error from elsewhere tells of a full disk, or of damage that this file has."""
        if isinstance(failure_of(error, self.path), Damaged):
            self.check()
        else:
            self._blame(error)

    def _blame(self, error: BaseException) -> None:
        if failure := failure_of(error, self.path):
            self.fail(failure)

    def check(self) -> None:
        """Read every page, since writing to a damaged file makes it worse."""
        if self.value("PRAGMA quick_check(1)") != "ok":
            self.fail(Damaged(self.path, "it fails its check"))

    def give_up_when(self, enough: Callable[[], bool]) -> None:
        """For a long statement in a thread, which the process would wait for as it exits."""
        self._connection.set_progress_handler(enough, 100_000)

    def empty_log(self, patience: float = 60) -> bool:
        """False if a reader kept it in use. SQLite's own waiting for one would hold up every writer."""
        deadline = time.monotonic() + patience
        self.value("PRAGMA busy_timeout = 0")
        while (busy := self.value("PRAGMA wal_checkpoint(TRUNCATE)")) and time.monotonic() < deadline:
            time.sleep(0.02)
        self.value(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
        return not busy

    def _guarded(self, call: Callable[..., _Result], *arguments: object) -> _Result:
        if self._failure:
            raise self._failure.with_traceback(None)
        try:
            return call(*arguments)
        except sqlite3.DatabaseError as error:
            self._blame(error)
            raise

    def run(self, sql: str, *values: object) -> sqlite3.Cursor:
        return self._guarded(self._connection.execute, sql, values)

    def run_each(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            with self.transaction():
                self._guarded(self._connection.executemany, sql, rows)

    def rows(self, sql: str, *values: object) -> list[Row]:
        return self._guarded(self.run(sql, *values).fetchall)

    def row(self, sql: str, *values: object) -> Row | None:
        return next(iter(self.rows(sql, *values)), None)

    def value(self, sql: str, *values: object) -> Any:
        row = self.row(sql, *values)
        return row[0] if row else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. Every task shares the connection, so nothing may be awaited inside."""
        if self._connection.in_transaction:
            yield
            return
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self._guarded(self._connection.commit)
        except BaseException:
            self._connection.rollback()
            raise

    async def sync(self) -> None:
        """Put every commit so far beyond the reach of a power cut."""
        import asyncio  # The plugin's hook imports this package, and has no time for it.

        await asyncio.to_thread(self._sync_log)

    def _sync_log(self) -> None:
        # SQLite holds no lock on this file, so opening and closing it is safe.
        with Path(f"{self.path}-wal").open("rb") as log:
            if full := getattr(fcntl, "F_FULLFSYNC", None):
                fcntl.fcntl(log, full)
            else:
                os.fsync(log)


class Table:
    def __init__(self, database: Database) -> None:
        self._db = database
