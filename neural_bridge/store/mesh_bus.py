"""The tables of the SQLite bus. Each write announces itself in `events`, in the same transaction."""

import json
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from neural_bridge.store.database import Table

KEEP_SECONDS = 7 * 86_400
_EVENTS_KEPT = 50_000
_VERSIONS_KEPT = 20
_CAPABILITIES = "capabilities"


class Taken(NamedTuple):
    inbox: str
    id: str
    message: bytes
    attempt: int
    """0 for what only looked like a handoff that waits."""


class Stored(NamedTuple):
    message: bytes
    accepted: bool
    progress: float


class BusTables(Table):
    def publish(self, channel: str, message: bytes, once: str | None = None) -> None:
        sql = "INSERT OR IGNORE INTO events VALUES (NULL, ?, ?, ?, ?) RETURNING seq"
        if (seq := self._db.value(sql, channel, message, once, time.time())) and seq % 100 == 0:
            self._db.run("DELETE FROM events WHERE seq <= ?", seq - _EVENTS_KEPT)

    def _expire(self) -> None:
        """Old handoffs, and the events that repeat their text."""
        oldest = time.time() - KEEP_SECONDS
        self._db.run("DELETE FROM events INDEXED BY passing_events WHERE once IS NULL AND at < ?", oldest)
        self._db.run("DELETE FROM handoffs WHERE at < ?", oldest)

    def latest(self) -> int:
        return self._db.value("SELECT max(seq) FROM events") or 0

    def events_after(self, seq: int) -> list[tuple[int, str, bytes]]:
        sql = "SELECT seq, channel, message FROM events WHERE seq > ? ORDER BY seq LIMIT 100"
        return [(row[0], row[1], row[2]) for row in self._db.rows(sql, seq)]

    def history(self, channel: str) -> list[bytes]:
        sql = "SELECT message FROM events WHERE channel = ? AND once IS NOT NULL ORDER BY seq"
        return [row[0] for row in self._db.rows(sql, channel)]

    def put(self, table: str, name: str, message: bytes) -> None:
        self._db.run("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", table, name, message)

    def entries(self, table: str = _CAPABILITIES) -> dict[str, bytes]:
        rows = self._db.rows("SELECT name, message FROM entries WHERE list = ?", table)
        return {row["name"]: row["message"] for row in rows}

    def capability(self, id: str) -> bytes:
        return (
            self._db.value("SELECT message FROM entries WHERE list = ? AND name = ?", _CAPABILITIES, id)
            or b""
        )

    def register(self, channel: str, id: str, replaces: bytes, message: bytes, *, removed: bool) -> bool:
        with self._db.transaction():
            if self.capability(id) != replaces:
                return False
            self._db.run("DELETE FROM entries WHERE list = ? AND name = ?", _CAPABILITIES, id)
            if not removed:
                self.put(_CAPABILITIES, id, message)
            self._db.run("INSERT INTO versions VALUES (NULL, ?, ?)", id, message)
            self._db.run(
                "DELETE FROM versions WHERE seq IN "
                "(SELECT seq FROM versions WHERE id = ? ORDER BY seq DESC LIMIT -1 OFFSET ?)",
                *(id, _VERSIONS_KEPT),
            )
            self.publish(channel, message)
        return True

    def versions(self, id: str) -> list[bytes]:
        return [row[0] for row in self._db.rows("SELECT message FROM versions WHERE id = ? ORDER BY seq", id)]

    def send(self, channel: str, handoffs: Sequence[tuple[str, str, bytes]]) -> list[bytes | None]:
        taken = []
        with self._db.transaction():
            self._expire()
            for id, inbox, message in handoffs:
                taken.append(self._db.value("SELECT message FROM handoffs WHERE id = ?", id))
                if not taken[-1]:
                    sql = "INSERT INTO handoffs (id, inbox, message, at) VALUES (?, ?, ?, ?)"
                    self._db.run(sql, id, inbox, message, time.time())
                    self.publish(channel, message)
        return taken

    def take(self, inboxes: Sequence[str], holder: str, lease: float, most: int) -> list[Taken]:
        rows = self._db.rows(
            """
            UPDATE handoffs SET holder = ?1, lease = ?2, held_until = ?3 + ?2, attempt = attempt + 1
            WHERE seq IN (
                SELECT seq FROM json_each(?4) CROSS JOIN handoffs INDEXED BY open_handoffs ON inbox = value
                WHERE result IS NULL AND held_until <= ?3 LIMIT ?5)
            RETURNING inbox, id, message, attempt, seq
            """,
            *(holder, lease, time.time(), json.dumps(list(inboxes)), most),
        )
        return [Taken(*row[:4]) for row in sorted(rows, key=lambda row: row["seq"])]

    def shortest_lease(self, inboxes: Sequence[str]) -> float:
        """The seconds that it has left."""
        ends = self._db.value(
            "SELECT min(held_until) FROM json_each(?) CROSS JOIN handoffs INDEXED BY open_handoffs "
            "ON inbox = value WHERE result IS NULL",
            json.dumps(list(inboxes)),
        )
        return math.inf if ends is None else max(0.0, float(ends) - time.time())

    def renew(self, channel: str, id: str, holder: str, progress: float, message: bytes) -> bool:
        with self._db.transaction():
            held = self._db.run(
                "UPDATE handoffs SET held_until = ? + lease, progress = coalesce(?, progress) "
                "WHERE id = ? AND holder = ? AND result IS NULL",
                *(time.time(), progress if message else None, id, holder),
            ).rowcount
            if held and message:
                self.publish(channel, message)
        return held > 0

    def finish(self, channel: str, id: str, message: bytes) -> bool:
        with self._db.transaction():
            sql = "UPDATE handoffs SET result = ?, at = ? WHERE id = ? AND result IS NULL"
            ended = self._db.run(sql, message, time.time(), id).rowcount
            if ended and message:
                self.publish(channel, message)
        return ended > 0

    def handoff(self, id: str) -> Stored | None:
        row = self._db.row("SELECT message, holder, progress FROM handoffs WHERE id = ?", id)
        return Stored(row["message"], bool(row["holder"]), row["progress"]) if row else None

    def result(self, id: str) -> bytes | None:
        return self._db.value("SELECT result FROM handoffs WHERE id = ?", id) or None
