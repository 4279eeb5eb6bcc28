"""The way in, for every transport: who is addressed, and committing the message as their jobs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from neural_bridge.agents import Roster
from neural_bridge.core.commands import command_in
from neural_bridge.markdown import mentions, printable
from neural_bridge.model import Conversation, Message, PostKind
from neural_bridge.store import Store

MAX_MESSAGE = 200_000
TOO_LONG = f"That is over {MAX_MESSAGE:,} characters. Send it in smaller pieces."


class Router:
    def __init__(self, store: Store, roster: Roster, wake: Callable[[], None]) -> None:
        self._store = store
        self._roster = roster
        self._wake = wake

    def addressees(self, text: str, implied: str | None) -> list[str]:
        """The agents that the text names. Only if it names none, the one that its setting implies."""
        known = self._roster.ids() if "@" in text else []
        return [name for name in mentions(text) if name in known] or ([implied] if implied else [])

    def last_to_answer(self, conversation: Conversation) -> str | None:
        return self._store.conversations.last_agent(conversation)

    def receive(self, message: Message, agents: Sequence[str]) -> list[int]:
        """Commit the owner's message, and return the ids of the jobs that this call added.

        A replay adds none. With no agents it is kept as background for later turns.
        """
        store, added = self._store, []
        refused = len(message.text) > MAX_MESSAGE
        command = None if refused else command_in(message.text)
        text = "" if refused or command else printable(message.text)
        with store.transaction():
            new = store.conversations.add(replace(message, text=text))
            if refused and new:
                store.outbox.announce(message.conversation, PostKind.NOTICE, f"⚠️ {TOO_LONG}")
            elif command and new:
                words = command.run(message.conversation, store, self._roster)
                store.outbox.announce(message.conversation, PostKind.REPLY, words)
            elif text:
                added = [job for agent in agents if (job := store.jobs.add(message, agent))]
            if added:
                store.conversations.reset_budget(message.conversation)
        if added or (new and not text):
            self._wake()
        return added

    def stop(self, job_ids: Sequence[int]) -> None:
        """End these jobs and the handoffs that followed from them."""
        with self._store.transaction():
            self._store.jobs.stop(self._store.jobs.chain(job_ids))
        self._wake()
