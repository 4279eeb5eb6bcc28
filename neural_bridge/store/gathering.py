"""Messages that belong together: an album, a forward and its comment, the pieces of a long paste."""

import time
from collections.abc import Sequence

from neural_bridge.model import OWNER, Conversation, Message, Seat
from neural_bridge.store.database import Table
from neural_bridge.store.jobs import TURNS

# Those that wait for more, and have not begun.
_GATHERING = (
    f"SELECT id FROM {TURNS} AND conversation = ?1 AND state = 'queued' AND attempts = 0 AND due_at > ?2"
)


class Gathering(Table):
    def hold(self, job_ids: Sequence[int], seconds: float) -> None:
        """Make these jobs wait for more, with any before them. One whose turn has begun starts again."""
        for job_id in job_ids:
            self._db.run(
                f"""
                UPDATE jobs SET due_at = max(due_at, ?2), restarting = (state = 'running')
                WHERE id = ?1 OR id IN (SELECT id FROM {TURNS} AND state = 'queued'
                    AND (conversation, agent) = (SELECT conversation, agent FROM jobs WHERE id = ?1))
                """,
                *(job_id, time.time() + seconds),
            )

    def join_previous(self, message: Message, seconds: float) -> list[int]:
        """Give its attachments to the owner's message of a moment before, and return that one's jobs.

        There are none, and nothing is moved, unless there is such a message and it is still unanswered.
        """
        rows = self._db.rows(
            f"""
            SELECT id, message FROM {TURNS} AND conversation = ?1 AND state != 'replied' AND NOT stopping
              AND (SELECT author = ?2 AND at >= ?3 FROM messages WHERE seq = message) ORDER BY message DESC
            """,
            *(message.conversation, OWNER, message.at - seconds),
        )
        if rows:
            self._db.run(
                "UPDATE messages SET part_of = ? "
                "WHERE part_of = (SELECT seq FROM messages WHERE conversation = ? AND id = ?)",
                *(rows[0]["message"], message.conversation, message.id),
            )
        return [row["id"] for row in rows if row["message"] == rows[0]["message"]]

    def withdraw_wordless(self, conversation: Conversation) -> None:
        """Drop the waiting jobs of messages that are only files, which the words that follow then adopt."""
        self._db.run(
            f"""
            DELETE FROM jobs AS waiting WHERE id IN ({_GATHERING})
              AND (SELECT text FROM messages WHERE seq = waiting.message) = ''
              AND NOT EXISTS (
                SELECT 1 FROM jobs begun JOIN outbox ON outbox.job = begun.id
                WHERE begun.message = waiting.message)
            """,
            *(conversation, time.time()),
        )

    def is_under_way(self, conversation: Conversation) -> bool:
        return bool(self._db.value(_GATHERING, conversation, time.time()))

    def addressees(self, conversation: Conversation) -> list[str]:
        """Whom the words that still wait for more are for."""
        sql = f"SELECT DISTINCT agent FROM jobs WHERE id IN ({_GATHERING} AND seat IS NULL)"
        return [row[0] for row in self._db.rows(sql, conversation, time.time())]

    def round_of(self, job_id: int) -> dict[int, str]:
        """The advisor of each job in a Council round that this job opens."""
        sql = (
            "SELECT id, agent FROM jobs WHERE message = (SELECT message FROM jobs WHERE id = ?1) AND id >= ?1"
        )
        return dict(map(tuple, self._db.rows(f"{sql} AND lead IS NULL ORDER BY id", job_id)))

    def reseat(self, job_ids: Sequence[int], seats: Sequence[tuple[str, Seat]]) -> None:
        """Put other advisors in a round's places, and queue its first job again."""
        # First out of the way, since an agent has only one job a message.
        self._db.run_each(
            "UPDATE jobs SET agent = id, state = 'queued' WHERE id = ?", [(id,) for id in job_ids]
        )
        rows = [(*seat, job_id) for seat, job_id in zip(seats, job_ids, strict=True)]
        self._db.run_each("UPDATE jobs SET agent = ?, seat = ?, attempts = 0 WHERE id = ?", rows)
