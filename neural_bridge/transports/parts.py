"""Keeps a post's platform messages in step with its text, and sends none of them twice."""

import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from neural_bridge.errors import Fixable
from neural_bridge.model import Post
from neural_bridge.store.outbox import Part, Parts


class Gone(Exception):
    """The message was deleted, or the bot that sent it is no more."""


class Channel(Protocol):
    """One conversation on a platform. Each call acts as the bot that `part.sender` names."""

    async def send(self, part: Part) -> str:
        """Returns the new message's id."""

    async def find(self, part: Part, taken: Callable[[str], bool]) -> str | None:
        """The message that a send of this part made, among those whose ids are not `taken`."""

    async def edit(self, part: Part) -> None: ...

    async def delete(self, part: Part) -> None: ...


async def show(post: Post, texts: Sequence[str], sender: str, channel: Channel, store: Parts) -> None:
    parts = store.of(post)
    for part in list(parts.values()):
        if part.message is None:
            parts[part.position] = await _resolve(post, part, channel, store)
    for position, text in enumerate(texts):
        known = parts.pop(position, None)
        if known and known.message:
            if known.text == text:
                continue
            try:
                # Blank while the edit is in doubt, so that after a crash it is made again.
                store.save(replace(known, text=""))
                await channel.edit(replace(known, text=text))
            except Gone:
                pass
            else:
                store.save(replace(known, text=text))
                continue
        await _send(
            Part(post.id, position, secrets.token_hex(12), time.time(), text, sender, None), channel, store
        )
    for spare in parts.values():
        if spare.message:
            await channel.delete(spare)
        store.remove(spare)


async def _send(part: Part, channel: Channel, store: Parts) -> Part:
    store.save(part)
    try:
        sent = replace(part, message=await channel.send(part))
    except Fixable:
        store.remove(part)
        raise
    store.save(sent)
    return sent


async def _resolve(post: Post, part: Part, channel: Channel, store: Parts) -> Part:
    """Settle a send whose answer was lost: look for it, or else repeat it under the same nonce."""
    found = await channel.find(part, lambda id: store.post_shown_by(post.conversation, id) is not None)
    if found:
        store.save(part := replace(part, message=found))
        return part
    try:
        return await _send(part, channel, store)
    except Gone:
        return part
