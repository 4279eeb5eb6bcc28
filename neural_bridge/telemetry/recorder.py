"""Keeps the snapshot up to date while the daemon runs. A turn only ever leaves a note in a queue."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from neural_bridge.agents import Roster
from neural_bridge.errors import Fixable
from neural_bridge.model import Conversation
from neural_bridge.store.health import MISSING, Conditions, Kind
from neural_bridge.telemetry import file
from neural_bridge.telemetry.snapshot import (
    HEARTBEAT_SECONDS,
    MAX_AGENTS,
    SOURCES,
    Observation,
    Writer,
    registry,
    stamp,
)

log = logging.getLogger(__name__)

_LEAST_PAUSE = 0.1
_MOST_NOTES = 10_000


class Recorder:
    def __init__(
        self,
        path: Path,
        roster: Roster,
        advisors: Collection[str],
        conditions: Conditions,
        report: Callable[[str], None],
    ) -> None:
        self._path = path
        self._roster = roster
        self._advisors = advisors
        self._conditions = conditions
        self._report = report
        self._notes: deque[tuple[str, str, str, str]] = deque(maxlen=_MOST_NOTES)
        self._writers: dict[str, Writer] | None = None
        self._changed = asyncio.Event()

    def note(self, where: Conversation, agent: str, what: str) -> None:
        source = f"telegram-{where.bot or 'council'}" if where.transport == "telegram" else where.transport
        self._notes.append((stamp(time.time()), source, agent, what))
        self.wake()

    def wake(self) -> None:
        self._changed.set()

    async def run(self) -> None:
        """Until it is cancelled. Then the writers are shown as stopped."""
        writing = None
        try:
            while True:
                await asyncio.sleep(_LEAST_PAUSE)
                self._changed.clear()
                # Or a write that is under way could land after the last one.
                await asyncio.shield(writing := asyncio.create_task(self._write(stopping=False)))
                with suppress(TimeoutError):
                    async with asyncio.timeout(HEARTBEAT_SECONDS - _LEAST_PAUSE):
                        await self._changed.wait()
        finally:
            if writing:
                await writing
                await self._write(stopping=True)

    async def _write(self, *, stopping: bool) -> None:
        try:
            if self._writers is None:
                found = await asyncio.to_thread(file.read_writers, self._path)
                for writer in found:
                    writer.cut(stamp(time.time()))
                self._writers = {writer.source: writer for writer in found}
            found_bots = (each for each in self._conditions.all() if each.kind == Kind.BOT)
            bots = {each.name: each.state for each in found_bots if each.state != MISSING}
            on_discord = _of("Discord", bots)
            self._update(self._writers, on_discord, _of("Telegram", bots), stopping)
            agents = registry(self._roster, on_discord)
            await asyncio.to_thread(file.write, self._path, agents, list(self._writers.values()))
        except Fixable as problem:
            self._report(str(problem))
        except Exception as error:
            log.exception("Telemetry failed")
            self._report(repr(error))
        else:
            self._report("")

    def _update(
        self, writers: dict[str, Writer], discord: dict[str, str], telegram: dict[str, str], stopping: bool
    ) -> None:
        now, team = stamp(time.time()), {agent.id for agent in self._roster.agents()}
        # Any Discord bot may speak for any agent.
        serving = {f"telegram-{bot}": [bot] for bot in telegram}
        serving |= {"telegram-council": list(self._advisors)} if telegram else {}
        serving |= {"discord": self._roster.ids()} if discord else {}
        running = {}
        for source in filter(serving.__contains__, SOURCES):
            new = Writer(source=source, started_at=now, heartbeat_at=now)
            writer = running[source] = writers.setdefault(source, new)
            if writer.status != "running":
                writer.start(now)
            writer.heartbeat_at = now
            for agent in serving[source]:
                _observation(writer, agent)
        while self._notes:
            at, source, agent, what = self._notes.popleft()
            if source in running:
                running[source].count(at, _observation(running[source], agent), what)
        for source, writer in running.items():
            for each in writer.agents:
                gateway = _gateway(each.id, discord) if source == "discord" else None
                _observe(writer, each, now, each.id in team, gateway)
            # Those that have left the team make way first.
            writer.agents = sorted(writer.agents, key=lambda each: (not each.enabled, each.id))[:MAX_AGENTS]
            if stopping:
                writer.cut(now)
                writer.record(now, "writer_stopped")


def _of(platform: str, bots: dict[str, str]) -> dict[str, str]:
    return {name.partition(" ")[2]: state for name, state in bots.items() if name.startswith(platform)}


def _gateway(agent: str, bots: dict[str, str]) -> str:
    """The state of its own bot or, if it has none, of the best one."""
    states = [bots[agent]] if agent in bots else bots.values()
    return next((state for state in ("connected", "connecting") if state in states), "down")


def _observation(writer: Writer, agent: str) -> Observation:
    if not (found := next((each for each in writer.agents if each.id == agent), None)):
        writer.agents.append(found := Observation(id=agent))
    return found


def _observe(writer: Writer, each: Observation, now: str, enabled: bool, gateway: str | None) -> None:
    if each.enabled != enabled:
        each.enabled = enabled
        writer.record(now, "agent_enabled" if enabled else "agent_disabled", each)
    connected = None if gateway is None else gateway == "connected"
    if bool(connected) != bool(each.connected):
        writer.record(now, "agent_ready" if connected else "agent_disconnected", each)
    each.connected = connected
    statuses = {
        "working": each.active_jobs,
        "disabled": not enabled,
        "starting": gateway == "connecting",
        "disconnected": gateway == "down",
        "error": each.last_outcome == "failed",
    }
    each.status = next((status for status, holds in statuses.items() if holds), "idle")
