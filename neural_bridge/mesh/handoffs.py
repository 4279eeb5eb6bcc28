"""Handoffs. Each is given to one holder at a time, again if its lease runs out, and ends exactly once."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from neural_bridge.errors import Fixable
from neural_bridge.markdown import as_id, literal
from neural_bridge.mesh.events import Events
from neural_bridge.mesh.models import HANDOFFS, RESULTS, AgentHandoff, State, Status, now
from neural_bridge.mesh.waiting import Deadline
from neural_bridge.mesh.wire import Replays, Skip
from neural_bridge.store.mesh_bus import KEEP_SECONDS, Taken

MAX_ATTEMPTS = 5
_AT_A_TIME = 100

Given = AgentHandoff | Mapping[str, Any]


class Handoffs(Events):
    @cached_property
    def holder(self) -> str:
        """Its name in the consumer groups."""
        return f"{self.instance}/{secrets.token_hex(4)}"

    @cached_property
    def _ended(self) -> Replays:
        return Replays(KEEP_SECONDS)

    @cached_property
    def _held(self) -> dict[str, bytes]:
        return {}

    async def handoff_task(self, handoff: Given) -> AgentHandoff:
        """Queue it for `agent`, or for `agent@hub`. Sending the same handoff again changes nothing."""
        return (await self.handoff_tasks([handoff]))[0]

    async def handoff_tasks(self, handoffs: Iterable[Given]) -> list[AgentHandoff]:
        """Several, in few trips to the bus."""
        checked = [self._ours(handoff) for handoff in handoffs]
        sealed = [
            (each.id, as_id(each.target_agent), self.wire.seal(HANDOFFS, each.wire())) for each in checked
        ]
        before: list[bytes | None] = []
        for start in range(0, len(sealed), _AT_A_TIME):
            before += await self.bus.send(sealed[start : start + _AT_A_TIME])
        for handoff, message in zip(checked, before, strict=True):
            if message and not self._is_same(handoff, message):
                raise Fixable(
                    f"Another handoff has the id {literal(handoff.id)}. Use a new id, or give none."
                )
        return checked

    def _ours(self, handoff: Given) -> AgentHandoff:
        if isinstance(handoff, Mapping):
            handoff = {"sourceInstance": self.instance, **handoff}
        handoff = AgentHandoff.of(handoff)
        if handoff.source_instance and handoff.state.status == "pending":
            return handoff
        # One that is passed on under a new id starts again. No hub takes any other.
        source = handoff.source_instance or self.instance
        return handoff.model_copy(update={"source_instance": source, "state": State()})

    def _is_same(self, handoff: AgentHandoff, message: bytes) -> bool:
        try:
            first, again = self.wire.open(HANDOFFS, message).fields, handoff.wire()
        except Skip:
            return False
        return all(first.get(name) == again[name] for name in ("sourceAgent", "targetAgent", "task"))

    async def accept_handoff(
        self, agent: str | Sequence[str], timeout: float | None = None, *, lease: float = 900
    ) -> AgentHandoff | None:
        """That agent's next handoff. Report progress or end it within `lease` seconds, or lose it."""
        return next(iter(await self.accept_handoffs(agent, timeout, lease=lease, most=1)), None)

    async def accept_handoffs(
        self, agent: str | Sequence[str], timeout: float | None = None, *, lease: float = 900, most: int = 100
    ) -> list[AgentHandoff]:
        """The same, for as many as are waiting."""
        self.need_key()
        names = [as_id(name) for name in ([agent] if isinstance(agent, str) else agent)]
        if not names or lease <= 0 or most < 1:
            raise Fixable("Name at least one agent, and give a `lease` and a `most` above 0.")
        inboxes = [*names, *(f"{name}@{self.instance}" for name in names if "@" not in name)]
        deadline = Deadline(timeout)
        while True:
            taken = await self.bus.take(inboxes, self.holder, lease, most, deadline.spell(3600))
            accepted = [handoff for each in taken if (handoff := await self._accepted(each))]
            if accepted or (deadline.passed and not taken):
                return accepted

    async def _accepted(self, taken: Taken) -> AgentHandoff | None:
        try:
            if not taken.attempt:
                raise Skip("replayed" if taken.message else "malformed")
            handoff, opened = self._trusted(AgentHandoff, HANDOFFS, taken.message)
            self._ended.check(opened)
            # A real message, but put where its sender did not put it, or only a report of progress.
            if (handoff.id, as_id(handoff.target_agent)) != taken[1::-1] or handoff.state.status != "pending":
                raise Skip("replayed")
        except Skip as reason:
            self.skip(reason)
            if taken.attempt:
                await self.bus.finish(taken.id, "rejected", b"")
            return None
        self._held[handoff.id] = opened.stamp
        if taken.attempt > MAX_ATTEMPTS:
            await self.reject_handoff(handoff, f"It was accepted {MAX_ATTEMPTS} times and never finished.")
            return None
        return handoff.model_copy(update={"state": State(status="accepted"), "attempt": taken.attempt})

    async def report_progress(self, handoff: AgentHandoff | str, progress: float) -> bool:
        """From 0 to 100. It starts the lease again, and returns False if the handoff is no longer ours."""
        handoff, state = await self._found(handoff), State.of({"status": "accepted", "progress": progress})
        message = self.wire.seal(HANDOFFS, self._report(handoff, state))
        return await self.bus.renew(handoff.id, self.holder, state.progress, message)

    async def complete_handoff(self, handoff: AgentHandoff | str, result: Any = None) -> bool:
        """Returns False, and changes nothing, if it had ended already."""
        return await self.end_handoff(handoff, "completed", result)

    async def reject_handoff(self, handoff: AgentHandoff | str, reason: str = "") -> bool:
        """Its sender may do this too, to withdraw it."""
        return await self.end_handoff(handoff, "rejected", reason)

    async def end_handoff(
        self, handoff: AgentHandoff | str, status: Status, result: Any, spent: int | None = None
    ) -> bool:
        handoff = await self._found(handoff)
        state = State(status=status, progress=100 if status == "completed" else 0, result=result)
        report = self._report(handoff, state) | ({"spent": spent} if spent else {})
        ended = await self.bus.finish(handoff.id, status, self.wire.seal(RESULTS, report))
        self._ended.note(self._held.pop(handoff.id, b""))
        return ended

    def _report(self, handoff: AgentHandoff, state: State) -> dict[str, Any]:
        """Without the task, which may be large and which the sender has."""
        return {
            "id": handoff.id,
            "sourceAgent": handoff.source_agent,
            "targetAgent": handoff.target_agent,
            "state": state.wire(),
            "timestamp": now(),
            "sourceInstance": self.instance,
        }

    async def _found(self, handoff: AgentHandoff | str) -> AgentHandoff:
        self.need_key()
        if isinstance(handoff, AgentHandoff):
            return handoff
        if not (found := await self.get_handoff(handoff)):
            raise Fixable(f"There is no handoff {literal(handoff)}. They are kept for 7 days.")
        return found

    async def get_handoff(self, id: str) -> AgentHandoff | None:
        self.need_key()
        stored = await self.bus.handoff(id)
        found = self._all_trusted(AgentHandoff, HANDOFFS, [stored.message] if stored else [])
        if not (stored and found and found[0].id == id):
            return None
        if ended := await self._ending(found[0], 0):
            return ended
        state = {"status": "accepted" if stored.accepted else "pending", "progress": stored.progress}
        return found[0].model_copy(update={"state": State.of(state)})

    async def wait_for_handoff(
        self, handoff: AgentHandoff | str, timeout: float | None = None
    ) -> AgentHandoff:
        """The handoff once it is completed or rejected. Raises TimeoutError, and leaves it queued."""
        handoff, deadline = await self._found(handoff), Deadline(timeout)
        while not (ended := await self._ending(handoff, deadline.spell(3600))):
            if deadline.passed:
                raise TimeoutError(f"Handoff {handoff.id} has not ended within {timeout:g} seconds.")
        return ended

    async def _ending(self, handoff: AgentHandoff, seconds: float) -> AgentHandoff | None:
        if (message := await self.bus.result(handoff.id, seconds)) is None:
            return None
        try:
            report, _ = self._trusted(AgentHandoff, RESULTS, message)
            if report.id != handoff.id or not report.ended:
                raise Skip("replayed")
        except Skip as reason:
            self.skip(reason)
            # Only the first result counts, so no better one can follow.
            report = AgentHandoff(state=State(status="rejected", result=f"Its result was {reason}."))
        return handoff.model_copy(update={"state": report.state, "spent": report.spent})
