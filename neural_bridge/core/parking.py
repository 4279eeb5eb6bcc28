"""At a usage limit all work waits for the reset."""

import time

from neural_bridge.config import Owner
from neural_bridge.store import Store

_RESETS_AT = "usage-limit.resets-at"
_UNTIL = "usage-limit.parked-until"


class Parking:
    def __init__(self, store: Store, owner: Owner) -> None:
        self._marks = store.marks
        self._owner = owner

    def remaining(self) -> float:
        """Seconds until work resumes, or 0."""
        return max(0, self._marks.get(_UNTIL, 0.0) - time.time())

    def park(self, resets_at: float) -> bool:
        """Whether this limit is news to the owner."""
        # A reset time already past means that our clock and Claude's disagree.
        self._marks.set(_UNTIL, resets_at + 1 if resets_at > time.time() - 1 else time.time() + 60)
        return self._marks.set(_RESETS_AT, resets_at)

    def notice(self) -> str:
        until, now = self._owner.local(self._marks.get(_RESETS_AT, 0.0)), self._owner.local(time.time())
        day = "" if until.date() == now.date() else f" on {until:%a} {until.day} {until:%b}"
        return (
            f"⏳ Claude's usage limit is reached. All work is parked, and resumes by itself at "
            f"{until:%H:%M %Z}{day}."
        )
