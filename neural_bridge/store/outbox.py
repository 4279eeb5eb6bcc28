"""What each conversation is to show, and which platform messages show it."""

import json
from collections.abc import Collection
from dataclasses import dataclass

from neural_bridge.model import Conversation, Job, Post, PostKind
from neural_bridge.store.database import Row, Table


def _post(row: Row) -> Post:
    conversation, kind = Conversation.from_key(row["conversation"]), PostKind(row["kind"])
    return Post(row["id"], conversation, row["agent"], kind, row["text"], row["progress"], bool(row["final"]))


class Outbox(Table):
    def add(self, job: Job, kind: PostKind, text: str) -> None:
        """A finished post from the job's agent."""
        self._db.run(
            "INSERT INTO outbox (conversation, job, agent, kind, text, final) VALUES (?, ?, ?, ?, ?, 1)",
            *(job.conversation, job.id, job.agent, kind, text),
        )

    def announce(self, conversation: Conversation, kind: PostKind, text: str) -> None:
        """A finished post from no agent in particular."""
        sql = "INSERT INTO outbox (conversation, kind, text, final) VALUES (?, ?, ?, 1)"
        self._db.run(sql, conversation, kind, text)

    def draft(self, job: Job) -> Post:
        """The job's unfinished reply. Every try gets the same one, and so takes over what it shows."""
        self._db.run(
            "INSERT OR IGNORE INTO outbox (conversation, job, agent, kind, text, final) "
            "VALUES (?, ?, ?, ?, '', 0)",
            *(job.conversation, job.id, job.agent, PostKind.REPLY),
        )
        return _post(self._db.rows("SELECT * FROM outbox WHERE job = ? AND NOT final", job.id)[0])

    def revise(self, post: Post) -> None:
        sql = "UPDATE outbox SET text = ?, progress = ? WHERE id = ? AND NOT final"
        self._db.run(sql, post.text, post.progress, post.id)

    def finish_draft(self, job: Job, text: str) -> None:
        """With no text, whatever the draft shows is withdrawn."""
        sql = "UPDATE outbox SET text = ?, progress = '', final = 1 WHERE job = ? AND NOT final"
        self._db.run(sql, text, job.id)

    def waiting(self) -> list[Post]:
        rows = self._db.rows("SELECT * FROM outbox WHERE final AND NOT delivered ORDER BY id")
        return [_post(row) for row in rows]

    def mark_delivered(self, post: Post) -> None:
        self._db.run("UPDATE outbox SET delivered = 1 WHERE id = ?", post.id)

    def of_jobs(self, job_ids: Collection[int]) -> list[Post]:
        sql = "SELECT * FROM outbox WHERE job IN (SELECT value FROM json_each(?)) ORDER BY id"
        return [_post(row) for row in self._db.rows(sql, json.dumps(list(job_ids)))]

    def unprinted(self, conversation: Conversation) -> list[Post]:
        sql = "SELECT * FROM outbox WHERE conversation = ? AND NOT printed ORDER BY id"
        return [_post(row) for row in self._db.rows(sql, conversation)]

    def mark_printed(self, post: Post) -> None:
        self._db.run("UPDATE outbox SET printed = 1 WHERE id = ?", post.id)


@dataclass(frozen=True, slots=True)
class Part:
    """One platform message of a post. Without `message`, a send began and its result is unknown."""

    post: int
    position: int
    nonce: str
    started_at: float
    text: str
    sender: str
    message: str | None


class Parts(Table):
    def of(self, post: Post) -> dict[int, Part]:
        rows = self._db.rows("SELECT * FROM parts WHERE post = ? ORDER BY position", post.id)
        return {row["position"]: Part(*row) for row in rows}

    def save(self, part: Part) -> None:
        self._db.run(
            "INSERT OR REPLACE INTO parts VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(part.post, part.position, part.nonce, part.started_at, part.text, part.sender, part.message),
        )

    def remove(self, part: Part) -> None:
        self._db.run("DELETE FROM parts WHERE post = ? AND position = ?", part.post, part.position)

    def post_shown_by(self, conversation: Conversation, message_id: str) -> Post | None:
        row = self._db.row(
            "SELECT o.* FROM parts p CROSS JOIN outbox o ON o.id = p.post "
            "WHERE p.message = ? AND o.conversation = ?",
            *(message_id, conversation),
        )
        return _post(row) if row else None
