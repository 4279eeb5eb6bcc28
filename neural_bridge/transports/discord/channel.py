"""A bot's own messages in one Discord channel."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from io import BytesIO
from typing import Any

import discord

from neural_bridge.errors import Fixable, Retryable
from neural_bridge.store.outbox import Part
from neural_bridge.transports.discord.bot import NETWORK_ERRORS, Bot, Client
from neural_bridge.transports.discord.interactions import view
from neural_bridge.transports.pages import Page
from neural_bridge.transports.parts import Gone
from neural_bridge.transports.split import size, split

_LIMIT = 2000
_UNKNOWN_MESSAGE = 10008
_TOO_MANY_EDITS = 30046
_THREAD_ARCHIVED = 50083
_CLOCK_SKEW = 60


@contextmanager
def acting(bot: Bot, what: str) -> Iterator[Client]:
    """The bot's client, with Discord's errors translated. `what` follows "cannot"."""
    if bot.client is None:
        raise Retryable(f"The bot of {bot.agent} is not logged in.")
    try:
        yield bot.client
    except NETWORK_ERRORS as error:
        raise Retryable("Discord cannot be reached.") from error
    except discord.HTTPException as error:
        if error.code == _UNKNOWN_MESSAGE:
            raise Gone from error
        # After a 401 the gateway closes too, and another bot takes over.
        if error.status in (401, 429) or error.code == _TOO_MANY_EDITS:
            raise Retryable(f"Discord refused for now ({error.status}).", after=5) from error
        cure = " Let it view that channel, read its history, and send messages and files." * (
            error.status == 403
        )
        raise Fixable(f"The bot of {bot.agent} cannot {what} ({error.text}).{cure}") from error


class Channel:
    def __init__(self, channel_id: int, bot: Bot, first_line: str = "") -> None:
        self.name = bot.agent
        self._id = channel_id
        self._bot = bot
        self._first_line = first_line

    def render(self, markdown: str, progress: str) -> list[Page]:
        room = _LIMIT - size(self._first_line)
        texts = split(markdown, room)
        if progress:
            line = f"-# {progress}…"
            texts.append(f"{texts.pop()}\n{line}" if texts and size(texts[-1] + line) < room else line)
        return [Page(self._first_line + text) for text in texts]

    @contextmanager
    def _channel(self) -> Iterator[discord.PartialMessageable]:
        with acting(self._bot, f"post in <#{self._id}>") as client:
            yield client.get_partial_messageable(self._id)

    async def send(self, page: Page, nonce: str) -> str:
        extras: dict[str, Any] = {"view": view(page)} if page.buttons else {}
        if page.file:
            extras["file"] = discord.File(BytesIO(page.file.data), page.file.name)
        with self._channel() as channel:
            # A link preview would fetch a URL that a model wrote.
            return str(
                (
                    await channel.send(
                        page.text, nonce=nonce, suppress_embeds=True, silent=page.silent, **extras
                    )
                ).id
            )

    async def find(self, part: Part, taken: Callable[[str], bool]) -> str | None:
        # History does not carry nonces, and Discord honours one for only a few minutes.
        since = datetime.fromtimestamp(part.started_at - _CLOCK_SKEW, UTC)
        with suppress(Fixable), self._channel() as channel:
            async for message in channel.history(limit=500, after=since):
                if (
                    message.content == part.text.strip()
                    and self._is_ours(message)
                    and not taken(str(message.id))
                ):
                    return str(message.id)
        return None

    def _is_ours(self, message: discord.Message) -> bool:
        return self._bot.client is not None and message.author == self._bot.client.user

    async def edit(self, message: str, page: Page) -> None:
        with acting(self._bot, f"post in <#{self._id}>") as client:
            try:
                await self._edit(int(message), page)
            except discord.HTTPException as error:
                if error.code != _THREAD_ARCHIVED:
                    raise
                await client.http.edit_channel(self._id, archived=False)
                await self._edit(int(message), page)

    async def _edit(self, message_id: int, page: Page) -> None:
        assert self._bot.client
        # A partial message's edit leaves previews suppressed. A whole one's turns them back on.
        message = self._bot.client.get_partial_messageable(self._id).get_partial_message(message_id)
        await message.edit(content=page.text, view=view(page))

    async def delete(self, message: str) -> None:
        with suppress(Gone), self._channel() as channel:
            await channel.get_partial_message(int(message)).delete()

    async def typing(self) -> None:
        with self._channel() as channel:
            await channel.typing()
