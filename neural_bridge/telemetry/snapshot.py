"""Version 1 of the format. It has no field that could hold a message, a chat's id or an error."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Literal
from uuid import UUID, uuid4

from pydantic import BaseModel, ConfigDict, Field

from neural_bridge.agents import Roster
from neural_bridge.errors import Fixable
from neural_bridge.home import BUNDLED_CHARTERS

HEARTBEAT_SECONDS = 10
MAX_AGENTS = 128
MAX_EVENTS = 64
SOURCES = ("discord", "telegram-luna", "telegram-loid", "telegram-council")


def stamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Listed(_Part):
    id: str
    display_name: str
    plugin_defined: bool
    discord_registered: bool


class Counters(_Part):
    started: int = 0
    succeeded: int = 0
    failed: int = 0
    cancelled: int = 0
    interrupted: int = 0


class Observation(_Part):
    id: str
    enabled: bool = False
    connected: bool | None = None
    status: str = "starting"
    active_jobs: int = 0
    last_activity_at: str | None = None
    last_outcome: str | None = None
    last_outcome_at: str | None = None
    counters: Counters = Field(default_factory=Counters)


class Event(_Part):
    sequence: int
    at: str
    agent_id: str | None
    type: str
    active_jobs: int


class Writer(_Part):
    source: str
    instance_id: UUID = Field(default_factory=uuid4)
    status: Literal["running", "stopped"] = "stopped"
    started_at: str
    heartbeat_at: str
    heartbeat_interval_seconds: int = HEARTBEAT_SECONDS
    stale_after_seconds: int = 45
    agents: list[Observation] = []
    events: list[Event] = []

    def record(self, at: str, kind: str, about: Observation | None = None) -> None:
        sequence = self.events[-1].sequence + 1 if self.events else 1
        active = sum(each.active_jobs for each in ([about] if about else self.agents))
        agent = about.id if about else None
        self.events.append(Event(sequence=sequence, at=at, agent_id=agent, type=kind, active_jobs=active))
        del self.events[:-MAX_EVENTS]

    def count(self, at: str, about: Observation, what: str) -> None:
        """`what` names a counter. Runs that started always equal those that ended plus the active ones."""
        if what != "started":
            if not about.active_jobs:
                return
            about.last_outcome, about.last_outcome_at = what, at
        about.active_jobs += 1 if what == "started" else -1
        about.last_activity_at = at
        setattr(about.counters, what, getattr(about.counters, what) + 1)
        self.record(at, f"job_{what}", about)

    def start(self, at: str) -> None:
        self.instance_id, self.status, self.started_at = uuid4(), "running", at
        self.record(at, "writer_started")

    def cut(self, at: str) -> None:
        """Its process has ended, and with it any run that was open."""
        self.status = "stopped"
        for each in self.agents:
            while each.active_jobs > 0:
                self.count(at, each, "interrupted")
            each.status, each.connected = "stopped", each.connected and False


class Snapshot(_Part):
    schema_version: Literal[1]
    scope: Literal["model-subprocess"]
    generated_at: str
    registry_generated_at: str
    agents: list[Listed]
    writers: list[Writer]


def registry(roster: Roster, on_discord: Collection[str]) -> list[Listed]:
    if len(ids := roster.ids()) > MAX_AGENTS:
        raise Fixable(f"The telemetry snapshot holds at most {MAX_AGENTS} agents. Retire some.")
    return [
        Listed(
            id=agent,
            display_name=roster.name(agent)[:100],
            plugin_defined=(BUNDLED_CHARTERS / f"{agent}.md").exists(),
            discord_registered=agent in on_discord,
        )
        for agent in ids
    ]
