"""Approval cards: when actions need one, what it says, and what a tap does."""

import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from neural_bridge import actions
from neural_bridge.actions.base import Context, Request, Services, Tap
from neural_bridge.errors import Fixable
from neural_bridge.markdown import written_out
from neural_bridge.model import (
    DAEMON,
    Action,
    Card,
    CardState,
    Choice,
    Conversation,
    Job,
    Labels,
    Message,
    Outcome,
    Receipt,
)
from neural_bridge.store import Store

_OUTSIDE = "it has read outside text, which could have steered it"
# With more than this, or with a fence that would end ours, the particulars come as a file.
_INLINE_CHARACTERS = 1_200
_VERDICTS = {
    Choice.APPROVE: "✅ Approved",
    Choice.MORE: "✅ Approved, with more like this until it reads new outside text",
    Choice.REJECT: "🚫 Rejected",
}


@dataclass(frozen=True, slots=True)
class Held:
    """The actions of one reply that wait for a tap, and why."""

    requests: Mapping[Action, Request]
    reasons: Sequence[str]

    @property
    def widens(self) -> bool:
        kinds = {(request.action, request.repository) for request in self.requests.values()}
        return list(self.reasons) == [_OUTSIDE] and len(kinds) == 1


async def hold(job: Job, services: Services) -> Held:
    """If any of the job's actions needs a tap, all that touch the world wait together, in their order."""
    store, github = services.store, services.github
    requests: dict[Action, Request] = {}
    reasons: dict[str, None] = {}
    allowed: dict[Action, int] = {}
    for action in store.actions.of(job.id):
        if action.receipt or action.started_at or job.stopping:
            continue
        request = actions.stored(action.request)
        if request.tap is Tap.NEVER:
            continue
        try:
            request = await request.pinned(github).previewed(Context.of(services, job, action))
            public = job.labels.private and request.repository and await github.is_public(request.repository)
        except Fixable as error:
            # It cannot work, so a tap would be wasted.
            store.actions.finish(action, Receipt(False, f"Could not {request.aim}. {error}"))
            continue
        requests[action] = request
        if request.tap is not Tap.IF_OUTSIDE:
            reasons[request.why_always] = None
        elif job.labels.outside:
            if card := store.cards.allowance(job, request.action, request.repository):
                allowed[action] = card
            else:
                reasons[_OUTSIDE] = None
        if public:
            reasons[f"it has seen private material, and {request.repository} is public"] = None
    if reasons:
        return Held(requests, list(reasons))
    for action, card in allowed.items():
        store.actions.allow(action, card)
    return Held({}, [])


def put_on_card(job: Job, held: Held, name: str, store: Store) -> None:
    """Call in the transaction that completes the job."""
    aims, particulars = [], []
    for number, (action, request) in enumerate(held.requests.items(), 1):
        store.actions.restate(action, request.model_dump_json(exclude_unset=True))
        mark = f"{number}. " if len(held.requests) > 1 else ""
        aims.append(f"{mark}{request.aim}" + (f" in `{request.repository}`" if request.repository else ""))
        if fields := _particulars(request.particulars()):
            particulars.append(mark + fields)
    asks = "\n".join([":", *aims]) if len(aims) > 1 else f" {aims[0]}"
    text, details = _laid_out(f"**{name}** asks to{asks}", "\n\n".join(particulars))
    text += f"\n\nIt needs your tap because {', and '.join(held.reasons)}."
    card = store.cards.add(job, text, details, widens=held.widens)
    store.outbox.add_card(card, job.conversation, heading(card), job.id)
    tell(store, job, "card", f"These wait for the owner's tap on card {card.id}:\n" + "\n".join(aims))


def offer(
    store: Store,
    where: Conversation,
    question: str,
    requests: Sequence[Request],
    labels: Labels,
    *,
    agent: str = "",
    parent: int | None = None,
    in_digest: bool = False,
    says_all: bool = False,
) -> Card:
    """A card that the daemon puts to the owner by itself. The requests must be `pinned` already."""
    with store.transaction():
        job = store.jobs.get(without_turn(store, where, agent, labels, parent))
        for request in requests:
            store.actions.add(job, request.model_dump_json(exclude_unset=True))
        details = "\n\n".join(filter(None, (_particulars(request.particulars()) for request in requests)))
        card = store.cards.add(job, *_laid_out(question, "" if says_all else details), widens=False)
        # So that a reply which quotes the card takes on its labels.
        tell(store, job, "card", f"Card {card.id} asks the owner: {question}")
        if in_digest:
            store.cards.keep_for_digest(card)
        else:
            store.outbox.add_card(card, where, heading(card), job.id)
    return card


def without_turn(
    store: Store, where: Conversation, agent: str, labels: Labels, parent: int | None = None
) -> int:
    """A job that is done from the start, for a card or a post to belong to."""
    message = Message(where, uuid.uuid4().hex, DAEMON, "", labels, time.time())
    store.conversations.add(message)
    job_id = store.jobs.add(message, agent, parent=parent)
    assert job_id
    store.jobs.finish(store.jobs.get(job_id), Outcome.SUCCEEDED)
    return job_id


def _laid_out(text: str, details: str) -> tuple[str, str]:
    """A card's text, and what has to come as a file."""
    text = written_out(text)
    if details and len(details) <= _INLINE_CHARACTERS and "```" not in details:
        return f"{text}\n```\n{details}\n```", ""
    return text + "\n\nThe whole content is attached." * bool(details), details


def withdraw(store: Store, card_id: int, why: str) -> None:
    """If it still waits."""
    if (card := store.cards.get(card_id)) and card.state is CardState.WAITING:
        store.cards.decide(card, CardState.REJECTED, DAEMON)
        store.outbox.rewrite_card(card, f"{heading(card)}\n↩️ {why}")
        for action in store.actions.of(card.job):
            store.actions.finish(action, action.receipt or Receipt(False, why))


def heading(card: Card) -> str:
    return f"🔐 Card {card.id}: {card.text}"


def decide(store: Store, card_id: int, choice: Choice, by: str) -> Card:
    """Record the owner's tap, which counts only once. The worker then runs what was approved."""
    with store.transaction():
        card = store.cards.get(card_id)
        if card is None:
            raise Fixable(f"There is no card {card_id}.")
        if card.state is not CardState.WAITING:
            verdict = "rejected" if card.state is CardState.REJECTED else "approved"
            raise Fixable(f"Card {card.id} was {verdict} already.")
        if choice not in card.choices:
            raise Fixable(f"Card {card.id} can only be approved or rejected.")
        waiting = [action for action in store.actions.of(card.job) if not action.receipt]
        store.cards.decide(card, CardState.REJECTED if choice is Choice.REJECT else CardState.APPROVED, by)
        store.outbox.rewrite_card(card, f"{heading(card)}\n{_VERDICTS[choice]}")
        for action in waiting:
            request = actions.stored(action.request)
            if choice is Choice.REJECT:
                store.actions.finish(action, Receipt(False, f"Did not {request.aim}: rejected by {by}."))
                continue
            store.actions.allow(action, card.id)
            if choice is Choice.MORE:
                store.cards.allow(card, request.action, request.repository)
        if choice is Choice.REJECT:
            words = (
                f"The owner rejected card {card.id}. None of it was done. Do not ask again unless told to."
            )
            tell_verdict(store, card, words)
    return card


def tell_verdict(store: Store, card: Card, words: str) -> None:
    """In the daemon's words alone, so that even a fresh, clean transcript is shown it."""
    tell(store, replace(store.jobs.get(card.job), labels=card.conversation.labels), "verdict", words)


def tell(store: Store, job: Job, about: str, text: str) -> Message:
    """Leave word for the next turn of the job's agent."""
    message = Message(
        job.conversation, f"{about}-{job.id}", DAEMON, text, job.labels, time.time(), job.agent, job.id
    )
    store.conversations.add(message)
    return message


def _particulars(fields: Mapping[str, Any]) -> str:
    lines = []
    for name, value in fields.items():
        text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        lines.append(f"{name}:" + ("\n" if "\n" in text else " ") + text)
    return written_out("\n".join(lines))
