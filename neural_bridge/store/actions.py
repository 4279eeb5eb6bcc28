"""The actions of each reply, keyed by job and position."""

import secrets
import time

from neural_bridge.model import Action, Job, Receipt
from neural_bridge.store.database import Table


class Actions(Table):
    def add(self, job: Job, request: str, receipt: Receipt | None = None) -> None:
        """Store the job's next action. One that comes with its receipt was refused, and never runs."""
        self._db.run(
            "INSERT INTO actions (job, position, request, key, ok, receipt) "
            "SELECT ?1, count(*), ?2, ?3, ?4, ?5 FROM actions WHERE job = ?1",
            *(job.id, request, secrets.token_hex(12), receipt and receipt.ok, receipt and receipt.text),
        )

    def of(self, job: Job) -> list[Action]:
        return [
            Action(
                *(job.id, row["position"], row["request"], row["key"], row["started_at"]),
                receipt=None if row["ok"] is None else Receipt(bool(row["ok"]), row["receipt"]),
            )
            for row in self._db.rows("SELECT * FROM actions WHERE job = ? ORDER BY position", job.id)
        ]

    def start(self, action: Action) -> None:
        sql = "UPDATE actions SET started_at = coalesce(started_at, ?) WHERE job = ? AND position = ?"
        self._db.run(sql, time.time(), action.job, action.index)

    def finish(self, action: Action, receipt: Receipt) -> None:
        sql = "UPDATE actions SET ok = ?, receipt = ? WHERE job = ? AND position = ?"
        self._db.run(sql, receipt.ok, receipt.text, action.job, action.index)
