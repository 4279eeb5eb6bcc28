"""Visits: work that this hub takes from the mesh. Each is on disk before it starts, and so runs once."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from contextlib import suppress

from neural_bridge.core import approvals
from neural_bridge.core.routing import MAX_MESSAGE, TOO_LONG
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.markdown import as_id, printable
from neural_bridge.mesh import executors
from neural_bridge.mesh.bridge import runner
from neural_bridge.mesh.models import AgentHandoff, Invocation, Status, as_text
from neural_bridge.mesh.registry import listings
from neural_bridge.model import OUTSIDE, CardState, Conversation, Message
from neural_bridge.transports.mesh import NAME
from neural_bridge.transports.mesh.answers import answered, caller
from neural_bridge.transports.mesh.line import Line, nap
from neural_bridge.transports.mesh.offers import offer
from neural_bridge.transports.mesh.sending import GIVE_UP_SECONDS

LEASE_SECONDS = 30.0
# More waits in the stream, where a hub with less to do can have it.
AT_ONCE = 4
_RECALLED_CHARACTERS = 8_000
_PASSED_ON = "passed on"
"""The status of a visit that another hub has taken over. It is that hub's to end."""


class Hosting:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._store = line.store
        self._bridge = line.bridge
        self._settings = line.services.settings
        self._doubts: dict[str, tuple[str, asyncio.Event]] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._capped: bool | None = None

    def agents(self) -> dict[str, str]:
        chosen = self._settings.mesh.agents
        team = self._line.services.roster.agents()
        return {agent.id: agent.description for agent in team if chosen is None or agent.id in chosen}

    def busy(self) -> bool:
        """Whether an answer is ready that the bus has yet to get."""
        return any(answered(self._line, key).status for key in self._doubts)

    def runs(self) -> list[asyncio.Task[None]]:
        """The capabilities that are running here."""
        return list(self._running.values())

    def check(self, id: str) -> None:
        """That handoff may have been withdrawn, or finished elsewhere."""
        for held, doubt in self._doubts.values():
            if held == id:
                doubt.set()

    def resume(self) -> None:
        for visit in self._store.visits.unsettled():
            if not self._store.visits.jobs(Conversation(NAME, visit.key)):
                words = "The hub went down while it ran: outcome unknown. It was not run again."
                self._store.visits.answer(visit.key, "rejected", words)
            self._attend(visit.key, AgentHandoff.model_validate_json(visit.handoff))

    async def take(self, for_all: bool, asked: Callable[[], bool]) -> None:
        while True:
            change = self._line.next_change()
            if not ((for_all or asked()) and self._has_room()):
                await nap(change, 60)
                continue
            inboxes = [*(self.agents() if for_all else ()), runner(self._bridge.instance)]
            if handoff := await self._bridge.accept_handoff(inboxes, 60, lease=LEASE_SECONDS):
                await self._admit(handoff)

    def _has_room(self) -> bool:
        most = self._settings.mesh.max_per_hour
        if (capped := self._store.visits.since(time.time() - 3600) >= most) != self._capped:
            self._capped = capped
            words = f"Work from the mesh waits, since it has reached `mesh.max_per_hour` ({most})."
            self._line.health.advise("Mesh cap", words * capped)
        turns = sum(
            job.conversation.transport == NAME and not job.workflow for job in self._store.jobs.open()
        )
        return not capped and turns + len(self._running) < AT_ONCE

    async def _admit(self, handoff: AgentHandoff) -> None:
        store, budget = self._store, self._settings.turn_budget
        same = handoff.model_dump_json(include={"id", "timestamp", "target_agent", "task"})
        key = hashlib.sha256(same.encode()).hexdigest()[:32]
        while store.visits.status(key) == _PASSED_ON:
            # It has come back, and what was begun here was stopped.
            key = hashlib.sha256(key.encode()).hexdigest()[:32]
        agent, text, refusal = "", "", ""
        try:
            agent, text = await self._turn_for(handoff)
        except Fixable as problem:
            refusal = str(problem)
        granted = budget if handoff.budget is None else min(budget, handoff.budget)
        with store.transaction():
            new = store.visits.add(key, handoff.model_dump_json(exclude={"task"}), granted)
            if new and refusal:
                store.visits.answer(key, "rejected", refusal)
            elif new and agent:
                where = Conversation(NAME, key)
                message = Message(where, "task", caller(handoff), text, OUTSIDE, time.time(), agent)
                store.conversations.add(message)
                store.errands.debit(where, budget - granted)
                store.jobs.add(message, agent, handoff.task.priority)
        if new and not (refusal or agent):
            self._running[key] = self._line.start(self._run(key, handoff))
            self._running[key].add_done_callback(lambda _: (self._running.pop(key), self._line.wake()))
        self._attend(key, handoff)
        self._line.wake()

    async def _turn_for(self, handoff: AgentHandoff) -> tuple[str, str]:
        """The agent and its request. No agent, for a capability that needs no turn."""
        if as_id(handoff.target_agent) == runner(self._bridge.instance):
            try:
                capability, parameters, _ = await self._bridge.asked_for(handoff)
            except Fixable:
                for found in listings(self._bridge.file, Invocation.of(handoff.task.context).capability):
                    offer(self._line, found)
                raise
            if capability.kind != "chat":
                return "", ""
            agent, text = executors.chat_turn(capability.code, executors.checked(capability, parameters))
        else:
            context = handoff.task.context
            agent = as_id(handoff.target_agent).partition("@")[0]
            text = f"{handoff.task.description}\n\n{as_text(context) if context else ''}"
        if not 0 < len(text := printable(text).strip()) <= MAX_MESSAGE:
            raise Fixable(TOO_LONG if text else "Its task is empty.")
        return self._line.services.roster.get(agent).id, text

    async def _run(self, key: str, handoff: AgentHandoff) -> None:
        status = "completed"
        try:
            await self._store.sync()
            capability, parameters, _ = await self._bridge.asked_for(handoff)
            if capability.kind == "memory":
                query = executors.memory_query(capability.code, executors.checked(capability, parameters))
                memory = self._line.services.memory
                await memory.capture.run()
                found = await memory.recall.search(query, _RECALLED_CHARACTERS, private=False)
                result = found.text or "Nothing found."
            else:
                result = await self._bridge.run_for(handoff)
        except (Fixable, Retryable, OSError) as problem:
            status, result = "rejected", str(problem)
        except Exception as error:  # noqa: BLE001 (or its lease would be kept for ever)
            status, result = "rejected", self._line.bug(error)
        self._store.visits.answer(key, status, printable(result))

    def _attend(self, key: str, handoff: AgentHandoff) -> None:
        if key not in self._doubts:
            self._doubts[key] = (handoff.id, asyncio.Event())
            self._line.start(self._see_through(key, handoff))

    async def _see_through(self, key: str, handoff: AgentHandoff) -> None:
        line, holding = self._line, self._line.start(self._hold(key, handoff))
        while True:
            change = line.next_change()
            if (visit := answered(line, key)).status:
                break
            await change.wait()
        holding.cancel()
        budget = self._settings.turn_budget
        spent = min(budget, self._store.errands.spent(Conversation(NAME, key))) - (budget - visit.granted)
        status: Status = "completed" if visit.status == "completed" else "rejected"
        if visit.status != _PASSED_ON:
            await line.insist(lambda: self._bridge.end_handoff(handoff, status, visit.answer, max(0, spent)))
        self._store.visits.settle(key)
        del self._doubts[key]

    async def _renewed(self, handoff: AgentHandoff) -> bool:
        return await self._bridge.bus.renew(handoff.id, self._bridge.holder, 0, b"")

    async def _fate(self, key: str, handoff: AgentHandoff) -> str:
        """The status that ends a visit whose lease we have lost, or none if it may yet be ours again."""
        if not (now := await self._bridge.get_handoff(handoff.id)):
            # One that Redis has only lost is sent again.
            return "rejected" * (self._store.visits.get(key).at < time.time() - GIVE_UP_SECONDS)
        if now.ended:
            return "rejected"
        # No hub runs a capability a second time, so one that runs here may as well end.
        taken = now.state.status == "accepted" and key not in self._running
        return _PASSED_ON * (taken and not await self._renewed(handoff))

    async def _hold(self, key: str, handoff: AgentHandoff) -> None:
        """Keep its lease. If it ends without us, or another hub has it, stop working on it."""
        store, where, doubt, reported = self._store, Conversation(NAME, key), self._doubts[key][1], -1
        while True:
            doubt.clear()
            outcomes = store.jobs.chain(store.visits.jobs(where)).values()
            progress = 100 * sum(map(bool, outcomes)) // (len(outcomes) + 1)
            with suppress(Retryable, Fixable):
                if progress > reported:
                    ours, reported = await self._bridge.report_progress(handoff, progress), progress
                else:
                    ours = await self._renewed(handoff)
                if not ours and (status := await self._fate(key, handoff)):
                    break
            await nap(doubt, LEASE_SECONDS / 3)
        if running := self._running.get(key):
            running.cancel()
        with store.transaction():
            store.jobs.stop(jobs := store.visits.jobs(where))
            for card in store.cards.having(CardState.WAITING):
                if card.job in jobs or card.id == store.visits.get(key).card:
                    approvals.withdraw(store, card.id, "The other hub no longer waits for this.")
            store.visits.answer(key, status, "It was withdrawn.")
        self._line.wake()
