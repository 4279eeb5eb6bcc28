"""At a usage limit all work waits for the reset."""

import time

from neural_bridge.config import Settings
from neural_bridge.store import Store

_RESETS_AT = "usage-limit.resets-at"
# The owner may buy more or change the account, which only a try can show. A refused try costs nothing.
_PROBE_SECONDS = 15 * 60


def pause_for(resets_at: float) -> float:
    wait = resets_at + 1 - time.time()
    # A reset time already past means that our clock and Claude's disagree.
    return min(wait, _PROBE_SECONDS) if wait > 0 else 60


class Parking:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._marks = store.marks
        self._owner = settings.owner
        self._until = f"usage-limit.parked-until.{settings.claude.auth}"

    def remaining(self) -> float:
        """Seconds until work is tried again, or 0."""
        return max(0, self._marks.get(self._until, 0.0) - time.time())

    def resets_at(self) -> float | None:
        """When the limit that holds now will end."""
        return self._marks.get(_RESETS_AT, 0.0) if self.remaining() else None

    def park(self, resets_at: float) -> bool:
        """Whether this limit is news to the owner."""
        self._marks.set(self._until, time.time() + pause_for(resets_at))
        return self._marks.set(_RESETS_AT, resets_at)

    def notice(self) -> str:
        until, now = self._owner.local(self._marks.get(_RESETS_AT, 0.0)), self._owner.local(time.time())
        day = "" if until.date() == now.date() else f" on {until:%a} {until.day} {until:%b}"
        return (
            f"⏳ Claude's usage limit is reached. All work is parked, and resumes by itself at "
            f"{until:%H:%M %Z}{day}."
        )
