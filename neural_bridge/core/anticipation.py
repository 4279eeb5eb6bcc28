"""While the owner types, the process that their message will probably need is started."""

import time

from neural_bridge.model import Conversation
from neural_bridge.store import Store

_MARK = "typing"
# Discord repeats its notice every ten seconds, and thirteen bots hear each.
_SECONDS = 5


def note(store: Store, conversation: Conversation, agent: str) -> bool:
    """Returns whether that is news. It goes through the store, since another process may run the jobs."""
    return store.marks.set(_MARK, f"{time.time() // _SECONDS} {agent} {conversation.key}")


class Anticipation:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._taken = store.marks.get(_MARK, "")

    def take(self) -> tuple[Conversation, str] | None:
        """Where the owner has begun to type since the last call and for whom, unless work goes on there."""
        if (noted := self._store.marks.get(_MARK, "")) == self._taken:
            return None
        self._taken = noted
        _, agent, key = noted.split(" ", 2)
        return None if self._store.jobs.open_in(where := Conversation.from_key(key)) else (where, agent)
