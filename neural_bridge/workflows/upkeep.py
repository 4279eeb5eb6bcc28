"""Memory's background work. When the clock started it, it posts only what the owner has to know."""

import hashlib
import time
from functools import partial

from neural_bridge.actions.memory import AddToOwnerCard, FileConcept
from neural_bridge.core import approvals
from neural_bridge.core.flow import Flow
from neural_bridge.errors import Explained, Fixable
from neural_bridge.markdown import literal
from neural_bridge.memory import honcho, voice
from neural_bridge.memory.apart import apart
from neural_bridge.memory.lint import lint
from neural_bridge.memory.notes import LONGEST_LINE
from neural_bridge.memory.standing import content
from neural_bridge.memory.wiki import Filing
from neural_bridge.model import OUTSIDE, TO_OWNER, PostKind

_CARDS_A_DIGEST = 3


def _report(flow: Flow, text: str) -> None:
    if not flow.job.unasked:
        flow.tell("report", text)


async def flush(flow: Flow) -> None:
    new = await flow.services.memory.flush.run(quiet_only=flow.job.unasked)
    pending = len(flow.store.proposals.pending())
    _report(
        flow,
        f"Entries flushed: {new}. Concepts waiting for the gate: {pending}." if new else "Nothing is new.",
    )


async def compile_concepts(flow: Flow) -> None:
    def ask_owner(filing: Filing, earlier: str) -> None:
        labels, slug = filing.labels, filing.slug
        why = " and ".join(["outside text"] * labels.outside + ["private material"] * labels.private)
        change = f"Revise {literal(slug)} in" if earlier else f"Add {literal(slug)} to"
        question = f"{change} the wiki, which every agent trusts and may quote anywhere? It drew on {why}."
        question += " Agents remember it in direct messages either way." * (not labels.outside)
        request = FileConcept(
            action="file_concept",
            slug=slug,
            article=filing.article,
            origin=labels.origin,
            audience=labels.audience,
            evidence=filing.evidence,
            earlier=earlier,
        )
        approvals.offer(flow.store, TO_OWNER, question, [request], labels, in_digest=True)

    outcomes = await flow.services.memory.gate.run(ask_owner, due_only=flow.job.unasked)
    counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
    _report(flow, f"Concepts: {counts}." if counts else "No concepts wait for the gate.")


async def lint_wiki(flow: Flow) -> None:
    services = flow.services
    now = services.settings.owner.local(time.time())
    report = await apart(services.children, partial(lint, services.home, list(services.roster.ids()), now))
    flow.tell("report", report.summary)
    if report.serious:
        raise Explained


async def digest(flow: Flow) -> None:
    """At most one a day. Whatever else waits is in /inbox and `review` meanwhile."""
    store, today = flow.store, f"{flow.services.settings.owner.local(time.time()):%Y-%m-%d}"
    try:
        if flow.services.settings.honcho.url:
            await _offer_new_facts(flow)
    finally:
        with store.transaction():
            if (cards := store.cards.for_digest()) and store.marks.set("digest.sent", today):
                more = f" The other {len(cards) - _CARDS_A_DIGEST} are in /inbox." * (
                    len(cards) > _CARDS_A_DIGEST
                )
                store.outbox.announce(
                    TO_OWNER, PostKind.REPLY, f"🧠 For the team's memory, if you agree.{more}"
                )
                for card in cards[:_CARDS_A_DIGEST]:
                    store.outbox.add_card(card, TO_OWNER, approvals.heading(card))
                    store.cards.digested(card)


async def _offer_new_facts(flow: Flow) -> None:
    store, known = flow.store, content(flow.services.home.owner_card).casefold()
    for fact in await honcho.card(flow.services.settings.honcho):
        mark = "honcho.offered." + hashlib.sha256(fact.casefold().encode()).hexdigest()[:16]
        with store.transaction():
            if fact.casefold() not in known and len(fact) <= LONGEST_LINE and store.marks.set(mark, 1):
                question = "Honcho believes this of you. Add it to the owner card, which every agent sees?"
                request = AddToOwnerCard(action="add_to_owner_card", fact=fact)
                approvals.offer(store, TO_OWNER, question, [request], OUTSIDE, in_digest=True)


async def tell_honcho(flow: Flow) -> None:
    if not flow.services.settings.honcho.url:
        raise Fixable("Honcho is off. To use it, set `honcho.url` in config.yaml.")
    await honcho.send(flow.services.settings.honcho, flow.store, flow.services.memory.capture)
    _report(flow, "Honcho is up to date.")


async def learn_voice(flow: Flow) -> None:
    if not flow.services.settings.memory.voice_profile:
        raise Fixable("To have a voice profile kept, set `memory: {voice_profile: true}` in config.yaml.")
    await flow.services.memory.capture.run()
    traits = await voice.learn(flow.services.home, flow.store, flow.services.memory)
    _report(flow, f"Traits found in your own words: {traits}.")
