"""At a usage limit all work waits for the reset."""

import time

from neural_bridge.config import Settings
from neural_bridge.store import Store

_RESETS_AT = "usage-limit.resets-at"
_TOLD = "usage-limit.told"
# The owner may buy more or change the account, which only a try can show. A refused try costs nothing.
_PROBE_SECONDS = 15 * 60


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

    def park(self, resets_at: float) -> None:
        wait = resets_at + 1 - time.time()
        # A reset time already past means that our clock and Claude's disagree.
        self._marks.set(self._until, time.time() + (min(wait, _PROBE_SECONDS) if wait > 0 else 60))
        self._marks.set(_RESETS_AT, resets_at)

    def is_untold(self) -> bool:
        """Whether a limit holds that would be news to the owner."""
        return (resets_at := self.resets_at()) is not None and resets_at != self._marks.get(_TOLD, 0.0)

    def told(self) -> None:
        self._marks.set(_TOLD, self._marks.get(_RESETS_AT, 0.0))

    def notice(self) -> str:
        until, now = self._owner.local(self._marks.get(_RESETS_AT, 0.0)), self._owner.local(time.time())
        day = "" if until.date() == now.date() else f" on {until:%a} {until.day} {until:%b}"
        return (
            f"⏳ Claude's usage limit is reached. All work is parked, and resumes by itself at "
            f"{until:%H:%M %Z}{day}."
        )
