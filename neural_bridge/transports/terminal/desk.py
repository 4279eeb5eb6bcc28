"""The keyboard's side: hand in a message, then follow the outbox until its work has ended."""

import asyncio
import time
import uuid
from collections.abc import Sequence
from typing import Protocol

from neural_bridge.core.parking import Parking
from neural_bridge.core.routing import Router
from neural_bridge.model import OWNER, Conversation, Message, Outcome, Post
from neural_bridge.store import Store

_POLL = 0.015


class Screen(Protocol):
    def print(self, post: Post) -> None:
        """A finished post."""

    def preview(self, drafts: Sequence[Post], waiting: str) -> None:
        """What is still being written, and why nothing moves if the work is parked."""


class Desk:
    def __init__(self, conversation: Conversation, store: Store, router: Router, parking: Parking) -> None:
        self.conversation = conversation
        self._store = store
        self._router = router
        self._parking = parking

    def hand_in(self, text: str, agents: Sequence[str]) -> list[int]:
        where = self.conversation
        return self._router.receive(
            Message(where, uuid.uuid4().hex, OWNER, text, where.labels, time.time()), agents
        )

    def unfinished(self) -> list[int]:
        """The open jobs of this conversation, such as those that a closed terminal left."""
        return self._store.jobs.open_in(self.conversation)

    async def follow(self, jobs: Sequence[int], screen: Screen) -> bool:
        """Show these jobs and their handoffs to the end. Returns whether all of them succeeded."""
        printed: set[int] = set()
        while True:
            # Outcomes are read first: a job that has ended has all its posts in the outbox.
            chain = self._store.jobs.chain(jobs)
            posts = [post for post in self._store.outbox.of_jobs(chain) if post.id not in printed]
            for post in posts:
                if post.final:
                    self._print(post, screen)
                    printed.add(post.id)
            if all(chain.values()):
                return all(outcome is Outcome.SUCCEEDED for outcome in chain.values())
            parked = self._parking.remaining()
            screen.preview(
                [post for post in posts if not post.final], self._parking.notice() if parked else ""
            )
            await asyncio.sleep(0.25 if parked else _POLL)

    def print_unread(self, screen: Screen) -> None:
        """Answers to commands, and replies that were finished while no terminal followed them."""
        for post in self._store.outbox.unprinted(self.conversation):
            if post.final:
                self._print(post, screen)

    def stop(self, jobs: Sequence[int]) -> None:
        self._router.stop(jobs)

    def _print(self, post: Post, screen: Screen) -> None:
        if post.text:
            screen.print(post)
        self._store.outbox.mark_printed(post)
