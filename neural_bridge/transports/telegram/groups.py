"""A group that becomes a supergroup gets a new id. Its conversation keeps the old one, and so all it has."""

import json

from neural_bridge.model import Conversation
from neural_bridge.store import Store
from neural_bridge.transports.telegram.bot import NAME

_MARK = "telegram.groups"


class Groups:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._now: dict[str, int]
        self._was: dict[str, int]
        self._now, self._was = json.loads(store.marks.get(_MARK, "[{}, {}]"))

    def moved(self, old: int, new: int) -> None:
        self._now[str(old)] = new
        # If we learn of it late, a conversation that has begun under the new id goes on.
        if not self._store.conversations.latest(Conversation(NAME, str(new))):
            self._was[str(new)] = old
        self._store.marks.set(_MARK, json.dumps([self._now, self._was]))

    def now(self, chat_id: int) -> int:
        """The id that Telegram knows it by."""
        return self._now.get(str(chat_id), chat_id)

    def was(self, chat_id: int) -> int:
        """The id that its conversation has."""
        return self._was.get(str(chat_id), chat_id)
