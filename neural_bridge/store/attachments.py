"""What came with the owner's messages. Each attachment is a message of its own, with its own labels."""

import json
import time
from dataclasses import asdict
from pathlib import Path

from neural_bridge.model import ATTACHMENT, OUTSIDE, Attachment, Form, Job, Media, Message
from neural_bridge.store.conversations import message_of
from neural_bridge.store.database import Table

_OF_JOB = "messages WHERE part_of IN (SELECT message FROM jobs WHERE id = ?1 OR lead = ?1)"
_SEQ = "(SELECT seq FROM messages WHERE conversation = ?1 AND id = ?2)"


class Attachments(Table):
    def add(self, message: Message, number: int, attachment: Attachment) -> None:
        quoted = attachment.form in (Form.QUOTE, Form.EXCERPT)
        labels = message.labels if attachment.form is Form.EXCERPT else message.labels | OUTSIDE
        self._db.run(
            "INSERT INTO messages (conversation, id, author, text, labels, at, part_of, form, unopened) "
            f"VALUES (?1, ?2 || '-' || ?3, ?4, ?5, ?6, ?7, {_SEQ}, ?8, ?9)",
            *(message.conversation, message.id, number, ATTACHMENT),
            *(
                f"{attachment.name}\n{attachment.source}" if quoted else "",
                labels,
                message.at,
            ),
            *(attachment.form, None if quoted else json.dumps(asdict(attachment))),
        )

    def adopt(self, message: Message, seconds: float) -> None:
        """Give this message the files that were just sent to nobody, or to a turn that never used them.

        On a phone the file often goes first. One that was opened for a failed turn may be why it failed.
        """
        self._db.run(
            f"""
            UPDATE messages AS file SET part_of = {_SEQ}
            WHERE seq IN (SELECT seq FROM messages WHERE conversation = ?1 ORDER BY seq DESC LIMIT 500)
              AND seq > (SELECT starts_after FROM conversations WHERE key = ?1) AND at > ?3
              AND part_of NOT NULL AND form != '{Form.EXCERPT}'
              AND NOT EXISTS (
                SELECT 1 FROM jobs j JOIN jobs turn ON turn.id = coalesce(j.lead, j.id)
                WHERE j.message = file.part_of AND NOT turn.stopping
                  AND NOT (turn.outcome IS 'failed' AND file.unopened NOT NULL))
              AND NOT EXISTS (
                SELECT 1 FROM messages twin WHERE twin.part_of = {_SEQ}
                  AND json_extract(twin.unopened, '$.name', '$.size')
                    = json_extract(file.unopened, '$.name', '$.size'))
            """,
            *(message.conversation, message.id, min(message.at, time.time()) - seconds),
        )

    def came_with(self, message: Message) -> bool:
        return bool(
            self._db.value(f"SELECT 1 FROM messages WHERE part_of = {_SEQ}", message.conversation, message.id)
        )

    def unopened(self, job: Job) -> list[int]:
        return [
            row[0]
            for row in self._db.rows(f"SELECT seq FROM {_OF_JOB} AND unopened NOT NULL ORDER BY seq", job.id)
        ]

    def get_unopened(self, seq: int) -> tuple[Message, Attachment] | None:
        row = self._db.row("SELECT * FROM messages WHERE seq = ? AND unopened NOT NULL", seq)
        if row is None:
            return None
        return message_of(row), Attachment(**json.loads(row["unopened"]) | {"form": Form(row["form"])})

    def opened(self, seq: int, text: str, media: Media | None = None) -> None:
        sql = "UPDATE messages SET text = ?, media = ?, media_type = ?, unopened = NULL WHERE seq = ?"
        self._db.run(sql, text, media and str(media.path), media and media.type, seq)

    def append_to_message(self, seq: int, text: str, *, alone: bool) -> None:
        """Add to the message that it came with. If that has no words, only text that can stand `alone`."""
        self._db.run(
            "UPDATE messages SET text = trim(text || ' ' || ?) "
            "WHERE seq = (SELECT part_of FROM messages WHERE seq = ?) AND (? OR text != '')",
            *(text, seq, alone),
        )

    def of(self, job: Job) -> tuple[list[Message], list[Media]]:
        rows = self._db.rows(f"SELECT * FROM {_OF_JOB} AND text != '' ORDER BY seq", job.id)
        media = [Media(Path(row["media"]), row["media_type"]) for row in rows if row["media"]]
        return [message_of(row) for row in rows], media

    def spoken(self, job: Job) -> bool:
        """Whether the owner asked by voice."""
        return bool(self._db.value(f"SELECT 1 FROM {_OF_JOB} AND form = ?2", job.id, Form.VOICE))
