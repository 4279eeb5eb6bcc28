"""Sending, editing and finding messages in one Discord channel."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from io import BytesIO
from typing import Any

import discord

from neural_bridge.errors import Fixable, Retryable
from neural_bridge.model import Card
from neural_bridge.store.outbox import Part
from neural_bridge.transports.discord import buttons
from neural_bridge.transports.discord.bot import NETWORK_ERRORS, Bot
from neural_bridge.transports.parts import Gone

_UNKNOWN_MESSAGE = 10008
_TOO_MANY_EDITS = 30046
_THREAD_ARCHIVED = 50083
_CLOCK_SKEW = 60


@contextmanager
def translated(bot: str, where: str) -> Iterator[None]:
    try:
        yield
    except NETWORK_ERRORS as error:
        raise Retryable(f"Discord cannot be reached ({error!r}).") from error
    except discord.HTTPException as error:
        if error.code == _UNKNOWN_MESSAGE:
            raise Gone from error
        # After a 401 the gateway closes too, and another bot takes over.
        if error.status in (401, 429) or error.code == _TOO_MANY_EDITS:
            raise Retryable(f"Discord refused for now ({error.status}).", after=5) from error
        cure = " Let it view that channel, read its history and send messages." if error.status == 403 else ""
        raise Fixable(f"The bot of {bot} cannot post in {where} ({error.text}).{cure}") from error


class Channel:
    def __init__(
        self, channel_id: int, bots: Mapping[str, Bot], card: Card | None = None, last: int = 0
    ) -> None:
        """A card's buttons and file go with the part at position `last`."""
        self._card = card
        self._last = last
        self._id = channel_id
        self._bots = bots

    @contextmanager
    def _as(self, sender: str) -> Iterator[tuple[discord.Client, discord.PartialMessageable]]:
        bot = self._bots.get(sender)
        if bot is None or bot.broken:
            raise Gone
        if bot.client is None:
            raise Retryable(f"The bot of {sender} is not logged in.")
        with translated(sender, f"<#{self._id}>"):
            yield bot.client, bot.client.get_partial_messageable(self._id)

    async def send(self, part: Part) -> str:
        with self._as(part.sender) as (_, channel):
            extras = self._buttons(part)
            if extras and self._card and self._card.details:
                extras["file"] = discord.File(
                    BytesIO(self._card.details.encode()), f"card-{self._card.id}.txt"
                )
            # A link preview would fetch a URL that a model wrote.
            return str((await channel.send(part.text, nonce=part.nonce, suppress_embeds=True, **extras)).id)

    def _buttons(self, part: Part) -> dict[str, Any]:
        return {"view": buttons.view(self._card)} if self._card and part.position == self._last else {}

    async def find(self, part: Part, taken: Callable[[str], bool]) -> str | None:
        # History does not carry nonces, and Discord honours one for only a few minutes.
        since = datetime.fromtimestamp(part.started_at - _CLOCK_SKEW, UTC)
        with suppress(Gone, Fixable), self._as(part.sender) as (client, channel):
            async for message in channel.history(limit=500, after=since):
                ours = message.author == client.user and message.content == part.text.strip()
                if ours and not taken(str(message.id)):
                    return str(message.id)
        return None

    async def edit(self, part: Part) -> None:
        with self._as(part.sender) as (client, channel):
            # A partial message's edit leaves previews suppressed. A whole one's turns them back on.
            message = channel.get_partial_message(int(part.message or 0))
            try:
                await message.edit(content=part.text, **self._buttons(part))
            except discord.HTTPException as error:
                if error.code != _THREAD_ARCHIVED:
                    raise
                await client.http.edit_channel(self._id, archived=False)
                await message.edit(content=part.text, **self._buttons(part))

    async def delete(self, part: Part) -> None:
        with suppress(Gone), self._as(part.sender) as (_, channel):
            await channel.get_partial_message(int(part.message or 0)).delete()

    async def typing(self, sender: str) -> None:
        with self._as(sender) as (_, channel):
            await channel.typing()
