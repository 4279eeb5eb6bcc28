"""What is on its way into the daily logs, and what a flush has yet to read there."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from neural_bridge.model import Conversation, Labels, Message
from neural_bridge.store.database import Table, labels_of


@dataclass(frozen=True, slots=True)
class Captured:
    """An entry, with its text until it is in a log, and with that log's path from then on."""

    seq: int
    key: str
    agent: str
    conversation: Conversation
    speaker: str
    labels: Labels
    at: float
    text: str
    log: str
    retry_at: float


class Entries(Table):
    def add(self, message: Message, agent: str, *, flushed: bool = False) -> None:
        """For that agent's log. A second time adds nothing."""
        if message.text.strip():
            self._db.run(
                "INSERT OR IGNORE INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL, ?, 0)",
                *(message.key, agent, message.conversation, message.author, message.labels),
                *(message.at, message.text, flushed),
            )

    def unlogged(self, limit: int, after: int = 0) -> list[Captured]:
        return self._where("log IS NULL AND seq > ? ORDER BY seq LIMIT ?", after, limit)

    def logged(self, entries: Iterable[Captured], log: str) -> None:
        sql = "UPDATE entries SET text = NULL, log = ? WHERE seq = ?"
        self._db.run_each(sql, [(log, entry.seq) for entry in entries])

    def unflushed(self, quiet_since: float) -> list[Captured]:
        """Those of the conversations in which nothing has been said since then."""
        return self._where(
            "seq IN (SELECT seq FROM entries WHERE NOT flushed AND log NOT NULL AND conversation IN "
            "(SELECT conversation FROM entries WHERE NOT flushed GROUP BY conversation HAVING max(at) <= ?)) "
            "ORDER BY seq",
            quiet_since,
        )

    def flushed(self, entries: Iterable[Captured]) -> None:
        self._db.run_each("UPDATE entries SET flushed = 1 WHERE seq = ?", [(entry.seq,) for entry in entries])

    def put_off(self, entries: Iterable[Captured]) -> None:
        """For as long again as they have waited, up to a day, so that failing costs few calls."""
        sql = "UPDATE entries SET retry_at = ?1 + min(?1 - at, 86400) WHERE seq = ?2"
        self._db.run_each(sql, [(time.time(), entry.seq) for entry in entries])

    def after(self, seq: int, limit: int, speaker: str = "%") -> list[Captured]:
        """The next ones that are in the logs."""
        return self._where(
            "seq > ? AND log NOT NULL AND speaker LIKE ? ORDER BY seq LIMIT ?", seq, speaker, limit
        )

    def newest(self, limit: int, speaker: str = "%") -> list[Captured]:
        return self._where("log NOT NULL AND speaker LIKE ? ORDER BY seq DESC LIMIT ?", speaker, limit)

    def is_first(self, entry: Captured) -> bool:
        """A message to several agents is in the log of each."""
        return bool(self._db.value("SELECT min(seq) = ? FROM entries WHERE key = ?", entry.seq, entry.key))

    def _where(self, condition: str, *values: object) -> list[Captured]:
        return [
            Captured(
                *(row["seq"], row["key"], row["agent"], Conversation.from_key(row["conversation"])),
                *(row["speaker"], labels_of(row), row["at"]),
                text=row["text"] or "",
                log=row["log"] or "",
                retry_at=row["retry_at"],
            )
            for row in self._db.rows(f"SELECT * FROM entries WHERE {condition}", *values)
        ]
