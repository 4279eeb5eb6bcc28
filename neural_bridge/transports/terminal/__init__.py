"""The terminal. The process that runs jobs and the one at the keyboard meet only in the store."""

import asyncio
from pathlib import Path

from neural_bridge.errors import Fixable
from neural_bridge.model import Conversation, Post
from neural_bridge.store import Store

NAME = "terminal"
CHAT = Conversation(NAME, "chat")
ASK = Conversation(NAME, "ask")
UPKEEP = Conversation(NAME, "upkeep")


class TerminalTransport:
    name = NAME
    to_owner = CHAT
    has_threads = False

    def __init__(self, store: Store) -> None:
        self._outbox = store.outbox

    def reaches_owner(self) -> bool:
        return False

    async def owner_chat(self, agent: str) -> Conversation | None:
        return CHAT

    async def thread(self, post: Post, title: str) -> Conversation:
        return post.conversation

    def pace(self, conversation: Conversation) -> float:
        return 0.05

    async def fetch(self, source: str) -> bytes:
        try:
            return await asyncio.to_thread(Path(source).read_bytes)
        except OSError as error:
            raise Fixable(f"{error.strerror}.") from error

    async def show(self, post: Post) -> None:
        self._outbox.revise(post)

    async def typing(self, post: Post) -> None:
        """The terminal draws its own spinner while any job is open."""
