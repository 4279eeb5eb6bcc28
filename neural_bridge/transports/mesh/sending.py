"""Sees each errand through: to another hub and back, or through a capability that runs here."""

import asyncio
import json
import time
from contextlib import suppress
from datetime import UTC, datetime

from neural_bridge.core import errands
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.mesh import executors
from neural_bridge.mesh.bridge import RUN_SECONDS, approval_of, runner
from neural_bridge.mesh.models import AgentHandoff, Invocation, as_text
from neural_bridge.mesh.patterns import note_use
from neural_bridge.model import Job, JobState, PostKind
from neural_bridge.store.mesh_work import Sent
from neural_bridge.transports.mesh import NAME
from neural_bridge.transports.mesh.line import Line

GIVE_UP_SECONDS = 86_400
# It is sent again this often, which changes nothing unless Redis has lost it.
RESEND_SECONDS = 60
_UNREACHABLE = "⏳ The mesh cannot be reached. This goes out when it is back."
_UNTAKEN = "⏳ No hub has taken this yet. It waits for up to a day, and /stop withdraws it."


class Sending:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._store = line.store
        self._budget = line.services.settings.turn_budget
        self._running: dict[int, asyncio.Task[None]] = {}
        self._ending: set[int] = set()
        self._here: set[asyncio.Task[None]] = set()
        self._not_ours: set[int] = set()

    def leave_the_earlier(self) -> None:
        self._not_ours = {sent.job for sent in self._store.errands.unsettled()}

    def _unsettled(self) -> list[Sent]:
        return [sent for sent in self._store.errands.unsettled() if sent.job not in self._not_ours]

    def runs(self) -> list[asyncio.Task[None]]:
        """The capabilities that are running here."""
        return list(self._here)

    def asks_us(self) -> bool:
        ours = runner(self._line.bridge.instance)
        return any(_handoff(sent).target_agent == ours for sent in self._unsettled())

    def busy(self) -> bool:
        """Whether one has ended, and the bus has yet to hear of it."""
        return bool(self._ending)

    def look(self, *, draining: bool) -> None:
        for sent in self._unsettled():
            job = self._store.jobs.get(sent.job)
            if job.state is JobState.DONE and job.id not in self._ending:
                self._ending.add(job.id)
                self._line.start(self._settle(sent, self._running.pop(job.id, None)))
            elif job.state is not JobState.DONE and job.id not in self._running:
                fresh, handoff = sent.granted is None, _handoff(sent)
                if draining and not handoff.target_agent:
                    # Left for the next start, since a run that is cut short is never repeated.
                    continue
                if fresh:
                    sent = sent._replace(granted=self._grant(job, handoff))
                task = self._running[job.id] = self._line.start(self._see_through(job, sent, fresh))
                if not handoff.target_agent:
                    self._here.add(task)
                    task.add_done_callback(self._here.discard)

    def _grant(self, job: Job, handoff: AgentHandoff) -> int:
        """Its share of what is left of the budget is set aside, so that two hubs cannot both spend it."""
        left = self._budget - self._store.errands.spent(job.conversation)
        sharers = sum(each not in self._running for each in self._store.jobs.open_in(job.conversation))
        # A capability's output needs a turn of the budget when it comes back.
        granted = max(0, left - bool(handoff.task.context)) // sharers if handoff.target_agent else 0
        with self._store.transaction():
            self._store.errands.start(job, granted)
        return granted

    async def _see_through(self, job: Job, sent: Sent, fresh: bool) -> None:
        handoff, store, spent = _handoff(sent), self._store, 0
        try:
            await store.sync()
            if handoff.target_agent:
                ended = await self._ask(job, handoff, sent.at + GIVE_UP_SECONDS, sent=not fresh)
                ok, text, spent = (
                    ended.state.status == "completed",
                    as_text(ended.state.result),
                    ended.spent or 0,
                )
            else:
                ok, text = True, await self._run_here(handoff, fresh)
        except (Fixable, OSError) as problem:
            ok, text = False, str(problem)
        except Exception as error:  # noqa: BLE001 (or its job would wait for ever)
            ok, text = False, self._line.bug(error)
        with store.transaction():
            if store.jobs.get(job.id).stopping:
                return
            store.errands.refund(job, max(0, (sent.granted or 0) - spent), self._budget)
            if handoff.task.context:
                errands.hand_back(store, job, handoff.task.description, text, self._budget, ok=ok)
            else:
                errands.answer(store, job, handoff.target_agent, text, ok=ok)
        if ok and handoff.task.context:
            note_use(self._line.bridge.file, handoff.task.description, job.conversation.key)
        self._line.wake()

    async def _run_here(self, handoff: AgentHandoff, fresh: bool) -> str:
        if not fresh:
            raise Fixable("The daemon went down while it ran: outcome unknown. It was not run again.")
        bridge, asked = self._line.bridge, Invocation.of(handoff.task.context)
        [found] = await self._line.services.mesh.listings(asked.capability)
        approval = approval_of(found, bridge.instance)
        if approval.content_hash != asked.content_hash:
            raise Fixable("It has changed since it was asked for.")
        return await executors.execute(
            found.capability, asked.parameters, approval, bridge.home.root, RUN_SECONDS
        )

    async def _ask(self, job: Job, handoff: AgentHandoff, deadline: float, *, sent: bool) -> AgentHandoff:
        line = self._line
        line.bridge.need_key()
        while True:
            try:
                await line.bridge.handoff_task(handoff)
                sent = True
                with suppress(TimeoutError):
                    wait = max(0, min(RESEND_SECONDS, deadline - time.time()))
                    return await line.bridge.wait_for_handoff(handoff, wait)
                stored = await line.bridge.bus.handoff(handoff.id)
                if stored and not stored.accepted and time.time() < deadline:
                    self._explain_wait(job, _UNTAKEN)
            except Retryable as error:
                line.report(str(error))
                if not sent:
                    self._explain_wait(job, _UNREACHABLE)
                await asyncio.sleep(1)
            if time.time() >= deadline:
                raise Fixable("No hub answered within a day, so it is withdrawn.")

    def _explain_wait(self, job: Job, words: str) -> None:
        """Once, and not in a visit, whose posts become its answer."""
        outbox = self._store.outbox
        if job.conversation.transport != NAME and all(
            post.text != words for post in outbox.of_jobs([job.id])
        ):
            outbox.add(job, PostKind.NOTICE, words)
            self._line.wake()

    async def _settle(self, sent: Sent, running: asyncio.Task[None] | None) -> None:
        """Withdraw what was stopped or given up. To one that has ended, this does nothing."""
        line, handoff = self._line, _handoff(sent)
        if running:
            running.cancel()
            await asyncio.wait([running])
        if line.bridge.wire.trusts and handoff.target_agent:
            await line.insist(lambda: line.bridge.reject_handoff(handoff, "Its sender withdrew it."))
        if handoff.task.context:
            await line.insist(line.bridge.share_uses)
        self._store.errands.settle(sent.job)
        self._ending.remove(sent.job)


def _handoff(sent: Sent) -> AgentHandoff:
    """The same at every try, so that the other hub knows it again."""
    fields = {
        "timestamp": f"{datetime.fromtimestamp(sent.at, UTC):%Y-%m-%dT%H:%M:%SZ}",
        "budget": sent.granted,
    }
    return AgentHandoff.of(json.loads(sent.handoff) | fields)
