"""The way in, for every transport: who is addressed, and committing the message as their jobs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from neural_bridge.agents import Roster
from neural_bridge.config import Settings
from neural_bridge.core import approvals
from neural_bridge.core.commands import Scene, command_in
from neural_bridge.markdown import mentions, printable
from neural_bridge.model import Card, Choice, Conversation, Message, PostKind
from neural_bridge.store import Store
from neural_bridge.web import urls_in

MAX_MESSAGE = 200_000
TOO_LONG = f"That is over {MAX_MESSAGE:,} characters. Send it in smaller pieces."


class Router:
    def __init__(self, store: Store, roster: Roster, settings: Settings, wake: Callable[[], None]) -> None:
        self._store = store
        self._roster = roster
        self._settings = settings
        self._wake = wake

    def addressees(self, text: str, implied: str | None, picked: Sequence[str] = ()) -> list[str]:
        """The agents picked from a platform's menu or named in the text, or else the one that is implied."""
        known = self._roster.ids() if "@" in text else []
        named = [name for name in dict.fromkeys([*picked, *mentions(text)]) if name in known]
        return named or ([implied] if implied else [])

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
                command.run(Scene(message.conversation, store, self._roster, self._settings))
            elif text:
                added = [job for agent in agents if (job := store.jobs.add(message, agent))]
            if new and not message.labels.outside:
                store.provenance.vouch(urls_in(text, bare=True))
            if added:
                store.conversations.reset_budget(message.conversation)
                # A follow-up may come before any answer does.
                store.conversations.set_last_agent(message.conversation, agents[0])
        if added or (new and not text):
            self._wake()
        return added

    def decide(self, card_id: int, choice: Choice, by: str) -> Card:
        """Commit the owner's tap on a card, or raise Fixable if it comes too late."""
        card = approvals.decide(self._store, card_id, choice, by)
        self._wake()
        return card

    def stop(self, job_ids: Sequence[int]) -> None:
        """End these jobs and the handoffs that followed from them."""
        with self._store.transaction():
            self._store.jobs.stop(self._store.jobs.chain(job_ids))
        self._wake()
