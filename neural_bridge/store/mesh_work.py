"""The daemon's side of the mesh: errands that go out, visits that come in, and events that wait to go."""

import json
import secrets
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from neural_bridge.model import Conversation, Job, Outcome
from neural_bridge.store.database import Table
from neural_bridge.store.jobs import OWNER_PRIORITY
from neural_bridge.store.mesh_bus import KEEP_SECONDS

ERRAND = "errand"
"""The workflow of an errand's job. It is never due, so the worker only ever stops it."""
_NEVER = 1e18
_VISITS = "SELECT key, handoff, at, granted, card, status, answer FROM visits"


class Sent(NamedTuple):
    job: int
    handoff: str
    at: float
    granted: int | None


class Visit(NamedTuple):
    key: str
    handoff: str
    at: float
    granted: int
    card: int | None
    status: str | None
    answer: str | None


class Step(NamedTuple):
    """One job of a mission."""

    job: int
    agent: str
    workflow: str
    handed_by: str | None
    outcome: Outcome | None
    ended: bool


class Errands(Table):
    def add(self, job_id: int, handoff: str) -> None:
        self._db.run("UPDATE jobs SET due_at = ? WHERE id = ?", _NEVER, job_id)
        self._db.run("INSERT INTO errands VALUES (?, ?, ?, NULL, 0)", job_id, handoff, time.time())

    def unsettled(self) -> list[Sent]:
        sql = "SELECT job, handoff, at, granted FROM errands WHERE NOT settled ORDER BY job"
        return [Sent(*row) for row in self._db.rows(sql)]

    def start(self, job: Job, granted: int) -> None:
        self._db.run("UPDATE errands SET granted = ? WHERE job = ?", granted, job.id)
        self.debit(job.conversation, granted)

    def settle(self, job_id: int) -> None:
        self._db.run("UPDATE errands SET settled = 1, handoff = '' WHERE job = ?", job_id)

    def spent(self, conversation: Conversation) -> int:
        return self._db.value("SELECT handoffs FROM conversations WHERE key = ?", conversation) or 0

    def debit(self, conversation: Conversation, handoffs: int) -> None:
        sql = "UPDATE conversations SET handoffs = handoffs + ? WHERE key = ?"
        self._db.run(sql, handoffs, conversation)

    def refund(self, job: Job, handoffs: int, budget: int) -> None:
        """Unless the owner has since spoken there, which reset the budget."""
        self._db.run(
            "UPDATE conversations SET handoffs = max(0, min(handoffs, ?1) - ?2) WHERE key = ?3 AND ?2 "
            "AND NOT EXISTS (SELECT 1 FROM jobs j JOIN messages m ON m.seq = j.message "
            "WHERE j.id > ?4 AND j.conversation = ?3 AND j.priority = ?5 AND m.author = 'owner')",
            *(budget, handoffs, job.conversation, job.id, OWNER_PRIORITY),
        )


class Visits(Table):
    def add(self, key: str, handoff: str, granted: int) -> bool:
        """Whether it is new. One that was settled is opened again, so that its result is sent again."""
        if self._db.run("UPDATE visits SET settled = 0 WHERE key = ?", key).rowcount:
            return False
        sql = "INSERT INTO visits (key, handoff, at, granted) VALUES (?, ?, ?, ?)"
        self._db.run(sql, key, handoff, time.time(), granted)
        return True

    def get(self, key: str) -> Visit:
        return Visit(*self._db.rows(f"{_VISITS} WHERE key = ?", key)[0])

    def unsettled(self) -> list[Visit]:
        return [Visit(*row) for row in self._db.rows(f"{_VISITS} WHERE NOT settled")]

    def status(self, key: str) -> str | None:
        status: str | None = self._db.value("SELECT status FROM visits WHERE key = ?", key)
        return status

    def awaits_answer(self, key: str) -> bool:
        return bool(self._db.value("SELECT 1 FROM visits WHERE key = ? AND status IS NULL", key))

    def since(self, moment: float) -> int:
        return int(self._db.value("SELECT count(*) FROM visits WHERE at > ?", moment))

    def jobs(self, conversation: Conversation) -> list[int]:
        rows = self._db.rows(
            "SELECT j.id FROM messages m CROSS JOIN jobs j ON j.message = m.seq WHERE m.conversation = ? "
            "ORDER BY j.id",
            conversation,
        )
        return [row[0] for row in rows]

    def ask(self, key: str, card: int) -> None:
        self._db.run("UPDATE visits SET card = ? WHERE key = ?", card, key)

    def answer(self, key: str, status: str, text: str) -> None:
        """Only the first counts."""
        sql = "UPDATE visits SET status = ?, answer = ? WHERE key = ? AND status IS NULL"
        self._db.run(sql, status, text, key)

    def settle(self, key: str) -> None:
        self._db.run("UPDATE visits SET settled = 1 WHERE key = ?", key)
        # By then no copy of its handoff is accepted any more.
        self._db.run("DELETE FROM visits WHERE settled AND at < ?", time.time() - KEEP_SECONDS * 2)


class Missions(Table):
    def newest_job(self) -> int:
        return self._db.value("SELECT max(id) FROM jobs") or 0

    def take_in(self, after: int, upto: int) -> dict[int, set[int]]:
        """Add those of these jobs that work for another, each to its first ancestor's mission."""
        rows = self._db.rows(
            """
            WITH RECURSIVE up (job, ancestor) AS (
                SELECT j.id, j.parent FROM jobs j JOIN jobs p ON p.id = j.parent
                JOIN messages m ON m.seq = j.message
                WHERE j.id > ? AND j.id <= ? AND m.text != ''
                  AND (j.agent != p.agent OR j.workflow != '' OR p.workflow NOT IN ('', ?))
                UNION SELECT job, parent FROM up JOIN jobs ON id = ancestor WHERE parent IS NOT NULL)
            SELECT job, min(ancestor) FROM up GROUP BY job
            """,
            *(after, upto, ERRAND),
        )
        added: dict[int, set[int]] = {}
        for job, mission in rows:
            added.setdefault(mission, set()).add(job)
            sql = "INSERT OR IGNORE INTO mission_jobs (job, mission) VALUES (?, ?)"
            self._db.run_each(sql, [(mission, mission), (job, mission)])
        return added

    def moved(self) -> set[int]:
        """The missions in which a job has ended unannounced."""
        rows = self._db.rows(
            "SELECT mission FROM mission_jobs CROSS JOIN jobs j ON j.id = job "
            "JOIN jobs l ON l.id = coalesce(j.lead, j.id) WHERE NOT ended AND l.outcome IS NOT NULL"
        )
        return {row[0] for row in rows}

    def steps(self, mission: int) -> list[Step]:
        rows = self._db.rows(
            """
            SELECT j.id, iif(j.workflow = ?2, m.addressee, j.agent), j.workflow, l.outcome, ended,
                   CASE WHEN m.addressee = j.agent AND m.author = p.agent AND j.workflow = '' THEN p.agent END
            FROM mission_jobs s CROSS JOIN jobs j ON j.id = s.job JOIN jobs l ON l.id = coalesce(j.lead, j.id)
            JOIN messages m ON m.seq = j.message LEFT JOIN jobs p ON p.id = j.parent
            WHERE mission = ?1 ORDER BY j.id
            """,
            *(mission, ERRAND),
        )
        return [
            Step(job, agent, workflow, by, outcome and Outcome(outcome), bool(ended))
            for job, agent, workflow, outcome, ended, by in rows
        ]

    def mark_ended(self, job: int) -> None:
        self._db.run("UPDATE mission_jobs SET ended = 1 WHERE job = ?", job)

    def close(self, mission: int) -> None:
        self._db.run("DELETE FROM mission_jobs WHERE mission = ?", mission)

    def post(self, channel: str, event: Mapping[str, Any]) -> None:
        sql = "INSERT INTO mesh_outbox VALUES (NULL, ?, ?, ?)"
        self._db.run(sql, channel, json.dumps(event), secrets.token_hex(12))

    def last_posted(self) -> int:
        return self._db.value("SELECT max(id) FROM mesh_outbox") or 0

    def waiting(self, after: int) -> list[tuple[int, str, dict[str, Any], str]]:
        rows = self._db.rows("SELECT * FROM mesh_outbox WHERE id > ? ORDER BY id LIMIT 100", after)
        return [(id, channel, json.loads(event), once) for id, channel, event, once in rows]

    def mark_sent(self, id: int) -> None:
        self._db.run("DELETE FROM mesh_outbox WHERE id = ?", id)
