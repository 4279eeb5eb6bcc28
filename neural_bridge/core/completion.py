"""After the reply: run its actions, then commit receipts, a card, handoffs and the budget debit together."""

import time
from collections.abc import Iterable, Mapping

from neural_bridge import actions
from neural_bridge.actions.base import Brief, Context, Effect, Errand, Permit, Services, Tap, Upload
from neural_bridge.core import approvals, errands
from neural_bridge.core.approvals import tell
from neural_bridge.core.uploads import Uploads
from neural_bridge.errors import Fixable
from neural_bridge.github.writing import OutcomeUnknown
from neural_bridge.markdown import literal
from neural_bridge.model import Action, Card, Job, Message, Outcome, PostKind, Receipt


class Completion:
    def __init__(self, services: Services, uploads: Uploads) -> None:
        self._services = services
        self._store = services.store
        self._roster = services.roster
        self._uploads = uploads
        self._turn_budget = services.settings.turn_budget

    async def complete(self, job: Job) -> None:
        """Bring a replied job to `done`. After a crash it goes on from the first unfinished action."""
        store = self._store
        await errands.route(store.jobs.get(job.id), self._services)
        held = await approvals.hold(store.jobs.get(job.id), self._services)
        effects = await self._run_all(
            job, (each for each in store.actions.of(job.id) if each not in held.requests)
        )
        with store.transaction():
            job = store.jobs.get(job.id)
            outcome = self._report(job, "receipts", effects)
            if job.stopping:
                for action in store.actions.of(job.id):
                    if not action.receipt:
                        store.actions.finish(action, Receipt(False, "Stopped before it ran."))
                store.jobs.finish(job, Outcome.STOPPED)
                return
            for action, effect in effects.items():
                if isinstance(effect, Upload):
                    name = literal(str(effect.path.relative_to(self._services.home.workspace)))
                    store.outbox.add_file(job, f"📎 {name}", effect.file)
                    store.actions.finish(action, Receipt(True, f"Attached {name}."))
                    tell(store, job, f"attached-{action.index}", f"{job.agent} attached {name}.")
            if held.requests:
                approvals.put_on_card(job, held, self._roster.name(job.agent), store)
            for action, effect in effects.items():
                if isinstance(effect, Brief | Errand):
                    store.actions.finish(action, self._hand_off(job, action, effect))
            store.jobs.finish(job, outcome)

    async def speak(self, job: Job) -> None:
        if not self._store.jobs.get(job.id).stopping and (spoken := await self._uploads.spoken_reply(job)):
            with self._store.transaction():
                self._store.outbox.add_file(job, "🔊", spoken)

    async def complete_card(self, card: Card) -> None:
        """Run what the owner approved, once. Approved tool calls are the agent's to make, in a new turn."""
        store = self._store
        job = store.jobs.get(card.job)
        effects = await self._run_all(
            job, (each for each in store.actions.of(job.id) if each.card == card.id)
        )
        with store.transaction():
            failed = self._report(job, "card-receipts", effects) is Outcome.FAILED
            if failed:
                store.jobs.finish(job, Outcome.FAILED)
            approvals.tell_verdict(
                store, card, f"The owner approved card {card.id}{', but some of it failed' * failed}."
            )
            permits = {
                action: effect.call for action, effect in effects.items() if isinstance(effect, Permit)
            }
            if permits:
                words = "The owner approved these calls. Make each once, exactly as written, and go on:\n"
                message = tell(store, job, "permits", words + "\n".join(permits.values()))
                continuation = store.jobs.add(message, job.agent, parent=job.id)
                assert continuation
                store.cards.grant(continuation, permits)
            for action in permits:
                store.actions.finish(
                    action, Receipt(False, f"Allowed to {actions.stored(action.request).aim}, but has not.")
                )
            for action, effect in effects.items():
                if isinstance(effect, Brief | Errand):
                    # The tap is the owner's word.
                    store.conversations.reset_budget(job.conversation)
                    store.actions.finish(action, self._hand_off(job, action, effect))
            store.cards.finish(card)

    async def _run_all(self, job: Job, waiting: Iterable[Action]) -> dict[Action, Effect]:
        return {action: action.receipt or await self._run(job, action) for action in waiting}

    async def _run(self, job: Job, action: Action) -> Effect:
        store, request = self._store, actions.stored(action.request)
        job = store.jobs.get(job.id)
        try:
            if request.tap is not Tap.NEVER:
                if job.stopping and not action.started_at:
                    raise Fixable("You stopped this turn.")
                store.actions.start(action)
                await store.sync()
            effect = await request.run(Context.of(self._services, job, action))
            if isinstance(effect, Upload):
                await self._uploads.check(job, effect)
        except OutcomeUnknown as doubt:
            effect = Receipt(False, f"Tried to {request.aim}: outcome unknown. {doubt}")
        except Fixable as error:
            effect = Receipt(False, f"Could not {request.aim}. {error}")
        if isinstance(effect, Receipt):
            store.actions.finish(action, effect)
        return effect

    def _report(self, job: Job, about: str, effects: Mapping[Action, Effect]) -> Outcome:
        receipts = [effect for effect in effects.values() if isinstance(effect, Receipt)]
        if receipts:
            lines = "\n".join(map(str, receipts)).split("\n")
            # Several changes to one issue need its link only once.
            pages = [line.partition("#")[0] for line in lines]
            text = "\n".join(
                line
                for at, line in enumerate(lines)
                if not (line.startswith("http") and line in pages[at + 1 :])
            )
            self._store.outbox.add(job, PostKind.RECEIPT, text)
            if job.agent:
                told = tell(self._store, job, about, f"Receipts for {job.agent}'s actions:\n{text}")
                self._store.entries.add(told, job.agent)
        return Outcome.SUCCEEDED if all(receipt.ok for receipt in receipts) else Outcome.FAILED

    def _hand_off(self, job: Job, action: Action, brief: Brief | Errand) -> Receipt:
        if isinstance(brief, Errand):
            return errands.queue(self._store, job, action, brief, self._turn_budget)
        store, name, number = self._store, self._roster.name(brief.to), action.index
        message = Message(
            *(job.conversation, f"handoff-{job.id}-{number}", job.agent, brief.text),
            *(job.labels, time.time(), brief.to, job.id),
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
            return Receipt(True, f"Handed to {brief.to}.")
        held = f"The handoff to {brief.to} waits for the owner: the budget is spent."
        tell(store, job, f"held-{number}", held)
        if excess == 1:
            store.outbox.add(job, PostKind.NOTICE, errands.budget_notice(self._turn_budget, name, brief.to))
        return Receipt(False, held)
