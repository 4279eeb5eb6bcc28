"""Carries posts to their transports: drafts as they grow, and the outbox until it is empty."""

import asyncio
import logging
import random
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from neural_bridge.core.reply import visible
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.markdown import printable
from neural_bridge.model import Post, PostKind, Transport
from neural_bridge.redaction import before_a_secret
from neural_bridge.store import Store

log = logging.getLogger(__name__)

_TYPING_AFTER = 0.3
_TYPING_EVERY = 8
_LONGEST_PAUSE = 30


class Draft:
    """The latest state of a post. Writing to it is cheap; only what gets shown is ever parsed."""

    def __init__(self, post: Post) -> None:
        self.post = post
        self.shown: Post | None = None
        self.changed = asyncio.Event()
        self.urgent = asyncio.Event()
        """Set by a change that should not wait for the transport's pace."""
        self.typing: asyncio.Task[None] | None = None
        self._answer = ""

    @property
    def text(self) -> str:
        return self.post.text if self.post.final else visible(before_a_secret(printable(self._answer)))

    def write(self, answer: str) -> None:
        self._answer = answer
        self.report("")
        if not (self.shown and self.shown.text):
            self.urgent.set()

    def report(self, progress: str) -> None:
        if progress != self.post.progress:
            self.post = replace(self.post, progress=progress)
        self.changed.set()

    def pause(self, progress: str) -> None:
        """The job waits for another try."""
        self.stop_typing()
        self.report(progress)

    def finish(self, post: Post) -> None:
        self.post = post
        self.stop_typing()
        self.changed.set()
        self.urgent.set()

    def stop_typing(self) -> None:
        if self.typing:
            self.typing.cancel()


class Delivery:
    def __init__(self, store: Store, transports: Iterable[Transport]) -> None:
        self.transports = {transport.name: transport for transport in transports}
        self._store = store
        self._carrying: dict[int, tuple[Draft, asyncio.Task[None]]] = {}
        self._stranded: set[int] = set()

    def open(self, post: Post) -> Draft:
        """The draft of an unfinished post, which is shown as it is written to."""
        draft = self._draft(post)
        draft.write("")
        draft.typing = asyncio.create_task(self._keep_typing(post))
        return draft

    def wake(self) -> None:
        """Take up the finished posts in the outbox."""
        for post in self._store.outbox.waiting():
            if post.conversation.transport in self.transports and post.id not in self._stranded:
                self._draft(post).finish(post)

    async def close(self, patience: float) -> None:
        """What cannot be delivered in that time stays in the outbox."""
        if finished := [task for draft, task in self._carrying.values() if draft.post.final]:
            await asyncio.wait(finished, timeout=patience)
        for draft, task in self._carrying.values():
            draft.stop_typing()
            task.cancel()

    def _draft(self, post: Post) -> Draft:
        if post.id not in self._carrying:
            # A receipt follows its reply and an answer follows its handoff. Drafts wait for no other draft.
            before = {
                task: other.post.agent
                for other, task in self._carrying.values()
                if other.post.final and other.post.conversation == post.conversation
            }
            draft = Draft(post)
            self._carrying[post.id] = (draft, asyncio.create_task(self._see_through(draft, before)))
        return self._carrying[post.id][0]

    async def _see_through(self, draft: Draft, before: dict[asyncio.Task[None], str | None]) -> None:
        if before:
            # One bot that is down must not silence the others.
            await asyncio.wait(before, timeout=_LONGEST_PAUSE)
        if own := [task for task, agent in before.items() if agent == draft.post.agent]:
            await asyncio.wait(own)
        while True:
            try:
                await self._carry(draft)
                break
            except Exception:
                log.exception("Post %s could not be recorded as delivered", draft.post.id)
                await asyncio.sleep(_LONGEST_PAUSE)
                draft.changed.set()
        del self._carrying[draft.post.id]
        # For a post that was sent elsewhere instead, or rewritten meanwhile.
        self.wake()

    async def _keep_typing(self, post: Post) -> None:
        await asyncio.sleep(_TYPING_AFTER)
        while True:
            await self.transports[post.conversation.transport].typing(post)
            await asyncio.sleep(_TYPING_EVERY)

    async def _carry(self, draft: Draft) -> None:
        transport, problem = self.transports[draft.post.conversation.transport], None
        while True:
            await draft.changed.wait()
            draft.changed.clear()
            post = replace(draft.post, text=draft.text)
            # After a refusal only the finished post is tried: Discord bans an address that earns many.
            if not post.final and (problem or post == draft.shown or not (post.text or post.progress)):
                continue
            problem = await self._show(transport, draft, post)
            if post.final:
                return self._settle(transport, post, problem)
            if post.text:
                draft.urgent.clear()
            if not draft.post.final:
                with suppress(TimeoutError):
                    async with asyncio.timeout(transport.pace):
                        await draft.urgent.wait()

    async def _show(self, transport: Transport, draft: Draft, post: Post) -> str | None:
        """Try for as long as an outage lasts. Returns the reason if the post can never be shown there."""
        draft.urgent.clear()
        pause = 1.0
        while True:
            try:
                await transport.show(post)
            except Retryable as error:
                log.warning("Post %s waits: %s", post.id, error)
                await asyncio.sleep(max(error.after, pause * random.uniform(0.5, 1)))
                pause = min(pause * 2, _LONGEST_PAUSE)
            except Fixable as error:
                draft.shown = post
                return str(error)
            except Exception:
                log.exception("Post %s could not be shown", post.id)
                draft.shown = post
                return "Neural Bridge hit a bug while posting. The details are in the home's logs/ folder."
            else:
                draft.shown = post
                draft.stop_typing()
                return None

    def _settle(self, transport: Transport, post: Post, problem: str | None) -> None:
        if problem and post.conversation == transport.to_owner:
            log.error("Post %s stays in the outbox until the next start: %s", post.id, problem)
            self._stranded.add(post.id)
            return
        with self._store.transaction():
            if not (self._store.outbox.mark_delivered(post) and problem and post.text):
                return
            text = f"⚠️ {problem} This is what {post.agent or 'the team'} had to say there:\n\n{post.text}"
            if post.card:
                self._store.outbox.add_card(post.card, transport.to_owner, text)
            else:
                self._store.outbox.announce(transport.to_owner, PostKind.NOTICE, text)
