"""The keyboard's side: hand in a message, then follow the outbox until its work has ended."""

import asyncio
import mimetypes
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from neural_bridge.core.parking import Parking
from neural_bridge.core.routing import Router
from neural_bridge.model import (
    Attachment,
    Card,
    CardState,
    Choice,
    Conversation,
    Form,
    Message,
    Outcome,
    Post,
)
from neural_bridge.store import Store
from neural_bridge.store.health import Kind
from neural_bridge.transports.terminal import CHAT, NAME

_POLL = 0.015


class Screen(Protocol):
    def print(self, post: Post) -> None:
        """A finished post."""

    def show_typed(self, line: str) -> None:
        """What the owner is typing meanwhile."""

    def preview(self, drafts: Sequence[Post], waiting: str) -> None:
        """What is still being written, and why nothing moves if the work is parked."""


class Desk:
    def __init__(self, conversation: Conversation, store: Store, router: Router, parking: Parking) -> None:
        self.conversation = conversation
        self._store = store
        self._router = router
        self._parking = parking
        self._printed: set[int] = set()
        self._cards: set[int] = set()

    def hand_in(self, text: str, agents: Sequence[str], files: Sequence[Path] = ()) -> list[int]:
        message = Message.owners(self.conversation, uuid.uuid4().hex, text, time.time())
        return self._router.receive(message, agents, [_attachment(path) for path in files])

    def unfinished(self) -> list[int]:
        """The open jobs of this conversation, such as those that a closed terminal left."""
        jobs = self._store.jobs.open_in(self.conversation)
        shown = {post.id for post in self._store.outbox.of_jobs(jobs)}
        self._printed |= shown - {post.id for post in self._store.outbox.unprinted(self.conversation)}
        return jobs

    def waiting_cards(self) -> list[Card]:
        return self._store.cards.having(CardState.WAITING)

    def take_cards(self) -> list[Card]:
        """The cards printed since the last call that still wait."""
        cards, self._cards = self._cards, set()
        return [card for card in self.waiting_cards() if card.id in cards]

    def decide(self, card_id: int, choice: Choice) -> Card:
        """After this, following the card's job shows what comes of it."""
        if card := self._store.cards.get(card_id):
            self._printed |= {
                post.id for post in self._store.outbox.of_jobs(self._store.jobs.chain([card.job]))
            }
        return self._router.decide(card_id, choice, by=NAME)

    async def follow(self, jobs: Sequence[int], screen: Screen) -> bool:
        """Show these jobs and all that follows from them, to the end. Returns whether all succeeded."""
        store = self._store
        while True:
            # In this order: what has ended has its jobs in the queue and its posts in the outbox.
            approved = store.cards.having(CardState.APPROVED)
            chain = store.jobs.chain(jobs)
            posts = [post for post in store.outbox.of_jobs(chain) if post.id not in self._printed]
            for post in posts:
                if post.final:
                    self._print(post, screen)
            unended = [job for job, outcome in chain.items() if outcome is None]
            if not any(card.job in chain for card in approved) and not any(map(self._is_here, unended)):
                return all(outcome in (None, Outcome.SUCCEEDED) for outcome in chain.values())
            parked = self._parking.remaining()
            screen.preview(
                [post for post in posts if not post.final], self._parking.notice() if parked else ""
            )
            await asyncio.sleep(0.25 if parked else _POLL)

    def _is_here(self, job_id: int) -> bool:
        """Turns in other conversations are the daemon's to run and to show."""
        return self._store.jobs.get(job_id).conversation.transport == NAME

    def unread(self) -> list[Post]:
        """Answers to commands, and what was posted while no terminal followed it."""
        # What waits for a bot that is only down for now stays for the phone.
        if self.conversation == CHAT and all(each.kind != Kind.BOT for each in self._store.conditions.all()):
            self._store.outbox.collect(CHAT)
        return [post for post in self._store.outbox.unprinted(self.conversation) if post.final]

    def print_unread(self, screen: Screen) -> None:
        for post in self.unread():
            self._print(post, screen)

    def stop(self, jobs: Sequence[int]) -> None:
        self._router.stop(jobs)

    def _print(self, post: Post, screen: Screen) -> None:
        if post.text:
            screen.print(post)
        if post.card:
            self._cards.add(post.card.id)
        self._printed.add(post.id)
        self._store.outbox.mark_printed(post)


def _attachment(path: Path) -> Attachment:
    audio = (mimetypes.guess_type(path.name)[0] or "").startswith("audio/")
    return Attachment(path.name, str(path.resolve()), path.stat().st_size, Form.AUDIO if audio else Form.FILE)
