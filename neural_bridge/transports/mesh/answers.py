"""What a visit's conversation comes to: one answer, which leaves only by a tap if any of it is private."""

import re

from neural_bridge.actions.mesh import SendAnswer
from neural_bridge.core import approvals
from neural_bridge.mesh.models import AgentHandoff
from neural_bridge.model import OUTSIDE, PRIVATE, TO_OWNER, CardState, Conversation, Outcome
from neural_bridge.store.mesh_work import Visit
from neural_bridge.transports.mesh import NAME
from neural_bridge.transports.mesh.line import Line

# Of any characters, this many fit in a message.
LONGEST_ANSWER = 120_000


def caller(handoff: AgentHandoff) -> str:
    """An author that no other hub can make look like the owner, the daemon or a colleague."""
    names = (handoff.source_agent or "script", handoff.source_instance or "mesh")
    return "@".join(re.sub(r"[^a-z0-9-]", "-", name.lower())[:63] for name in names)


def answered(line: Line, key: str) -> Visit:
    """The visit, with its answer if all that followed from it has ended."""
    store, visit = line.store, line.store.visits.get(key)
    if visit.card and (card := store.cards.get(visit.card)) and card.state is CardState.REJECTED:
        store.visits.answer(key, "rejected", "Its owner withheld the answer.")
    elif not (visit.status or visit.card):
        _conclude(line, visit)
    return store.visits.get(key)


def _conclude(line: Line, visit: Visit) -> None:
    store, where = line.store, Conversation(NAME, visit.key)
    chain = store.jobs.chain(jobs := store.visits.jobs(where))
    if not (jobs and all(chain.values())):
        return
    cards = (*store.cards.having(CardState.WAITING), *store.cards.having(CardState.APPROVED))
    posts = [post for post in store.outbox.of_jobs(jobs) if post.conversation == where]
    if any(card.job in jobs for card in cards) or not all(
        store.outbox.is_delivered(post.id) for post in posts
    ):
        return
    first = store.jobs.get(jobs[0])
    text = "\n\n".join(
        f"**{post.agent}**\n" * (post.agent not in (None, first.agent)) + post.text
        for post in posts
        if post.text
    )
    text = text[:LONGEST_ANSWER] + "\n\n[Cut for length.]" * (len(text) > LONGEST_ANSWER)
    # An action that failed is in the receipts, and does not undo the reply.
    replied = store.conversations.has(where, f"reply-{first.id}") and chain[first.id] is not Outcome.STOPPED
    status = "completed" if replied else "rejected"
    if not any(store.jobs.get(job).labels.private for job in jobs):
        store.visits.answer(visit.key, status, text)
        return
    asker = caller(AgentHandoff.model_validate_json(visit.handoff))
    question = f"{first.agent} saw private material. May its answer go to `{asker}`?"
    request = SendAnswer(action="send_answer", visit=visit.key, status=status, answer=text)
    with store.transaction():
        store.visits.ask(
            visit.key, approvals.offer(store, TO_OWNER, question, [request], OUTSIDE | PRIVATE).id
        )
    line.wake()
