"""Approval cards, and what a tap grants."""

import time
from collections.abc import Mapping

from neural_bridge.model import Action, Card, CardState, Conversation, Job
from neural_bridge.store.database import Row, Table

_CARDS = "SELECT c.*, j.conversation, j.agent FROM cards c CROSS JOIN jobs j ON j.id = c.job"


def _card(row: Row) -> Card:
    return Card(
        *(row["id"], row["job"], Conversation.from_key(row["conversation"]), row["agent"]),
        *(row["text"], row["details"], bool(row["widens"]), CardState(row["state"])),
    )


class Cards(Table):
    def add(self, job: Job, text: str, details: str, *, widens: bool) -> Card:
        sql = "INSERT INTO cards (job, text, details, widens) VALUES (?, ?, ?, ?) RETURNING id"
        card = self.get(self._db.value(sql, job.id, text, details, widens))
        assert card
        return card

    def get(self, card_id: int) -> Card | None:
        row = self._db.row(f"{_CARDS} WHERE c.id = ?", card_id)
        return _card(row) if row else None

    def having(self, state: CardState) -> list[Card]:
        return [_card(row) for row in self._db.rows(f"{_CARDS} WHERE c.state = ? ORDER BY c.id", state)]

    def keep_for_digest(self, card: Card) -> None:
        self._db.run("UPDATE cards SET for_digest = 1 WHERE id = ?", card.id)

    def for_digest(self) -> list[Card]:
        sql = f"{_CARDS} WHERE c.state = 'waiting' AND for_digest ORDER BY c.id"
        return [_card(row) for row in self._db.rows(sql)]

    def digested(self, card: Card) -> None:
        self._db.run("UPDATE cards SET for_digest = 0 WHERE id = ?", card.id)

    def decide(self, card: Card, state: CardState, by: str) -> None:
        sql = "UPDATE cards SET state = ?, decided_by = ?, decided_at = ? WHERE id = ?"
        self._db.run(sql, state, by, time.time(), card.id)

    def finish(self, card: Card) -> None:
        self._db.run("UPDATE cards SET state = 'done' WHERE id = ?", card.id)

    def allow(self, card: Card, action: str, repo: str) -> None:
        self._db.run(
            "INSERT OR REPLACE INTO allowances SELECT exposure, ?, ?, ? FROM jobs WHERE id = ?",
            *(action, repo, card.id, card.job),
        )

    def allowance(self, job: Job, action: str, repo: str) -> int | None:
        """The card that allowed more like this, if no outside material has reached the agent since."""
        card: int | None = self._db.value(
            "SELECT card FROM allowances WHERE exposure = (SELECT exposure FROM jobs WHERE id = ?) "
            "AND action = ? AND repo = ?",
            *(job.id, action, repo),
        )
        return card

    def grant(self, job_id: int, calls: Mapping[Action, str]) -> None:
        rows = [(job_id, call, action.key) for action, call in calls.items()]
        self._db.run_each("INSERT OR IGNORE INTO grants VALUES (?, ?, ?)", rows)

    def spend_grant(self, job: Job, call: str, receipt: str) -> bool:
        """Whether the job had one for this call. If so, the receipt goes on the action that asked for it."""
        with self._db.transaction():
            key = self._db.value(
                "DELETE FROM grants WHERE call = ?2 "
                "AND job IN (SELECT id FROM jobs WHERE id = ?1 OR lead = ?1) "
                "RETURNING action",
                *(job.id, call),
            )
            self._db.run("UPDATE actions SET ok = 1, receipt = ? WHERE key = ?", receipt, key)
        return key is not None
