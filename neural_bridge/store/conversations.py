"""What was said in each conversation, and its turn budget."""

from collections.abc import Iterator
from contextlib import closing

from neural_bridge.model import DAEMON, OWNER, Conversation, Form, Job, Message
from neural_bridge.store.database import Row, Table, labels_of

_SINCE_NEW = "conversation = ?1 AND seq > (SELECT starts_after FROM conversations WHERE key = ?1)"


def message_of(row: Row) -> Message:
    conversation = Conversation.from_key(row["conversation"])
    return Message(
        *(conversation, row["id"], row["author"], row["text"], labels_of(row)),
        *(row["at"], row["addressee"], row["job"]),
    )


class Conversations(Table):
    def add(self, message: Message) -> bool:
        """Whether it is new."""
        pruned = "SELECT 1 FROM conversations WHERE key = ? AND pruned_until >= ?"
        if self.has(message.conversation, message.id) or self._db.value(
            pruned, message.conversation, message.at
        ):
            return False
        self._db.run("INSERT OR IGNORE INTO conversations (key) VALUES (?)", message.conversation)
        self._db.run(
            "INSERT INTO messages (conversation, id, author, addressee, text, labels, at, job) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(message.conversation, message.id, message.author, message.to),
            *(message.text, message.labels, message.at, message.job),
        )
        return True

    def has(self, conversation: Conversation, message_id: str) -> bool:
        sql = "SELECT 1 FROM messages WHERE conversation = ? AND id = ?"
        return bool(self._db.value(sql, conversation, message_id))

    def get(self, conversation: Conversation, message_id: str) -> Message | None:
        row = self._db.row(f"SELECT * FROM messages WHERE {_SINCE_NEW} AND id = ?2", conversation, message_id)
        return message_of(row) if row else None

    def owners_at(self, conversation: Conversation, at: float) -> dict[str, str]:
        """The words of the owner's messages of that moment, each with its id."""
        sql = "SELECT text, id FROM messages WHERE conversation = ? AND author = ? AND at = ? AND text != ''"
        return dict(map(tuple, self._db.rows(sql, conversation, OWNER, at)))

    def reword(self, message: Message, edited_at: float) -> bool:
        """Whether it took: not for a command, spoken words, or an edit older than the one that it has."""
        return bool(
            self._db.value(
                """
                UPDATE messages AS m SET text = ?3, edited_at = ?4
                WHERE conversation = ?1 AND id = ?2 AND text != ?3 AND coalesce(edited_at, 0) <= ?4
                  AND addressee IS NULL
                  AND NOT EXISTS (SELECT 1 FROM messages WHERE part_of = m.seq AND form = ?5)
                RETURNING 1
                """,
                *(message.conversation, message.id, message.text, edited_at, Form.VOICE),
            )
        )

    def answering(self, message: Message) -> dict[int, bool]:
        """The jobs that it has had, and of each whether it has yet to begin and holds no other message."""
        rows = self._db.rows(
            "SELECT j.id, state = 'queued' AND attempts = 0 AND seat IS NULL "
            "AND NOT EXISTS (SELECT 1 FROM jobs WHERE lead = j.id) "
            "FROM messages m JOIN jobs j ON j.message = m.seq WHERE m.conversation = ? AND m.id = ?",
            *(message.conversation, message.id),
        )
        return dict(map(tuple, rows))

    def written_by(self, job_id: int) -> list[Message]:
        """A job's reply, receipts and briefs."""
        sql = "SELECT * FROM messages WHERE job = ? AND author != ? AND text != '' ORDER BY seq"
        return [message_of(row) for row in self._db.rows(sql, job_id, OWNER)]

    def requests(self, job: Job) -> list[Message]:
        """The messages that this job's turn answers."""
        rows = self._db.rows(
            "SELECT m.* FROM jobs j JOIN messages m ON m.seq = j.message "
            "WHERE j.id = ?1 OR j.lead = ?1 ORDER BY m.seq",
            job.id,
        )
        return [message_of(row) for row in rows]

    def newest_first(self, job: Job, *, after: int, upto: int) -> Iterator[Message]:
        """The background to a turn: that span, less workflows' briefs and what it is still to answer."""
        cursor = self._db.run(
            """
            SELECT * FROM messages m
            WHERE conversation = ?1 AND seq <= ?2 AND text != '' AND addressee IS NOT 'daemon'
              AND seq > max(?3, (SELECT starts_after FROM conversations WHERE key = ?1))
              AND NOT EXISTS (
                SELECT 1 FROM jobs j
                WHERE j.message = coalesce(m.part_of, m.seq)
                  AND (j.form != ''
                    OR (j.agent = ?4 AND j.workflow = '' AND (j.state != 'done' OR j.lead = ?5))))
            ORDER BY seq DESC
            """,
            *(job.conversation, upto, after, job.agent, job.id),
        )
        with closing(cursor):
            yield from map(message_of, cursor)

    def sent_to(self, job: Job, author: str, *, after: int) -> list[Message]:
        """What that author has addressed to the job's agent."""
        rows = self._db.rows(
            "SELECT * FROM messages WHERE conversation = ?1 AND addressee = ?2 AND author = ?3 "
            "AND seq > max(?4, (SELECT starts_after FROM conversations WHERE key = ?1)) ORDER BY seq",
            *(job.conversation, job.agent, author, after),
        )
        return [message_of(row) for row in rows]

    def latest(self, conversation: Conversation) -> int:
        return self._db.value("SELECT max(seq) FROM messages WHERE conversation = ?", conversation) or 0

    def start_afresh(self, conversation: Conversation) -> None:
        """Hide all that was said so far from later turns."""
        sql = "UPDATE conversations SET starts_after = ? WHERE key = ?"
        self._db.run(sql, self.latest(conversation), conversation)
        self._db.run("DELETE FROM transcripts WHERE conversation = ?", conversation)

    def issue(self, conversation: Conversation) -> str:
        return self._db.value("SELECT issue FROM conversations WHERE key = ?", conversation) or ""

    def bind(self, conversation: Conversation, issue_url: str) -> None:
        self._db.run("UPDATE conversations SET issue = ? WHERE key = ?", issue_url, conversation)

    def wait_for(
        self, conversation: Conversation, command: str, until: float, card: int | None = None
    ) -> None:
        """Until then, or until the card is decided, the next message there may be for this command."""
        sql = "UPDATE conversations SET awaits = ?, awaits_until = ?, awaits_card = ? WHERE key = ?"
        self._db.run(sql, command, until, card, conversation)

    def awaited(self, message: Message) -> tuple[str, int | None]:
        row = self._db.row(
            "SELECT awaits, awaits_card FROM conversations WHERE key = ? AND awaits_until > ? "
            "AND (SELECT state FROM cards WHERE id = awaits_card AND state != 'waiting') IS NULL",
            *(message.conversation, message.at),
        )
        return (row[0], row[1]) if row else ("", None)

    def for_daemon(self, message: Message) -> None:
        """It is a command's argument, which would mislead as background."""
        sql = "UPDATE messages SET addressee = ? WHERE conversation = ? AND id = ?"
        self._db.run(sql, DAEMON, message.conversation, message.id)

    def carry_over(self, request: Message, thread: Conversation, since: float) -> None:
        """Give a thread the last words before the request that it was opened for."""
        self._db.run(
            f"""
            INSERT OR IGNORE INTO messages (conversation, id, author, text, labels, at)
            SELECT ?2, id, author, text, labels, at FROM (
                SELECT * FROM (SELECT * FROM messages WHERE {_SINCE_NEW} ORDER BY seq DESC LIMIT 30)
                WHERE at > ?3 AND addressee IS NULL AND part_of IS NULL AND author != 'daemon' AND text != ''
            ) ORDER BY seq
            """,
            *(request.conversation, thread, since),
        )

    def owner_last_spoke(self, conversation: Conversation) -> int:
        sql = "SELECT seq FROM messages WHERE conversation = ? AND author = ? AND addressee IS NULL"
        return self._db.value(f"{sql} ORDER BY seq DESC LIMIT 1", conversation, OWNER) or 0

    def direct_chats(self) -> list[Conversation]:
        """Those in which the owner has talked with a bot, the latest first."""
        rows = self._db.rows(
            "SELECT key FROM conversations WHERE key NOT LIKE '%:' "
            "ORDER BY (SELECT max(seq) FROM messages WHERE conversation = key) DESC"
        )
        return [Conversation.from_key(row[0]) for row in rows]

    def last_agent(self, conversation: Conversation) -> str | None:
        row = self._db.row("SELECT last_agent FROM conversations WHERE key = ?", conversation)
        return row["last_agent"] if row else None

    def set_last_agent(self, conversation: Conversation, agent: str) -> None:
        self._db.run("UPDATE conversations SET last_agent = ? WHERE key = ?", agent, conversation)

    def count_handoff(self, conversation: Conversation) -> int:
        """Debit the turn budget. Returns this handoff's number since the budget was reset."""
        sql = "UPDATE conversations SET handoffs = handoffs + 1 WHERE key = ? RETURNING handoffs"
        return int(self._db.value(sql, conversation))

    def reset_budget(self, conversation: Conversation) -> None:
        self._db.run("UPDATE conversations SET handoffs = 0 WHERE key = ?", conversation)
