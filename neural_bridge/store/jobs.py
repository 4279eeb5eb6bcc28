"""The job queue. Its indexes keep the invariants: one job a message and agent, one running at a time."""

import json
import time
from collections.abc import Collection

from neural_bridge.model import Conversation, Job, JobState, Labels, Message, Outcome, Seat
from neural_bridge.store.database import Row, Table, labels_of

OWNER_PRIORITY = 2.0
"""Above any handoff's, which runs from 0 to 1."""
CLOCK_PRIORITY = -1.0

_MAX_CHARACTERS_A_TURN = 200_000
# Without the index the planner would walk every finished job.
OPEN = "jobs INDEXED BY open_jobs WHERE state != 'done'"
TURNS = f"{OPEN} AND workflow = ''"
_SERVED = "substr(conversation, 1, instr(conversation, ':') - 1) IN (SELECT value FROM json_each(?1))"
# The oldest open job of each conversation and agent. With min(), SQLite takes the other columns from its row.
_WAITING_HEADS = f"""(
    SELECT min(id) AS head, state, due_at, priority, seat, parent AS before,
           total(priority = {OWNER_PRIORITY}) > 0 AS for_owner
    FROM {TURNS} AND {_SERVED} GROUP BY conversation, agent)
    WHERE state = 'queued' AND (seat IS NULL OR before IS NULL OR 'done' = (
        SELECT state FROM jobs WHERE id = (SELECT coalesce(lead, id) FROM jobs WHERE id = before)))"""

_WAITING_WORKFLOWS = f"{OPEN} AND workflow != '' AND state = 'queued' AND {_SERVED}"


def _job(row: Row) -> Job:
    conversation = Conversation.from_key(row["conversation"])
    return Job(
        *(row["id"], conversation, row["agent"], JobState(row["state"]), row["attempts"], labels_of(row)),
        *(bool(row["stopping"]), bool(row["restarting"]), row["seat"] and Seat(row["seat"])),
        *(row["workflow"], row["form"], row["parent"], row["priority"] == CLOCK_PRIORITY),
    )


class Jobs(Table):
    def add(
        self,
        message: Message,
        agent: str,
        priority: float = OWNER_PRIORITY,
        parent: int | None = None,
        seat: Seat | None = None,
        *,
        workflow: str = "",
        form: str = "",
    ) -> int | None:
        """Queue a stored message for an agent. Returns the job's id, or None if it had one already."""
        added: int | None = self._db.value(
            "INSERT INTO jobs (conversation, message, agent, labels, priority, parent, seat, workflow, form) "
            "SELECT conversation, seq, ?, labels, ?, ?, ?, ?, ? "
            "FROM messages WHERE conversation = ? AND id = ? "
            "ON CONFLICT (message, agent, workflow) DO NOTHING RETURNING id",
            *(agent, priority, parent, seat, workflow, form, message.conversation, message.id),
        )
        return added

    def get(self, job_id: int) -> Job:
        return _job(self._db.rows("SELECT * FROM jobs WHERE id = ?", job_id)[0])

    def open(self) -> list[Job]:
        return [_job(row) for row in self._db.rows(f"SELECT * FROM {OPEN} ORDER BY id")]

    def last_asked(self) -> str | None:
        """The agent that the owner addressed last, anywhere, if that was lately."""
        agent: str | None = self._db.value(
            "SELECT agent FROM jobs WHERE id > (SELECT max(id) - 100 FROM jobs) AND parent IS NULL "
            f"AND priority = {OWNER_PRIORITY} AND workflow = '' AND agent != '' ORDER BY id DESC LIMIT 1"
        )
        return agent

    def count_open(self) -> int:
        return int(self._db.value(f"SELECT count(*) FROM {OPEN}"))

    def is_behind(self, job_id: int) -> bool:
        """Whether an earlier job of its agent is still open in its conversation."""
        job = self.get(job_id)
        sql = f"SELECT 1 FROM {TURNS} AND conversation = ? AND agent = ? AND id < ?"
        return bool(self._db.value(sql, job.conversation, job.agent, job.id))

    def followed_up(self) -> set[int]:
        """The running jobs behind which a message of the owner's waits."""
        rows = self._db.rows(
            f"SELECT min(id), state FROM {TURNS} GROUP BY conversation, agent "
            f"HAVING state = 'running' AND total(state = 'queued' AND priority = {OWNER_PRIORITY}) > 0"
        )
        return {row[0] for row in rows}

    def open_in(self, conversation: Conversation) -> list[int]:
        return [row[0] for row in self._db.rows(f"SELECT id FROM {OPEN} AND conversation = ?", conversation)]

    def interrupted(self, transports: Collection[str]) -> list[Job]:
        sql = f"SELECT * FROM {OPEN} AND (stopping OR restarting) AND {_SERVED}"
        return [_job(row) for row in self._db.rows(sql, _json(transports))]

    def claim(self, transports: Collection[str]) -> Job | None:
        """Start the most urgent job that heads its line, and take in those that wait behind it."""
        with self._db.transaction():
            head = self._db.value(
                f"SELECT head FROM {_WAITING_HEADS} AND due_at <= ?2 "
                "ORDER BY for_owner DESC, priority DESC, head LIMIT 1",
                *(_json(transports), time.time()),
            )
            if head is None:
                return None
            self._db.run("UPDATE jobs SET state = 'running', attempts = attempts + 1 WHERE id = ?", head)
            self.take_in(head)
            # An advisor may pass only if it may on every message of the turn.
            self._db.run(
                "UPDATE jobs SET seat = ?2 WHERE id = ?1 AND seat = ?3 "
                "AND EXISTS (SELECT 1 FROM jobs WHERE lead = ?1 AND seat IS NOT ?3)",
                *(head, Seat.SPEAKS, Seat.MAY_PASS),
            )
            return self.get(head)

    def claim_workflows(self, transports: Collection[str]) -> list[Job]:
        """Start all that are due. They take no slot: their turns are jobs of their own."""
        rows = self._db.rows(
            f"SELECT id FROM {_WAITING_WORKFLOWS} AND due_at <= ?2", _json(transports), time.time()
        )
        self._db.run_each("UPDATE jobs SET state = 'running', attempts = attempts + 1 WHERE id = ?", rows)
        return [self.get(row["id"]) for row in rows]

    def following(self, first: Job, workflow: str) -> list[Job]:
        """The later jobs of that workflow in its conversation."""
        sql = "SELECT * FROM jobs WHERE id > ? AND conversation = ? AND workflow = ? ORDER BY id"
        return [_job(row) for row in self._db.rows(sql, first.id, first.conversation, workflow)]

    def move(self, job: Job, conversation: Conversation) -> None:
        self._db.run("INSERT OR IGNORE INTO conversations (key) VALUES (?)", conversation)
        self._db.run("UPDATE jobs SET conversation = ? WHERE id = ?", conversation, job.id)

    def take_in(self, job_id: int) -> bool:
        """Make the jobs that wait behind a running one part of it. Returns whether there were any."""
        if (job := self.get(job_id)).form or job.unasked or job.stopping:
            return False
        taken = self._db.run(
            f"""
            UPDATE jobs SET state = 'done', lead = ?1 WHERE id != ?1 AND state = 'queued' AND id IN (
                SELECT id FROM (
                    SELECT id, sum((SELECT length(text) FROM messages WHERE seq = message))
                               OVER (ORDER BY id) AS size
                    FROM (SELECT id, message FROM {TURNS}
                          AND conversation = ?2 AND agent = ?3 AND form = '' AND NOT stopping
                          UNION SELECT id, message FROM jobs WHERE lead = ?1))
                WHERE size <= {_MAX_CHARACTERS_A_TURN})
            """,
            *(job.id, job.conversation, job.agent),
        )
        return taken.rowcount > 0

    def next_due(self, transports: Collection[str], *, turns_too: bool) -> float | None:
        """When there will next be a job to claim, if nothing else changes."""
        due: float | None = self._db.value(
            f"SELECT min(due_at) FROM (SELECT due_at FROM {_WAITING_WORKFLOWS} "
            f"UNION ALL SELECT due_at FROM {_WAITING_HEADS} AND ?2)",
            *(_json(transports), turns_too),
        )
        return due

    def requeue(self, job: Job, *, after: float = 0, counted: bool = True) -> None:
        """Put a running job back. A try that ended through no fault of the job's is not `counted`."""
        self._db.run(
            "UPDATE jobs SET state = 'queued', restarting = 0, due_at = max(due_at, ?), "
            "attempts = attempts - ? "
            "WHERE id = ? AND state = 'running'",
            *(time.time() + after if after else 0, not counted, job.id),
        )

    def relabel(self, job: Job, labels: Labels, exposure: str) -> None:
        self._db.run("UPDATE jobs SET labels = ?, exposure = ? WHERE id = ?", labels, exposure, job.id)

    def replied(self, job: Job) -> None:
        self._db.run("UPDATE jobs SET state = 'replied' WHERE id = ?", job.id)

    def finish(self, job: Job, outcome: Outcome) -> None:
        self._db.run("UPDATE jobs SET state = 'done', outcome = ? WHERE id = ?", outcome, job.id)

    def stop(self, job_ids: Collection[int]) -> None:
        """Ask whichever process runs these jobs to end them."""
        sql = "UPDATE jobs SET stopping = 1 WHERE state != 'done' AND id IN (SELECT value FROM json_each(?))"
        self._db.run(sql, _json(job_ids))

    def chain(self, job_ids: Collection[int]) -> dict[int, Outcome | None]:
        """These jobs and all that follow from them, each with its outcome once it has one."""
        rows = self._db.rows(
            """
            WITH RECURSIVE chain (id) AS (
                SELECT value FROM json_each(?)
                UNION SELECT j.id FROM chain c JOIN jobs j ON j.parent = c.id
                UNION SELECT j.lead FROM chain c JOIN jobs j ON j.id = c.id WHERE j.lead IS NOT NULL)
            SELECT id, outcome FROM chain CROSS JOIN jobs USING (id) WHERE lead IS NULL
            """,
            _json(job_ids),
        )
        return {row["id"]: row["outcome"] and Outcome(row["outcome"]) for row in rows}


def _json(values: Collection[object]) -> str:
    return json.dumps(list(values))
