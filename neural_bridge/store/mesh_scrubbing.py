"""Takes forgotten lines out of the SQLite bus, where a handoff's task and result lie in the clear."""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from neural_bridge.model import OUTSIDE, PRIVATE, Labels
from neural_bridge.store.database import Database
from neural_bridge.store.mesh_file import NAME, MeshFile
from neural_bridge.store.scrubbing import Lines, cut

_PLACES = (("handoffs", "message"), ("handoffs", "result"), ("events", "message"))
_TEXTS = (("task", "description"), ("task", "context"), ("state", "result"))
_WITHDRAWN = {"status": "rejected", "result": "Withdrawn, since it held something to forget."}


def find(home: Path, lines_in: Lines) -> Iterator[tuple[str, str, Labels]]:
    """Each line, with where it is and its labels. The bus keeps none, so they are the worst."""
    found: list[str] = []

    def noting(text: str) -> list[str]:
        found.extend(lines_in(text))
        return []

    if (home / NAME).exists():
        with closing(MeshFile(home, "").db) as database:
            _changes(database, noting)
    return ((line, "a handoff", OUTSIDE | PRIVATE) for line in found)


def scrub(home: Path, lines_in: Lines) -> None:
    if not (home / NAME).exists():
        return
    with closing(MeshFile(home, "").db) as database:
        changes = _changes(database, lines_in)
        with database.transaction():
            for table, column, seq, fields in changes:
                database.run(f"UPDATE {table} SET {column} = ? WHERE seq = ?", _bytes(fields), seq)
                if table == "handoffs":
                    # What would go on with a hole in it is ended instead.
                    ending = _bytes({"id": fields["id"], "state": _WITHDRAWN})
                    database.run(
                        "UPDATE handoffs SET result = ? WHERE seq = ? AND result IS NULL", ending, seq
                    )
        database.value("PRAGMA wal_checkpoint(TRUNCATE)")


def _changes(database: Database, lines_in: Lines) -> list[tuple[str, str, int, dict[str, Any]]]:
    changes = []
    for table, column in _PLACES:
        for seq, message in database.run(f"SELECT seq, {column} FROM {table} WHERE length({column})"):
            fields, changed = json.loads(message), False
            for part, name in _TEXTS:
                before = fields[part].get(name) if isinstance(fields.get(part), dict) else None
                if (after := cut(before, lines_in)) != before:
                    fields[part][name], changed = after, True
            if changed:
                changes.append((table, column, seq, fields))
    return changes


def _bytes(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields, ensure_ascii=False).encode()
