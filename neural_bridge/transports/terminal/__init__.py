"""The terminal. The process that runs jobs and the one at the keyboard meet only in the store."""

from neural_bridge.model import Conversation, Post
from neural_bridge.store import Store

NAME = "terminal"
CHAT = Conversation(NAME, "chat")
ASK = Conversation(NAME, "ask")


class TerminalTransport:
    name = NAME
    pace = 0.05
    to_owner = CHAT

    def __init__(self, store: Store) -> None:
        self._outbox = store.outbox

    async def show(self, post: Post) -> None:
        self._outbox.revise(post)

    async def typing(self, post: Post) -> None:
        """The terminal draws its own spinner while any job is open."""
