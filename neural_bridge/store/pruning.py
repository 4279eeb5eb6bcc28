"""Deletes old jobs and messages, a batch at a time. Labels and memory's tables are never touched."""

import json
from collections.abc import Iterator

from neural_bridge.model import OWNER
from neural_bridge.store.database import Table

_BATCH = 25
_SPAN = 2_000
"""The most rows that one step looks through, since it runs on the loop."""
_THESE = "(SELECT value FROM json_each(?1))"
_CARDS = f"(SELECT id FROM cards WHERE job IN {_THESE})"
_POSTS = f"(SELECT id FROM outbox WHERE job IN {_THESE} UNION SELECT id FROM outbox WHERE card IN {_CARDS})"

_OLD_JOBS = f"""
    SELECT j.id FROM jobs j CROSS JOIN messages m ON m.seq = j.message
    WHERE j.id BETWEEN ?2 AND ?3 AND m.at < ?1 AND j.state = 'done'
      AND NOT EXISTS (SELECT 1 FROM jobs WHERE id IN (j.lead, j.parent) AND state != 'done')
      AND NOT EXISTS (SELECT 1 FROM jobs WHERE parent = j.id AND state != 'done')
      AND NOT EXISTS (SELECT 1 FROM outbox WHERE job = j.id AND NOT delivered)
      AND NOT EXISTS (SELECT 1 FROM errands WHERE job = j.id AND NOT settled)
      AND NOT EXISTS (SELECT 1 FROM mission_jobs WHERE job = j.id)
      AND NOT EXISTS (
        SELECT 1 FROM cards c WHERE c.job = coalesce(j.lead, j.id) AND (
            state IN ('waiting', 'approved') OR decided_at >= ?1
            OR EXISTS (SELECT 1 FROM actions WHERE card = c.id AND at >= ?1)
            OR EXISTS (SELECT 1 FROM outbox WHERE card = c.id AND NOT delivered)))
    ORDER BY j.id DESC LIMIT {_BATCH}
"""
_WITH_JOBS = (
    # The marker in an issue or a comment leads to these labels for as long as that exists.
    "INSERT OR REPLACE INTO written SELECT 'action ' || key, labels FROM actions a "
    f"JOIN jobs j ON j.id = a.job WHERE a.job IN {_THESE} AND started_at NOT NULL",
    "UPDATE conversations SET awaits = '', awaits_until = 0, awaits_card = NULL "
    f"WHERE awaits_card IN {_CARDS}",
    *(f"UPDATE {table} SET card = NULL WHERE card IN {_CARDS}" for table in ("visits", "actions")),
    *(f"DELETE FROM {table} WHERE post IN {_POSTS}" for table in ("parts", "uploads")),
    f"DELETE FROM outbox WHERE id IN {_POSTS}",
    f"DELETE FROM allowances WHERE card IN {_CARDS}",
    *(
        f"DELETE FROM {table} WHERE job IN {_THESE}"
        for table in ("steps", "actions", "grants", "errands", "cards")
    ),
    f"UPDATE messages SET job = NULL WHERE job IN {_THESE}",
    *(f"UPDATE jobs SET {column} = NULL WHERE {column} IN {_THESE}" for column in ("parent", "lead")),
    f"DELETE FROM jobs WHERE id IN {_THESE}",
)
_OLD_MESSAGES = f"""
    SELECT seq FROM messages m WHERE seq BETWEEN ?2 AND ?3 AND at < ?1 AND part_of IS NULL AND job IS NULL
      AND NOT EXISTS (SELECT 1 FROM jobs WHERE message = m.seq)
    ORDER BY seq DESC LIMIT {_BATCH}
"""
_WITH_MESSAGES = (
    # This takes over from the rows in keeping a replayed message from running twice.
    "UPDATE conversations SET pruned_until = max(pruned_until, gone.at) "
    "FROM (SELECT conversation, max(at) AS at "
    f"FROM messages WHERE seq IN {_THESE} AND author = '{OWNER}' GROUP BY conversation) gone "
    "WHERE key = gone.conversation",
    f"DELETE FROM messages WHERE part_of IN {_THESE}",
    f"DELETE FROM messages WHERE seq IN {_THESE}",
)
# A notice has no job, so its age is that of the messages that show it.
_OLD_POSTS = f"""
    SELECT id FROM outbox WHERE job IS NULL AND id BETWEEN ?2 AND ?3 AND card IS NULL AND delivered
      AND id NOT IN (SELECT post FROM alarms)
      AND coalesce((SELECT max(started_at) < ?1 FROM parts WHERE post = id), printed)
    ORDER BY id DESC LIMIT {_BATCH}
"""
_WITH_POSTS = (f"DELETE FROM parts WHERE post IN {_THESE}", f"DELETE FROM outbox WHERE id IN {_THESE}")


class Pruning(Table):
    def has_older(self, moment: float) -> bool:
        return bool(self._db.value("SELECT 1 FROM messages WHERE at < ? LIMIT 1", moment))

    def keeps(self, seq: int) -> bool:
        return bool(self._db.value("SELECT 1 FROM messages WHERE seq = ?", seq))

    def batches(self, before: float) -> Iterator[None]:
        """Yields after each step. What is unfinished stays, however old."""
        for table, choose, statements in (
            ("jobs", _OLD_JOBS, _WITH_JOBS),
            ("messages", _OLD_MESSAGES, _WITH_MESSAGES),
            ("outbox", _OLD_POSTS, _WITH_POSTS),
        ):
            below = 2**62
            while top := self._db.value(f"SELECT max(rowid) FROM {table} WHERE rowid < ?", below):
                with self._db.transaction():
                    ids = [row[0] for row in self._db.rows(choose, before, top - _SPAN, top)]
                    for sql in statements if ids else ():
                        self._db.run(sql, json.dumps(ids))
                below = ids[-1] if len(ids) == _BATCH else top - _SPAN
                yield
