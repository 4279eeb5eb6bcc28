"""Runs the jobs, and decides what a failure means for each: try again, park, or explain."""

import asyncio
import logging
import time
from contextlib import nullcontext, suppress
from dataclasses import replace

from neural_bridge.core.anticipation import Anticipation
from neural_bridge.core.approvals import tell
from neural_bridge.core.attachments import Attachments
from neural_bridge.core.completion import Completion
from neural_bridge.core.delivery import Delivery
from neural_bridge.core.draft import Draft, unstored
from neural_bridge.core.flow import Flows
from neural_bridge.core.parking import Parking
from neural_bridge.core.scheduler import Scheduler
from neural_bridge.core.turn import Turns
from neural_bridge.errors import Explained, Fixable, Overtaken, Retryable, UsageLimit
from neural_bridge.model import (
    DAEMON,
    TO_OWNER,
    Card,
    CardState,
    Conversation,
    Job,
    JobState,
    Message,
    Outcome,
    PostKind,
)
from neural_bridge.store import Store

log = logging.getLogger(__name__)

RETRY_PAUSES = (5.0, 30.0)
MAX_TRIES = len(RETRY_PAUSES) + 1
# Timers stand still while the machine sleeps, so a long wait is checked against the clock this often.
_LONGEST_NAP = 30
_BUG = "Neural Bridge hit a bug on this. The details are in the home's logs/ folder."


class Worker:
    def __init__(
        self,
        store: Store,
        attachments: Attachments,
        turns: Turns,
        flows: Flows,
        completion: Completion,
        delivery: Delivery,
        scheduler: Scheduler,
        parking: Parking,
        cap: int,
    ) -> None:
        self._store = store
        self._attachments = attachments
        self._turns = turns
        self._flows = flows
        self._completion = completion
        self._delivery = delivery
        self._scheduler = scheduler
        self._parking = parking
        self._cap = cap
        self._anticipation = Anticipation(store)
        self._served = [*delivery.transports, TO_OWNER.transport]
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._workflows: set[int] = set()
        self._cards: set[int] = set()
        self._woken = asyncio.Event()
        self._draining = False

    def wake(self) -> None:
        self._woken.set()

    def drain(self) -> None:
        """Start nothing more, so that `run` returns when the running jobs have ended."""
        self._draining = True
        for job_id in self._workflows:
            # It may be waiting for a turn that will not start. It resumes where it was.
            if self._store.jobs.get(job_id).state is JobState.RUNNING:
                self._tasks[job_id].cancel()
        self.wake()

    async def run(self) -> None:
        """Only the holder of the home's lock may call this. If it is cancelled, the jobs keep their place."""
        async with asyncio.TaskGroup() as group:
            self._recover(group)
            while self._tasks or self._cards or not self._draining:
                self._woken.clear()
                self._stop_as_asked(group)
                self._flows.look_again()
                if not self._draining:
                    self._scheduler.fire()
                    for workflow in self._store.jobs.claim_workflows(self._served):
                        self._start(group, workflow)
                self._tell_of_limit()
                self._delivery.wake()
                self._delivery.show_follow_ups(self._store.jobs.followed_up())
                # An approved card needs no model, so it takes no slot and is not parked.
                for card in self._store.cards.having(CardState.APPROVED):
                    if card.id not in self._cards and not self._draining:
                        self._cards.add(card.id)
                        group.create_task(self._run_card(card))
                while self._may_start() and (job := self._store.jobs.claim(self._delivery.transports)):
                    self._start(group, job)
                if self._may_start() and (expected := self._anticipation.take()):
                    group.create_task(self._prepare(*expected))
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._nap()):
                        await self._woken.wait()
        self._delivery.wake()

    def _recover(self, group: asyncio.TaskGroup) -> None:
        for job in self._store.jobs.open():
            if job.conversation.transport not in self._served:
                continue
            if job.state is JobState.REPLIED:
                self._start(group, job)
            elif job.state is JobState.RUNNING and job.attempts >= MAX_TRIES:
                self._fail(
                    job, f"The daemon went down during each of {MAX_TRIES} tries at this, so it gave up."
                )
            elif job.state is JobState.RUNNING:
                self._store.jobs.requeue(job)

    def _stop_as_asked(self, group: asyncio.TaskGroup) -> None:
        for job in self._store.jobs.interrupted(self._served):
            if job.stopping and job.state is not JobState.REPLIED:
                # Its own task will not come to log the request.
                group.create_task(self._turns.remembering.capture())
            task = self._tasks.get(job.id)
            if job.state is JobState.RUNNING and task:
                task.cancel()
            elif job.state is JobState.RUNNING and not job.stopping:
                self._store.jobs.requeue(job, counted=False)
            elif job.state is not JobState.REPLIED:
                self._end(job, Outcome.STOPPED, "")

    def _may_start(self) -> bool:
        turns = len(self._tasks) - len(self._workflows)
        return not self._draining and turns < self._cap and not self._parking.remaining()

    def _nap(self) -> float | None:
        if self._draining:
            return None
        dues = (
            self._store.jobs.next_due(self._served, turns_too=self._may_start()),
            self._scheduler.next_due(),
        )
        waits = [due - time.time() for due in dues if due is not None]
        return min(_LONGEST_NAP, self._parking.remaining() or _LONGEST_NAP, *waits)

    def _start(self, group: asyncio.TaskGroup, job: Job) -> None:
        def ended(_task: object) -> None:
            if self._tasks.get(job.id) is task:
                del self._tasks[job.id]
                self._workflows.discard(job.id)
            self.wake()

        task = self._tasks[job.id] = group.create_task(self._work(job))
        task.add_done_callback(ended)
        if job.workflow:
            self._workflows.add(job.id)

    async def _work(self, job: Job) -> None:
        try:
            if job.state is JobState.REPLIED or await self._replied(job):
                self._delivery.wake()
                # A workflow may have moved to a thread.
                await self._completion.complete(job := self._store.jobs.get(job.id))
                # Afterwards, so that nothing waits for it.
                self.wake()
                await self._completion.speak(job)
        except Exception as error:
            self._store.suspect(error)
            log.exception("Job %s of %s failed", job.id, job.agent)
            self._fail(job, _BUG)
        self.wake()
        await self._turns.remembering.capture()

    async def _prepare(self, conversation: Conversation, agent: str) -> None:
        try:
            await self._turns.prepare(conversation, agent)
        except Exception:
            log.exception("No process could be prepared for %s", agent)

    async def _run_card(self, card: Card) -> None:
        try:
            with self._delivery.working(
                replace(self._store.jobs.get(card.job), conversation=card.conversation)
            ):
                await self._completion.complete_card(card)
        except Exception as error:
            self._store.suspect(error)
            log.exception("Card %s failed", card.id)
            with self._store.transaction():
                self._store.cards.finish(card)
                self._fail(self._store.jobs.get(card.job), _BUG)
        self.wake()
        await self._turns.remembering.capture()
        self._cards.remove(card.id)
        self.wake()

    def _draft(self, job: Job, *, shown: bool) -> Draft:
        if shown:
            return self._delivery.open(self._store.outbox.draft(job))
        return Draft(unstored(job))

    async def _replied(self, job: Job) -> bool:
        # A workflow posts for itself, and a check-in may have nothing to say.
        shown = not (job.workflow or (job.form and job.unasked))
        draft = self._draft(job, shown=shown or bool(self._store.attachments.unopened(job)))
        try:
            if await self._attachments.open_all(job, draft, last_try=job.attempts >= MAX_TRIES):
                # A new draft, so that the answer comes below a voice note's echo or a file's refusal.
                self._store.outbox.finish_draft(job, "")
                self._delivery.wake()
                if self._attachments.reseated(job):
                    return False
                draft = self._draft(job, shown=shown)
            # Where a workflow has a host, that one's turns show the work.
            with nullcontext() if job.agent or job.unasked else self._delivery.working(job):
                await (self._flows.run(job) if job.workflow else self._turns.take(job, draft))
        except asyncio.CancelledError:
            if self._store.jobs.get(job.id).stopping:
                self._end(job, Outcome.STOPPED, draft.text and f"{draft.text} …")
            else:
                self._store.jobs.requeue(job, counted=False)
            raise
        except Overtaken:
            self._store.jobs.requeue(job, counted=False)
        except UsageLimit as limit:
            self._park(job, draft, limit)
        except Retryable as error:
            self._retry(job, draft, error)
        except Explained:
            self._end(job, Outcome.FAILED, "")
        except Fixable as error:
            self._fail(job, str(error), draft.text)
        else:
            return True
        return False

    def _park(self, job: Job, draft: Draft, limit: UsageLimit) -> None:
        with self._store.transaction():
            self._parking.park(limit.resets_at)
            # Parking holds back only turns, since most workflows need no model of their own.
            self._store.jobs.requeue(
                job, after=self._parking.remaining() if job.workflow else 0, counted=False
            )
            self._tell_of_limit(job)
        draft.pause("Paused by the usage limit" if draft.shown else "")

    def _tell_of_limit(self, *first: Job) -> None:
        """Once, and only when somebody is waiting."""
        if self._parking.is_untold():
            queued = (job for job in self._store.jobs.open() if job.state is JobState.QUEUED)
            if job := next((job for job in (*first, *queued) if not job.unasked), None):
                with self._store.transaction():
                    self._parking.told()
                    self._store.outbox.add(job, PostKind.NOTICE, self._parking.notice())

    def _retry(self, job: Job, draft: Draft, error: Retryable) -> None:
        if job.attempts >= MAX_TRIES:
            self._fail(job, f"{error} That was the last of {MAX_TRIES} tries. Ask again later.")
            return
        log.warning("Job %s of %s will be tried again: %s", job.id, job.agent, error)
        self._store.jobs.requeue(job, after=max(error.after, RETRY_PAUSES[job.attempts - 1]))
        draft.pause(f"{error} Trying again shortly")

    def _fail(self, job: Job, reason: str, written: str = "") -> None:
        log.warning("Job %s of %s ended: %r", job.id, job.agent, reason)
        with self._store.transaction():
            self._end(job, Outcome.FAILED, written and f"{written} …")
            # How background work went is for `status` to say.
            if not (job.workflow and job.unasked):
                self._store.outbox.add(self._store.jobs.get(job.id), PostKind.NOTICE, f"⚠️ {reason}")

    def _end(self, job: Job, outcome: Outcome, written: str) -> None:
        with self._store.transaction():
            job = self._store.jobs.get(job.id)
            self._store.outbox.finish_draft(job, written)
            if job.state in (JobState.QUEUED, JobState.RUNNING):
                # Calls that the turn made on an MCP server stand, though the turn does not.
                for action in self._store.actions.of(job.id):
                    if action.receipt and not job.workflow:
                        self._store.outbox.add(job, PostKind.RECEIPT, str(action.receipt))
                        tell(self._store, job, f"call-{action.index}", str(action.receipt))
            self._store.jobs.finish(job, outcome)
            if job.workflow:
                self._store.jobs.stop(self._store.jobs.chain([job.id]))
            if job.workflow or job.form:
                return
            # The transcript drops this turn, so the request comes back as background and needs an ending.
            words = "The owner stopped" if outcome is Outcome.STOPPED else "An error ended"
            words += f" {job.agent}'s turn on the request above."
            self._store.conversations.add(
                Message(
                    job.conversation, f"ended-{job.id}", DAEMON, words, job.conversation.labels, time.time()
                )
            )
