"""Whether the store's pages are sound."""

import sqlite3
from contextlib import closing
from pathlib import Path

from neural_bridge.store.database import Database


def damage(path: Path) -> str:
    """SQLite's first complaint, if it has any."""
    with closing(Database(path)) as database:
        try:
            verdict: str = database.value("PRAGMA quick_check(1)")
        except sqlite3.DatabaseError as error:
            return str(error)
    return "" if verdict == "ok" else " ".join(verdict.split())
