"""Honcho is sent the exchanges, and its peer card is read. No turn waits for either."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import groupby
from typing import TYPE_CHECKING

from neural_bridge import config
from neural_bridge.errors import Fixable
from neural_bridge.loading import load
from neural_bridge.markdown import literal, printable
from neural_bridge.memory.capture import Capture
from neural_bridge.model import OWNER
from neural_bridge.store import Store

if TYPE_CHECKING:
    from honcho import Honcho

TIMEOUT = 15
_SENT = "honcho.sent"
# The server's limits.
_BATCH = 100
_LONGEST = 25_000


def is_behind(settings: config.Honcho, store: Store) -> bool:
    return bool(settings.url and store.entries.after(store.marks.get(_SENT, 0), 1))


def start(settings: config.Honcho, store: Store) -> None:
    """What was said while it was off is never sent."""
    if not settings.url:
        store.marks.forget(_SENT)
    elif store.marks.get(_SENT, -1) < 0:
        store.marks.set(_SENT, max((entry.seq for entry in store.entries.newest(1)), default=0))


async def send(settings: config.Honcho, store: Store, capture: Capture) -> None:
    async with _connected(settings) as client:
        while entries := store.entries.after(store.marks.get(_SENT, 0), _BATCH):
            for conversation, group in groupby(entries, lambda entry: entry.conversation):
                run = list(group)
                said = [
                    entry
                    for entry in await capture.read_back(run)
                    if (
                        entry.speaker == entry.agent
                        or (entry.speaker == OWNER and store.entries.is_first(entry))
                    )
                    and (settings.private or not entry.labels.private)
                ]
                if said:
                    names = {
                        entry.speaker: settings.peer if entry.speaker == OWNER else entry.speaker
                        for entry in said
                    }
                    peers = {speaker: await client.aio.peer(name) for speaker, name in names.items()}
                    session = await client.aio.session(re.sub(r"[^A-Za-z0-9_-]", "_", conversation.key))
                    await session.aio.add_messages(
                        [peers[each.speaker].message(each.text[:_LONGEST]) for each in said]
                    )
                store.marks.set(_SENT, run[-1].seq)


async def card(settings: config.Honcho) -> list[str]:
    async with _connected(settings) as client:
        facts = await (await client.aio.peer(settings.peer)).aio.get_card()
    return [" ".join(printable(fact).split()) for fact in facts or () if fact.strip()]


@asynccontextmanager
async def _connected(settings: config.Honcho) -> AsyncIterator["Honcho"]:
    try:
        honcho = await load("honcho")
    except ImportError as error:
        raise Fixable("`honcho.url` is set, but the `honcho` extra is not installed. Install it.") from error
    client = await asyncio.to_thread(
        honcho.Honcho,
        base_url=settings.url,
        api_key=os.environ.get("HONCHO_API_KEY"),
        workspace_id=settings.workspace,
        timeout=TIMEOUT,
        # A send has no key, so a retry could store it twice. The next run goes on from where this stopped.
        max_retries=0,
    )
    try:
        yield client
    except (honcho.HonchoError, ValueError) as error:
        raise Fixable(f"Honcho failed: {literal(str(error), 150)}") from error
