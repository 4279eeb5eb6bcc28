"""Asks the owner about a capability that is new or has changed."""

from neural_bridge.actions.mesh import ApproveCapability
from neural_bridge.core import approvals
from neural_bridge.markdown import literal
from neural_bridge.mesh.registry import Listing
from neural_bridge.model import OUTSIDE, TO_OWNER, CardState
from neural_bridge.transports.mesh.line import Line

# So that joining a large mesh does not bury the phone. The rest ask when they are first used.
_MOST_CARDS = 5
_ASKED, _CARD = "mesh.offered.", "mesh.card."


def offer(line: Line, found: Listing) -> None:
    """Once for each content hash."""
    store, one = line.store, found.capability
    if store.marks.get(_ASKED + one.id, "") == one.content_hash:
        return
    with store.transaction():
        retract(line, one.id, "It has changed since.")
        wanted = found.standing in ("new", "changed") and one.kind and found.fits_a_card
        if wanted and len(store.cards.having(CardState.WAITING)) < _MOST_CARDS:
            request = ApproveCapability(
                action="approve_capability",
                capability=one.id,
                content_hash=one.content_hash,
                in_full=found.in_full(),
            )
            question = f"May this hub run the {found.standing} capability {literal(one.id)}?"
            store.marks.set(_CARD + one.id, approvals.offer(store, TO_OWNER, question, [request], OUTSIDE).id)
            store.marks.set(_ASKED + one.id, one.content_hash)
            line.wake()


def retract(line: Line, id: str, why: str) -> None:
    """Its card, if that still waits."""
    store = line.store
    if (card := store.cards.get(store.marks.get(_CARD + id, 0))) and card.state is CardState.WAITING:
        with store.transaction():
            approvals.withdraw(store, card.id, why)
            store.marks.set(_ASKED + id, "")
        line.wake()
