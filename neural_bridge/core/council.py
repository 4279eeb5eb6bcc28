"""The Council: advisors answer one after another, so that each hears those before, and the round ends."""

import re
from collections.abc import Sequence

from neural_bridge.agents import Roster
from neural_bridge.markdown import mentions
from neural_bridge.model import Message, Seat
from neural_bridge.store import Store

PASS = "PASS"
_AROUND_PASS = " \n.[]*`"


def advisors(configured: Sequence[str], roster: Roster) -> list[str]:
    known = roster.ids()
    return [advisor for advisor in dict.fromkeys(configured) if advisor in known]


def convene(
    message: Message, seated: Sequence[str], addressed: Sequence[str], roster: Roster, store: Store
) -> list[int]:
    """Queue a round. Advisors who are addressed or named go first and must speak; the rest may pass."""
    spoken = {
        found.start(): advisor
        for advisor in seated
        if (found := re.search(rf"\b{re.escape(roster.name(advisor))}\b", message.text, re.IGNORECASE))
    }
    named = [*mentions(message.text), *(spoken[at] for at in sorted(spoken)), *addressed]
    first = [advisor for advisor in dict.fromkeys(named) if advisor in seated] or seated[:1]
    jobs: list[int] = []
    for advisor in dict.fromkeys([*first, *seated]):
        seat = Seat.SPEAKS if advisor in first else Seat.MAY_PASS
        if job := store.jobs.add(message, advisor, parent=jobs[-1] if jobs else None, seat=seat):
            jobs.append(job)
    return jobs


def note(seat: Seat, seated: Sequence[str]) -> str:
    """What an advisor is told of the round."""
    words = f"This is a Council of {', '.join(seated)}, who speak once each. Give your own view, briefly."
    if seat is Seat.MAY_PASS:
        words += f" Repeat nothing that was said. If you have nothing to add, answer with only {PASS}."
    return words


def passes(text: str) -> bool:
    return text.strip(_AROUND_PASS).upper() == PASS


def may_yet_pass(unfinished: str) -> bool:
    return PASS.startswith(unfinished.strip(_AROUND_PASS).upper())
