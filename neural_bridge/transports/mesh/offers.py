"""Asks the owner about a capability that is new or has changed."""

from neural_bridge.actions.mesh import ApproveCapability
from neural_bridge.core import approvals
from neural_bridge.markdown import literal
from neural_bridge.mesh.registry import Listing
from neural_bridge.model import OUTSIDE, TO_OWNER, CardState
from neural_bridge.transports.mesh.line import Line

# So that joining a large mesh does not bury the phone. The rest ask when they are first used.
_MOST_CARDS = 5


def offer(line: Line, found: Listing) -> None:
    """Once for each content hash."""
    store, one = line.store, found.capability
    asked, card_mark = f"mesh.offered.{one.id}", f"mesh.card.{one.id}"
    if (
        found.standing not in ("new", "changed")
        or not one.kind
        or store.marks.get(asked, "") == one.content_hash
    ):
        return
    with store.transaction():
        approvals.withdraw(store, store.marks.get(card_mark, 0), "It has changed since.")
        if len(store.cards.having(CardState.WAITING)) < _MOST_CARDS:
            request = ApproveCapability(
                action="approve_capability",
                capability=one.id,
                content_hash=one.content_hash,
                in_full=found.in_full(),
            )
            question = f"May this hub run the {found.standing} capability {literal(one.id)}?"
            store.marks.set(card_mark, approvals.offer(store, TO_OWNER, question, [request], OUTSIDE).id)
            store.marks.set(asked, one.content_hash)
    line.wake()
