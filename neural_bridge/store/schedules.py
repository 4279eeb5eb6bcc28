"""Reminders and scheduled tasks."""

from dataclasses import astuple, dataclass

from neural_bridge.model import Conversation, Labels
from neural_bridge.store.database import Table, labels_of


@dataclass(frozen=True, slots=True)
class Schedule:
    conversation: Conversation
    agent: str
    text: str
    is_task: bool
    cron: str
    due_at: float
    labels: Labels


class Schedules(Table):
    def add(self, schedule: Schedule) -> int:
        values = (schedule.conversation, *astuple(schedule)[1:-1], schedule.labels)
        return int(
            self._db.value("INSERT INTO schedules VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) RETURNING id", *values)
        )

    def all(self, due_by: float = float("inf")) -> dict[int, Schedule]:
        """The soonest first."""
        return {
            row["id"]: Schedule(
                *(
                    Conversation.from_key(row["conversation"]),
                    row["agent"],
                    row["text"],
                    bool(row["is_task"]),
                ),
                *(row["cron"], row["due_at"], labels_of(row)),
            )
            for row in self._db.rows("SELECT * FROM schedules WHERE due_at <= ? ORDER BY due_at, id", due_by)
        }

    def next_due(self) -> float | None:
        due: float | None = self._db.value("SELECT min(due_at) FROM schedules")
        return due

    def postpone(self, number: int, due_at: float) -> None:
        self._db.run("UPDATE schedules SET due_at = ? WHERE id = ?", due_at, number)

    def remove(self, number: int) -> None:
        self._db.run("DELETE FROM schedules WHERE id = ?", number)
