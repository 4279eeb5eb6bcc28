"""After the reply: run its actions, then commit receipts, handoffs and the budget debit together."""

import time

from neural_bridge import actions
from neural_bridge.actions.base import Brief, Context, Effect
from neural_bridge.agents import Roster
from neural_bridge.errors import Fixable
from neural_bridge.github.client import Client
from neural_bridge.github.writing import OutcomeUnknown
from neural_bridge.model import DAEMON, Action, Job, Message, Outcome, PostKind, Receipt
from neural_bridge.store import Store


class Completion:
    def __init__(self, store: Store, roster: Roster, github: Client, turn_budget: int) -> None:
        self._store = store
        self._roster = roster
        self._github = github
        self._turn_budget = turn_budget

    async def complete(self, job: Job) -> None:
        """Bring a replied job to `done`. After a crash it goes on from the first unfinished action."""
        store = self._store
        effects = [action.receipt or await self._run(job, action) for action in store.actions.of(job)]
        receipts = [effect for effect in effects if isinstance(effect, Receipt)]
        with store.transaction():
            job = store.jobs.get(job.id)
            if receipts:
                text = "\n".join(map(str, receipts))
                store.outbox.add(job, PostKind.RECEIPT, text)
                self._tell(job, "receipts", f"Receipts for {job.agent}'s actions:\n{text}")
            for number, effect in enumerate(effects):
                if isinstance(effect, Brief) and not job.stopping:
                    self._hand_off(job, number, effect)
            outcome = Outcome.SUCCEEDED if all(receipt.ok for receipt in receipts) else Outcome.FAILED
            store.jobs.finish(job, Outcome.STOPPED if job.stopping else outcome)

    async def _run(self, job: Job, action: Action) -> Effect:
        store, request = self._store, actions.stored(action.request)
        job = store.jobs.get(job.id)
        try:
            if request.outward:
                if job.stopping and not action.started_at:
                    raise Fixable("You stopped this turn.")
                store.actions.start(action)
                await store.sync()
            effect = await request.run(Context(job, action, self._roster, self._github))
        except OutcomeUnknown as doubt:
            effect = Receipt(False, f"Tried to {request.aim}: outcome unknown. {doubt}")
        except Fixable as error:
            effect = Receipt(False, f"Could not {request.aim}. {error}")
        if isinstance(effect, Receipt):
            store.actions.finish(action, effect)
        return effect

    def _hand_off(self, job: Job, number: int, brief: Brief) -> None:
        store, name = self._store, self._roster.name(brief.to)
        message = Message(
            job.conversation,
            f"handoff-{job.id}-{number}",
            job.agent,
            brief.text,
            job.labels,
            time.time(),
            brief.to,
        )
        # Stored even when it is not queued: the colleague then finds it when the owner says to continue.
        store.conversations.add(message)
        excess = store.conversations.count_handoff(job.conversation) - self._turn_budget
        if excess <= 0:
            store.jobs.add(message, brief.to, brief.priority, parent=job.id)
            in_reply = any(brief.text in post.text for post in store.outbox.of_jobs([job.id]))
            store.outbox.add(
                job, PostKind.REPLY, f"➡️ Over to **{name}**" + ("" if in_reply else f"\n{brief.text}")
            )
            return
        self._tell(
            job, f"held-{number}", f"The handoff to {brief.to} waits for the owner: the budget is spent."
        )
        if excess == 1:
            store.outbox.add(
                job,
                PostKind.NOTICE,
                f"⏸️ The turn budget ({self._turn_budget} handoffs) is spent, so {name} has not started. "
                f"To go on, say: @{brief.to} continue",
            )

    def _tell(self, job: Job, about: str, text: str) -> None:
        """Leave word for the agent's next turn."""
        self._store.conversations.add(
            Message(job.conversation, f"{about}-{job.id}", DAEMON, text, job.labels, time.time(), job.agent)
        )
