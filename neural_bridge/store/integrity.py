"""Whether the store's pages are sound."""

from contextlib import closing
from pathlib import Path

from neural_bridge.store.database import Database


def damage(path: Path) -> str:
    """SQLite's first complaint, if it has any."""
    with closing(Database(path)) as database:
        verdict: str = database.value("PRAGMA quick_check(1)")
    return "" if verdict == "ok" else " ".join(verdict.split())
