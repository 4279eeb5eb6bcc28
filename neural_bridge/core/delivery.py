"""Carries posts to their transports: drafts as they grow, and the outbox until it is empty."""

import asyncio
import logging
import random
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from neural_bridge.core.draft import Draft, unstored
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.model import TO_OWNER, Job, Post, Transport
from neural_bridge.store import Store

log = logging.getLogger(__name__)

_TYPING_AFTER = 0.3
_TYPING_EVERY = 4.5
_LONGEST_PAUSE = 30
# Reached at the third failure in a row.
_PAUSE_TO_MOVE_AT = 4


class Delivery:
    def __init__(self, store: Store, transports: Iterable[Transport]) -> None:
        self.transports = {transport.name: transport for transport in transports}
        self._store = store
        self._carrying: dict[int, tuple[Draft, asyncio.Task[None]]] = {}
        self._stranded: set[int] = set()
        self._refusers: dict[int, set[str]] = {}

    def open(self, post: Post) -> Draft:
        """The draft of an unfinished post, which is shown as it is written to."""
        draft = self._draft(post)
        draft.begin(asyncio.create_task(self._keep_typing(post)))
        return draft

    @contextmanager
    def working(self, job: Job) -> Iterator[None]:
        """Show typing, should work that has no draft take long."""
        typing = asyncio.create_task(self._keep_typing(unstored(job)))
        if job.conversation.transport not in self.transports:
            typing.cancel()
        try:
            yield
        finally:
            typing.cancel()

    def show_follow_ups(self, job_ids: Collection[int]) -> None:
        for draft, _ in self._carrying.values():
            if draft.followed_up != (draft.post.job in job_ids):
                draft.followed_up = not draft.followed_up
                draft.changed.set()

    def wake(self) -> None:
        """Take up the finished posts in the outbox."""
        for post in self._store.outbox.waiting():
            if post.conversation == TO_OWNER:
                for transport in self.transports.values():
                    if transport.reaches_owner():
                        self._store.outbox.readdress(post, transport.to_owner, post.text)
                        self._draft(post := replace(post, conversation=transport.to_owner)).finish(post)
                        break
            elif post.conversation.transport in self.transports and post.id not in self._stranded:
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
                task: other.post
                for other, task in self._carrying.values()
                if other.post.final and other.post.conversation == post.conversation
            }
            draft = Draft(post)
            self._carrying[post.id] = (draft, asyncio.create_task(self._see_through(draft, before)))
        return self._carrying[post.id][0]

    async def _see_through(self, draft: Draft, before: dict[asyncio.Task[None], Post]) -> None:
        if before:
            # Neither a bot that is down nor a slow upload may silence the conversation.
            await asyncio.wait(before, timeout=_LONGEST_PAUSE)
        if own := [
            task for task, post in before.items() if post.agent == draft.post.agent and not post.has_file
        ]:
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
        """For as long as an outage lasts, until the finished post is shown or refused."""
        transport, refusal, pause = self.transports[draft.post.conversation.transport], None, 1.0
        while True:
            await draft.changed.wait()
            draft.changed.clear()
            post = draft.now()
            # After a refusal only the finished post is tried: Discord bans an address that earns many.
            if not post.final and (refusal or post == draft.shown or not (post.text or post.progress)):
                continue
            draft.urgent.clear()
            try:
                refusal = await _show(transport, post)
            except Retryable as error:
                log.warning("Post %s waits: %s", post.id, error)
                if pause >= _PAUSE_TO_MOVE_AT and self._moved(transport, post):
                    return None
                await asyncio.sleep(error.after or pause * random.uniform(0.5, 1))
                pause = min(pause * 2, _LONGEST_PAUSE)
                draft.changed.set()
                continue
            draft.shown, pause = post, 1.0
            draft.stop_typing()
            if post.final:
                return self._settle(transport, post, refusal)
            if post.text:
                draft.urgent.clear()
            if not draft.post.final:
                with suppress(TimeoutError):
                    async with asyncio.timeout(transport.pace(post.conversation)):
                        await draft.urgent.wait()

    def _moved(self, transport: Transport, post: Post) -> bool:
        """Give what is for the owner to another transport, if one may do better."""
        passed = {transport.name, *self._refusers.get(post.id, ())}
        for other in self.transports.values() if post.conversation == transport.to_owner else ():
            if other.name not in passed and other.reaches_owner():
                self._store.outbox.readdress(post, other.to_owner, post.text)
                return True
        return False

    def _settle(self, transport: Transport, post: Post, refusal: str | None) -> None:
        if refusal and post.conversation == transport.to_owner:
            self._refusers.setdefault(post.id, set()).add(transport.name)
            if self._moved(transport, post):
                return
            log.error("Post %s stays in the outbox until the next start: %s", post.id, refusal)
            self._stranded.add(post.id)
            return
        with self._store.transaction():
            if refusal and post.text:
                text = f"⚠️ {refusal} This is what {post.agent or 'the team'} had to say there:\n\n{post.text}"
                self._store.outbox.readdress(post, TO_OWNER, text)
            else:
                self._store.outbox.mark_delivered(post)


async def _show(transport: Transport, post: Post) -> str | None:
    """Returns the reason if the post can never be shown there."""
    try:
        await transport.show(post)
    except Retryable:
        raise
    except Fixable as error:
        return str(error)
    except Exception:
        log.exception("Post %s could not be shown", post.id)
        return "Neural Bridge hit a bug while posting. The details are in the home's logs/ folder."
    return None
