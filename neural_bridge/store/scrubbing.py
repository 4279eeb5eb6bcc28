"""Takes forgotten lines out of the store. It reads every row, so it runs in a thread."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from neural_bridge.model import Labels
from neural_bridge.store.database import Database, Row, labels_of

FORGOTTEN = "[forgotten]"
Lines = Callable[[str], list[str]]
_ROWS_A_LOOK = 200
_TEXTS = {
    "messages": ("text",),
    "outbox": ("text", "progress"),
    "parts": ("text",),
    "cards": ("text", "details"),
    "actions": ("request", "receipt"),
    "steps": ("result",),
    "grants": ("call",),
    "entries": ("text",),
    "proposals": ("slug", "summary", "evidence", "article"),
    "schedules": ("text",),
    "errands": ("handoff",),
    "visits": ("answer",),
}
_JSON = ("request", "result", "evidence", "handoff")
_NAMES = ("action", "sourceAgent", "targetAgent")
# What would go on with a hole in it is ended instead.
_ENDINGS = {
    "actions": (
        "UPDATE cards SET state = 'rejected' WHERE state = 'waiting' "
        "AND job = (SELECT job FROM actions WHERE rowid = ?)",
        "UPDATE actions SET ok = 0, receipt = 'Withdrawn, since it held something to forget.' "
        # Not the forgetting that is under way, or after a crash this would be its receipt.
        "WHERE rowid = ? AND ok IS NULL "
        "AND (started_at IS NULL OR json_extract(request, '$.action') != 'forget')",
    ),
    # So that the chat shows it without those lines, and without its buttons if it is withdrawn.
    "cards": ("UPDATE outbox SET delivered = 0 WHERE card = ?",),
    "steps": (
        "UPDATE jobs SET stopping = 1 WHERE state != 'done' AND workflow != '' AND id IN "
        "(SELECT iif(workflow = '', parent, id) FROM jobs "
        "WHERE id = (SELECT job FROM steps WHERE rowid = ?))",
    ),
    "errands": ("UPDATE jobs SET stopping = 1 WHERE state != 'done' AND id = ?",),
    **{table: (f"DELETE FROM {table} WHERE rowid = ?",) for table in ("grants", "proposals", "schedules")},
}


def find(path: Path, lines_in: Lines) -> Iterator[tuple[str, str, Labels]]:
    """Each line, with where it is and its labels. Posts and decided cards only repeat these."""
    return _found(
        path,
        lines_in,
        "SELECT text, 'the store', labels FROM messages m WHERE NOT EXISTS "
        "(SELECT 1 FROM jobs WHERE message = m.seq AND workflow IN ('forget', 'recall'))",
    )


def find_ended(path: Path, lines_in: Lines) -> Iterator[tuple[str, str, Labels]]:
    return _found(
        path,
        lines_in,
        """
        SELECT text, 'schedule ' || id || ', which will be cancelled', labels FROM schedules
        UNION ALL SELECT summary || char(10) || evidence || char(10) || article,
            'a proposed concept, which will be dropped', labels FROM proposals
        UNION ALL SELECT field.atom, 'card ' || c.id || ', which will be withdrawn', j.labels
            FROM cards c JOIN jobs j ON j.id = c.job JOIN actions a ON a.job = c.job,
                json_tree(a.request) field
            WHERE c.state = 'waiting' AND field.type = 'text' AND field.key != 'action'
              AND json_extract(a.request, '$.action') != 'forget'
        """,
    )


def _found(path: Path, lines_in: Lines, sql: str) -> Iterator[tuple[str, str, Labels]]:
    with closing(Database(path)) as database:
        for row in _suspects(database, sql, lines_in):
            yield from ((line, row[1], labels_of(row)) for line in lines_in(row[0]))


def _suspects(database: Database, sql: str, lines_in: Lines) -> Iterator[Row]:
    """The rows whose first column may hold a line. One look at many costs far less than one at each."""
    cursor = database.run(sql)
    while rows := cursor.fetchmany(_ROWS_A_LOOK):
        if lines_in("\n".join([row[0] for row in rows])):
            yield from rows


def _rows(database: Database, table: str, column: str, lines_in: Lines) -> Iterator[Row]:
    sql = f"SELECT {column}, rowid FROM {table} WHERE {column} != ''"
    # JSON's escapes hide words and the ends of lines.
    return database.run(sql) if column in _JSON else _suspects(database, sql, lines_in)


def scrub(path: Path, lines_in: Lines) -> None:
    with closing(Database(path)) as database:
        found = [
            (table, column, row[1])
            for table, columns in _TEXTS.items()
            for column in columns
            for row in _rows(database, table, column, lines_in)
            if _without(row[0], column, lines_in) is not None
        ]
        # Apart from the search, so that other writers wait only for this.
        with database.transaction():
            for table, column, rowid in found:
                text = database.value(f"SELECT {column} FROM {table} WHERE rowid = ?", rowid)
                if text and (rest := _without(text, column, lines_in)) is not None:
                    database.run(f"UPDATE OR REPLACE {table} SET {column} = ? WHERE rowid = ?", rest, rowid)
                    for sql in _ENDINGS.get(table, ()):
                        database.run(sql, rowid)
        # The log has the pages as they were.
        database.empty_log()


def cut(value: Any, lines_in: Lines) -> Any:
    if isinstance(value, dict):
        return {key: inner if key in _NAMES else cut(inner, lines_in) for key, inner in value.items()}
    if isinstance(value, list):
        return [cut(inner, lines_in) for inner in value]
    if isinstance(value, str) and (doomed := set(lines_in(value))):
        return "\n".join(FORGOTTEN if line in doomed else line for line in value.split("\n"))
    return value


def _without(text: str, column: str, lines_in: Lines) -> str | None:
    """None if it holds nothing to forget."""
    before = json.loads(text) if column in _JSON else text
    if (after := cut(before, lines_in)) == before:
        return None
    return json.dumps(after, ensure_ascii=False) if column in _JSON else str(after)
