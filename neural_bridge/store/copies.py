"""Copies a SQLite file that other processes are writing to."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

from neural_bridge.errors import Fixable
from neural_bridge.store.failures import Damaged, failure_of


def is_database(path: Path) -> bool:
    """Not for a file that this process has a connection to: closing it would drop that one's locks."""
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def belongs_to_a_database(path: Path) -> bool:
    """A copy takes in what these hold."""
    named = re.fullmatch(r"(.+)-(wal|shm|journal)", path.name)
    return bool(named and (main := path.with_name(named[1])).is_file() and is_database(main))


def copy(source: Path, target: Path) -> None:
    """As it stood at one moment. A damaged one is refused, so that it never replaces a sound backup."""
    try:
        with (
            closing(sqlite3.connect(source, timeout=10)) as original,
            closing(sqlite3.connect(target)) as duplicate,
        ):
            original.backup(duplicate)
            verdict = duplicate.execute("PRAGMA quick_check(1)").fetchone()[0]
    except sqlite3.Error as error:
        failure = failure_of(error, source)
        raise Fixable(
            f"No backup was written. {failure}"
            if isinstance(failure, Damaged)
            else f"No backup was written: {source} could not be copied ({error})."
        ) from error
    if verdict != "ok":
        raise Fixable(f"No backup was written. {Damaged(source, 'it fails its check')}")
