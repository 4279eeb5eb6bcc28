"""How each part is doing, and what the turns have cost."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from neural_bridge.model.turn import Tokens
from neural_bridge.store.database import Table

ALERTED = "alerted."
MISSING = "missing"
"""The state of a bot whose token has gone."""


class Kind(StrEnum):
    BOT = "bot"
    TASK = "task"
    ADVICE = "advice"


@dataclass(frozen=True, slots=True)
class Condition:
    kind: str
    name: str
    state: str
    detail: str
    succeeded_at: float | None
    failed_at: float | None
    failures: int
    """In a row."""
    since: float
    """When it last went from working to failing, or back."""

    @property
    def part(self) -> tuple[str, str]:
        return self.kind, self.name


class Conditions(Table):
    def record(self, kind: Kind, name: str, state: str, problem: str, *, failures: int) -> None:
        """With no `failures` it works, and the count starts again."""
        now = time.time()
        self._db.run(
            """
            INSERT INTO conditions VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
                state = excluded.state, detail = excluded.detail,
                succeeded_at = coalesce(excluded.succeeded_at, succeeded_at),
                failed_at = coalesce(excluded.failed_at, failed_at),
                failures = iif(excluded.failures, failures + excluded.failures, 0),
                since = iif((excluded.failures > 0) = (failures > 0), since, excluded.since)
            """,
            *(kind, name, state, problem, None if problem else now, now if problem else None, failures, now),
        )

    def forget_connections(self) -> None:
        """What an earlier daemon knew of its bots says nothing about this one's."""
        self._db.run("DELETE FROM conditions WHERE kind != ?", Kind.TASK)

    def is_failing(self, kind: Kind, name: str) -> bool:
        return bool(self._db.value("SELECT failures FROM conditions WHERE kind = ? AND name = ?", kind, name))

    def all(self) -> list[Condition]:
        return [Condition(*row) for row in self._db.rows("SELECT * FROM conditions ORDER BY kind, name")]


class Alarms(Table):
    """The alerts that still await their all-clear, by the id of their post."""

    def add(self, post: int, about: Iterable[Condition]) -> None:
        sql = "INSERT OR REPLACE INTO alarms SELECT ?, ?, id FROM outbox WHERE id = ?"
        self._db.run_each(sql, [(*each.part, post) for each in about])

    def all(self) -> dict[int, list[tuple[str, str]]]:
        parts: dict[int, list[tuple[str, str]]] = {}
        for kind, name, post in self._db.rows("SELECT * FROM alarms"):
            parts.setdefault(post, []).append((kind, name))
        return parts

    def forget_withdrawn(self) -> None:
        """An alert whose post is gone may be raised again. Those that the owner has read may not."""
        sql = "DELETE FROM marks WHERE instr(key, ?) = 1 AND value NOT IN (SELECT id FROM outbox)"
        self._db.run(sql, ALERTED)

    def parts(self) -> set[tuple[str, str]]:
        return {part for parts in self.all().values() for part in parts}

    def end(self, post: int, about: Iterable[Condition]) -> None:
        """If the same trouble comes back, it is news again."""
        self._db.run_each("DELETE FROM alarms WHERE kind = ? AND name = ?", [each.part for each in about])
        self._db.run("DELETE FROM marks WHERE instr(key, ?) = 1 AND value = ?", ALERTED, post)


class Usage(Table):
    def add(self, agent: str, tokens: Tokens) -> None:
        sql = "INSERT INTO usage VALUES (?, ?, ?, ?, ?)"
        self._db.run(sql, time.time(), agent, tokens.input, tokens.cached, tokens.output)

    def by_agent(self, since: float, before: float) -> list[dict[str, str | int]]:
        rows = self._db.rows(
            "SELECT agent, count(*) AS turns, sum(input) AS input_tokens, sum(cached) AS cached_tokens, "
            "sum(output) AS output_tokens FROM usage WHERE at >= ? AND at < ? "
            "GROUP BY agent ORDER BY turns DESC",
            *(since, before),
        )
        return [dict(row) for row in rows]
