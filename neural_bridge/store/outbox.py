"""What each conversation is to show, and which platform messages show it."""

import json
from collections.abc import Collection
from dataclasses import astuple, dataclass

from neural_bridge.model import TO_OWNER, Card, Conversation, File, Job, Post, PostKind
from neural_bridge.store.cards import Cards
from neural_bridge.store.database import Database, Row, Table


def _post(row: Row, database: Database) -> Post:
    return Post(
        *(row["id"], Conversation.from_key(row["conversation"]), row["agent"] or None, PostKind(row["kind"])),
        *(row["text"], row["progress"], bool(row["final"]), row["job"]),
        card=row["card"] and Cards(database).get(row["card"]),
        has_file=bool(row["has_file"]),
    )


class Outbox(Table):
    def _posts(self, where: str, *values: object) -> list[Post]:
        rows = self._db.rows(f"SELECT * FROM outbox WHERE {where} ORDER BY id", *values)
        return [_post(row, self._db) for row in rows]

    def get(self, post_id: int) -> Post:
        return self._posts("id = ?", post_id)[0]

    def add(self, job: Job, kind: PostKind, text: str) -> int:
        """A finished post from the job's agent."""
        sql = "INSERT INTO outbox (conversation, job, agent, kind, text, final) VALUES (?, ?, ?, ?, ?, 1)"
        return int(self._db.value(f"{sql} RETURNING id", job.conversation, job.id, job.agent, kind, text))

    def rewrite(self, post: Post, kind: PostKind, text: str) -> None:
        self._db.run("UPDATE outbox SET kind = ?, text = ?, delivered = 0 WHERE id = ?", kind, text, post.id)

    def last_reminder(self, conversation: Conversation) -> Post | None:
        newest = "SELECT max(id) FROM outbox WHERE kind IN ('reminder', 'snoozed') AND conversation = ?"
        return next(iter(self._posts(f"id = ({newest})", conversation)), None)

    def is_delivered(self, post_id: int) -> bool:
        return bool(self._db.value("SELECT delivered FROM outbox WHERE id = ?", post_id))

    def add_file(self, job: Job, caption: str, file: File) -> None:
        post_id = self._db.value(
            "INSERT INTO outbox (conversation, job, agent, kind, text, final, has_file) "
            "VALUES (?, ?, ?, ?, ?, 1, 1) RETURNING id",
            *(job.conversation, job.id, job.agent, PostKind.RECEIPT, caption),
        )
        self._db.run("INSERT INTO uploads VALUES (?, ?, ?, ?)", post_id, file.name, file.voice, file.data)

    def file(self, post: Post) -> File | None:
        row = self._db.row("SELECT * FROM uploads WHERE post = ?", post.id)
        return File(row["name"], row["data"], bool(row["voice"])) if row else None

    def readdress(self, post: Post, conversation: Conversation, text: str) -> None:
        """Send it somewhere else instead."""
        self._db.run("DELETE FROM parts WHERE post = ?", post.id)
        self._db.run("UPDATE outbox SET conversation = ?, text = ? WHERE id = ?", conversation, text, post.id)

    def announce(self, conversation: Conversation, kind: PostKind, text: str) -> int:
        """A finished post from no agent in particular."""
        sql = "INSERT INTO outbox (conversation, kind, text, final) VALUES (?, ?, ?, 1)"
        return int(self._db.value(f"{sql} RETURNING id", conversation, kind, text))

    def withdraw_alerts(self) -> None:
        """Those that no transport has taken up."""
        sql = "DELETE FROM outbox WHERE final AND NOT delivered AND job IS NULL AND conversation = ?"
        self._db.run(f"{sql} AND kind = ?", TO_OWNER, PostKind.NOTICE)

    def add_card(self, card: Card, conversation: Conversation, text: str, job_id: int | None = None) -> None:
        self._db.run(
            "INSERT INTO outbox (conversation, job, card, agent, kind, text, final) "
            "VALUES (?, ?, ?, ?, ?, ?, 1)",
            *(conversation, job_id, card.id, card.agent, PostKind.RECEIPT, text),
        )

    def rewrite_card(self, card: Card, text: str) -> None:
        """Every post that shows the card is delivered again."""
        self._db.run("UPDATE outbox SET text = ?, delivered = 0 WHERE card = ?", text, card.id)

    def draft(self, job: Job) -> Post:
        """The job's unfinished reply. Every try gets the same one, and so takes over what it shows."""
        self._db.run(
            "INSERT OR IGNORE INTO outbox (conversation, job, agent, kind, text, final) "
            "VALUES (?, ?, ?, ?, '', 0)",
            *(job.conversation, job.id, job.agent, PostKind.REPLY),
        )
        return self._posts("job = ? AND NOT final", job.id)[0]

    def revise(self, post: Post) -> None:
        sql = "UPDATE outbox SET text = ?, progress = ? WHERE id = ? AND NOT final"
        self._db.run(sql, post.text, post.progress, post.id)

    def finish_draft(self, job: Job, text: str) -> None:
        """With no text, whatever the draft shows is withdrawn."""
        sql = "UPDATE outbox SET text = ?, progress = '', final = 1 WHERE job = ? AND NOT final"
        self._db.run(sql, text, job.id)

    def waiting(self) -> list[Post]:
        return self._posts("final AND NOT delivered")

    def mark_delivered(self, post: Post) -> None:
        """Unless it has been rewritten meanwhile."""
        self._db.run("UPDATE outbox SET delivered = 1 WHERE id = ? AND text = ?", post.id, post.text)
        self._db.run("DELETE FROM uploads WHERE post = ?", post.id)

    def of_jobs(self, job_ids: Collection[int]) -> list[Post]:
        return self._posts("job IN (SELECT value FROM json_each(?))", json.dumps(list(job_ids)))

    def collect(self, conversation: Conversation) -> None:
        """Send there what waits for the owner and no bot has taken up."""
        sql = "UPDATE outbox SET conversation = ? WHERE conversation = ? AND NOT printed"
        self._db.run(sql, conversation, TO_OWNER)

    def unprinted(self, conversation: Conversation) -> list[Post]:
        return self._posts("conversation = ? AND NOT printed", conversation)

    def mark_printed(self, post: Post) -> None:
        sql = "UPDATE outbox SET printed = 1, delivered = delivered OR conversation = ? WHERE id = ?"
        self._db.run(sql, TO_OWNER, post.id)


@dataclass(frozen=True, slots=True)
class Part:
    """One platform message of a post. Without `message`, a send began and its result is unknown."""

    post: int
    position: int
    nonce: str
    started_at: float
    text: str
    look: str
    sender: str
    message: str | None


class Parts(Table):
    def of(self, post: Post) -> list[Part]:
        return [
            Part(*row)
            for row in self._db.rows("SELECT * FROM parts WHERE post = ? ORDER BY position", post.id)
        ]

    def save(self, part: Part) -> None:
        self._db.run("INSERT OR REPLACE INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *astuple(part))

    def remove(self, part: Part) -> None:
        self._db.run("DELETE FROM parts WHERE post = ? AND position = ?", part.post, part.position)

    def post_shown_by(self, message_id: str) -> Post | None:
        sql = "SELECT o.* FROM parts p CROSS JOIN outbox o ON o.id = p.post WHERE p.message = ?"
        row = self._db.row(sql, message_id)
        return _post(row, self._db) if row else None
