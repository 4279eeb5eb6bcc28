"""How each part is doing, and what the turns have cost."""

import time
from dataclasses import dataclass
from enum import StrEnum

from neural_bridge.model import Tokens
from neural_bridge.store.database import Table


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


class Conditions(Table):
    def record(self, kind: Kind, name: str, state: str, problem: str) -> None:
        now = time.time()
        self._db.run(
            """
            INSERT INTO conditions VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
                state = excluded.state, detail = excluded.detail,
                succeeded_at = coalesce(excluded.succeeded_at, succeeded_at),
                failed_at = coalesce(excluded.failed_at, failed_at)
            """,
            *(kind, name, state, problem, None if problem else now, now if problem else None),
        )

    def forget_connections(self) -> None:
        """What an earlier daemon knew of its bots says nothing about this one's."""
        self._db.run("DELETE FROM conditions WHERE kind != ?", Kind.TASK)

    def all(self) -> list[Condition]:
        return [Condition(*row) for row in self._db.rows("SELECT * FROM conditions ORDER BY kind, name")]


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
