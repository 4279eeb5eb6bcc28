"""The actions of each reply, keyed by job and position."""

import json
import secrets
import time
from typing import Any

from neural_bridge.model import Action, CardState, Job, Receipt
from neural_bridge.store.database import Row, Table, labels_of


class Actions(Table):
    def add(self, job: Job, request: str, receipt: Receipt | None = None) -> None:
        """Store the job's next action. One that comes with its receipt was refused, and never runs."""
        self._db.run(
            "INSERT INTO actions (job, position, request, key, at, ok, receipt) "
            "SELECT ?1, count(*), ?2, ?3, ?4, ?5, ?6 FROM actions WHERE job = ?1",
            *(job.id, request, secrets.token_hex(12), time.time()),
            *(receipt and receipt.ok, receipt and receipt.text),
        )

    def of(self, job_id: int) -> list[Action]:
        return [
            Action(
                *(job_id, row["position"], row["request"], row["key"], row["started_at"]),
                receipt=None if row["ok"] is None else Receipt(bool(row["ok"]), row["receipt"]),
                card=row["card"],
            )
            for row in self._db.rows("SELECT * FROM actions WHERE job = ? ORDER BY position", job_id)
        ]

    def restate(self, action: Action, request: str) -> None:
        self._set(action, "request = ?", request)

    def allow(self, action: Action, card_id: int) -> None:
        self._set(action, "card = ?", card_id)

    def start(self, action: Action) -> None:
        self._set(action, "started_at = coalesce(started_at, ?)", time.time())

    def finish(self, action: Action, receipt: Receipt) -> None:
        self._set(action, "ok = ?, receipt = ?", receipt.ok, receipt.text)

    def _set(self, action: Action, columns: str, *values: object) -> None:
        self._db.run(
            f"UPDATE actions SET {columns} WHERE job = ? AND position = ?", *values, action.job, action.index
        )

    def audit(self, last: int) -> list[dict[str, Any]]:
        """The newest `last` actions, or with 0 all of them, oldest first."""
        rows = self._db.rows(
            """
            SELECT a.*, j.agent, j.conversation, j.labels, tap.decided_by, own.id AS asked, own.state
            FROM actions a JOIN jobs j ON j.id = a.job
            LEFT JOIN cards tap ON tap.id = a.card LEFT JOIN cards own ON own.job = a.job
            ORDER BY a.rowid DESC LIMIT ?
            """,
            last or -1,
        )
        return [_entry(row) for row in reversed(rows)]


def _entry(row: Row) -> dict[str, Any]:
    fields, labels = json.loads(row["request"]), labels_of(row)
    status = {None: "unfinished", 0: "failed", 1: "done"}[row["ok"]]
    result = row["receipt"] or ""
    if row["ok"] is None and row["state"] == CardState.WAITING:
        status, result = "waiting", f"On card {row['asked']}."
    return {
        **{key: row[key] for key in ("at", "agent", "conversation")},
        "action": fields.pop("action", "invalid block"),
        "origin": labels.origin,
        "audience": labels.audience,
        "approver": row["decided_by"] and f"{row['decided_by']} (card {row['card']})",
        "status": status,
        "result": result,
        "fields": fields,
    }
