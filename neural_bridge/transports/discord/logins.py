"""Rations each bot's new sessions. Discord resets a token at 1,000 a day, which a crash loop would reach."""

import time

from neural_bridge.store.marks import Marks

# So a day sees at most 150 + 288, and restarts that are no loop never wait.
BURST = 150
SECONDS_EACH = 300


class Logins:
    """A token bucket in the store, as the time at which it will be full again."""

    def __init__(self, marks: Marks, user_id: int) -> None:
        self._marks = marks
        self._key = f"discord.logins.{user_id}"

    def wait(self) -> float:
        """Seconds until a session may begin."""
        return max(0, self._owed() - (BURST - 1) * SECONDS_EACH)

    def spend(self) -> None:
        self._marks.set(self._key, time.time() + self._owed() + SECONDS_EACH)

    def _owed(self) -> float:
        owed, most = self._marks.get(self._key, 0.0) - time.time(), BURST * SECONDS_EACH
        if owed > most:
            # The clock was set back, which must not keep the bot out for as long.
            self._marks.set(self._key, time.time() + most)
        return min(max(0, owed), most)
