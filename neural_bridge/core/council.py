"""The Council: advisors answer one after another, so that each hears those before, and the round ends."""

import re
from collections.abc import Sequence

from neural_bridge.agents import Roster
from neural_bridge.markdown import mentions
from neural_bridge.model import Job, Message, Seat
from neural_bridge.store import Store

PASS = "PASS"
NAME = "council"
_AROUND_PASS = " \n.[]*`"


def advisors(configured: Sequence[str], roster: Roster) -> list[str]:
    known = roster.ids()
    return [advisor for advisor in dict.fromkeys(configured) if advisor in known]


def _seats(
    text: str, seated: Sequence[str], addressed: Sequence[str], roster: Roster
) -> list[tuple[str, Seat]]:
    """Advisors who are named or addressed go first and must speak; the rest may pass."""
    spoken = {
        found.start(): advisor
        for advisor in seated
        if (found := re.search(rf"\b{re.escape(roster.name(advisor))}\b", text, re.IGNORECASE))
    }
    named = [*mentions(text), *(spoken[at] for at in sorted(spoken)), *addressed]
    first = [advisor for advisor in dict.fromkeys(named) if advisor in seated] or seated[:1]
    return [
        (each, Seat.SPEAKS if each in first else Seat.MAY_PASS) for each in dict.fromkeys([*first, *seated])
    ]


def convene(
    message: Message, seated: Sequence[str], addressed: Sequence[str], roster: Roster, store: Store
) -> list[int]:
    """Queue a round."""
    jobs: list[int] = []
    for advisor, seat in _seats(message.text, seated, addressed, roster):
        if job := store.jobs.add(message, advisor, parent=jobs[-1] if jobs else None, seat=seat):
            jobs.append(job)
    return jobs


def reseat(job: Job, roster: Roster, store: Store) -> bool:
    """A voice note's words are known only once its round has begun. Returns whether they change who opens."""
    places, text = store.gathering.round_of(job.id), store.conversations.requests(job)[0].text
    seats = _seats(text, list(places.values()), (), roster)
    if seats[0][0] == job.agent:
        return False
    with store.transaction():
        store.gathering.reseat(list(places), seats)
    return True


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
