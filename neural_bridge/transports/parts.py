"""Keeps a post's platform messages in step with its pages, and sends none of them twice."""

import hashlib
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from neural_bridge.errors import Fixable
from neural_bridge.model import Post
from neural_bridge.store.outbox import Part, Parts
from neural_bridge.transports.pages import Page

_FILE = "file"
_SILENT = "silent "


class Gone(Exception):
    """The message was deleted."""


class Speaker(Protocol):
    """One sender in one conversation. A message's id is unique across all platforms and chats."""

    name: str

    def render(self, markdown: str, progress: str) -> list[Page]: ...

    async def send(self, page: Page, nonce: str) -> str: ...

    async def find(self, part: Part, taken: Callable[[str], bool]) -> str | None:
        """The message that a send of this part made, among those whose ids are not `taken`."""

    async def edit(self, message: str, page: Page) -> None: ...

    async def delete(self, message: str) -> None: ...


async def show(post: Post, pages: Sequence[Page], speaker: Speaker, store: Parts) -> None:
    # What another sender began, this one cannot change.
    parts = {part.position: part for part in store.of(post) if part.sender == speaker.name}
    for part in parts.values():
        if part.message is None and (
            found := await speaker.find(part, lambda id: bool(store.post_shown_by(id)))
        ):
            parts[part.position] = replace(part, message=found)
            store.save(parts[part.position])
    for position, page in enumerate(pages):
        known = parts.pop(position, None)
        if known and not known.message:
            # Under the same nonce, in case the lost send has yet to land. It would then show its older text.
            look = known.look if known.look == _look(page) else ""
            with suppress(Gone):
                known = await _send(replace(known, text=page.text, look=look), page, speaker, store)
        if not (known and known.message and await _update(known, known.message, page, speaker, store)):
            nonce, look = secrets.token_hex(12), _look(page)
            await _send(
                Part(post.id, position, nonce, time.time(), page.text, look, speaker.name, None),
                page,
                speaker,
                store,
            )
    for spare in parts.values():
        if spare.message:
            await speaker.delete(spare.message)
        store.remove(spare)


def _look(page: Page) -> str:
    if page.file:
        return _FILE
    entities = [entity.to_dict() for entity in page.entities]
    return (
        _SILENT * page.silent
        + hashlib.sha256(repr((page.text, entities, list(page.buttons))).encode()).hexdigest()[:24]
    )


async def _update(part: Part, message: str, page: Page, speaker: Speaker, store: Parts) -> bool:
    """Whether the part's message now shows the page."""
    if part.look == _look(page):
        return True
    if page.file or part.look == _FILE or (part.look.startswith(_SILENT) and not page.silent):
        # No edit turns text into a file or back, or notifies anyone.
        await speaker.delete(message)
        return False
    try:
        # Blank while the edit is in doubt, so that after a crash it is made again.
        store.save(replace(part, look=_SILENT * part.look.startswith(_SILENT)))
        await speaker.edit(message, page)
    except Gone:
        return False
    store.save(replace(part, text=page.text, look=_look(page)))
    return True


async def _send(part: Part, page: Page, speaker: Speaker, store: Parts) -> Part:
    store.save(part)
    try:
        sent = replace(part, message=await speaker.send(page, part.nonce))
    except Fixable:
        store.remove(part)
        raise
    store.save(sent)
    return sent
