"""One bot's connection, supervised alone: whatever happens to it, the others go on."""

import asyncio
import logging
import random
import time
from typing import Protocol

import aiohttp
import discord

from neural_bridge.errors import Fixable
from neural_bridge.tokens import Token

log = logging.getLogger(__name__)
# The team never joins a voice channel.
discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False


def _without_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info:
        record.msg, record.args, record.exc_info = f"{record.getMessage()} ({record.exc_info[1]!r})", (), None
    return True


# discord.py logs each reconnect as if it were a bug.
logging.getLogger("discord.client").addFilter(_without_traceback)

# aiohttp raises RuntimeError when the client was closed under a request.
NETWORK_ERRORS = (aiohttp.ClientError, OSError, RuntimeError, discord.DiscordServerError)
_LONGEST_PAUSE = 120
_INTENTS = discord.Intents(guilds=True, guild_messages=True, dm_messages=True, message_content=True)


class Listener(Protocol):
    def logged_in(self, bot: "Bot", user_id: int) -> None: ...

    async def heard(self, client: "Client", message: discord.Message) -> None: ...

    async def interacted(self, interaction: discord.Interaction) -> None: ...

    async def catch_up(self, client: "Client", guild: discord.Guild | None) -> None:
        """Read what was missed in a server, or with None in direct messages."""


class Client(discord.Client):
    def __init__(self, bot: "Bot", listener: Listener) -> None:
        super().__init__(
            intents=_INTENTS,
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
            member_cache_flags=discord.MemberCacheFlags.none(),
            chunk_guilds_at_startup=False,
            # A server that arrives later is announced by itself, so there is no need to wait for it.
            guild_ready_timeout=0.05,
        )
        self.bot = bot
        self.caught_up: set[int | None] = set()
        """The servers, and None for direct messages, in which this session has missed nothing."""
        self._listener = listener

    async def on_connect(self) -> None:
        # A new session, unlike a resumed one, does not replay what happened before it.
        self.caught_up = set()
        log.info("%s is connected to Discord", self.bot.agent)
        await self._listener.catch_up(self, None)

    async def on_guild_available(self, guild: discord.Guild) -> None:
        await self._listener.catch_up(self, guild)

    on_guild_join = on_guild_available

    async def on_guild_unavailable(self, guild: discord.Guild) -> None:
        self.caught_up = self.caught_up - {guild.id}

    async def on_message(self, message: discord.Message) -> None:
        await self._listener.heard(self, message)

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        await self._listener.interacted(interaction)

    async def on_error(self, event: str, /, *_arguments: object, **_keywords: object) -> None:
        # A message may have gone uncommitted, so each channel is read again before its mark moves.
        self.caught_up = set()
        if not self.is_closed():
            log.exception("%s failed in %s", self.bot.agent, event)


class Bot:
    def __init__(self, agent: str, token: Token, listener: Listener) -> None:
        self.agent = agent
        self.token = token
        self.client: Client | None = None
        """Set while it is logged in, and so can post."""
        self.down_since = time.monotonic()
        self.broken = False
        self.tried = asyncio.Event()
        """Set once its first login has ended, well or badly."""
        self._listener = listener

    async def run(self) -> None:
        """Stay connected. Raises Fixable when only the owner can mend it."""
        pause = 1.0
        while True:
            began = time.monotonic()
            try:
                await self._connect()
            except Fixable:
                self.broken = True
                raise
            except Exception as error:  # noqa: BLE001 (a failed first handshake raises even AttributeError)
                log.warning("%s lost Discord (%r) and will try again", self.agent, error)
            finally:
                self.tried.set()
            pause = 1 if time.monotonic() - began > _LONGEST_PAUSE else min(pause * 2, _LONGEST_PAUSE)
            await asyncio.sleep(pause * random.uniform(0.5, 1))

    async def _connect(self) -> None:
        # A client that has failed cannot be started again.
        async with Client(self, self._listener) as client:
            try:
                await client.login(self.token.value)
                assert client.user
                self._listener.logged_in(self, client.user.id)
                self.client = client
                self.tried.set()
                await client.connect()
            except discord.PrivilegedIntentsRequired as error:
                raise Fixable(
                    f"The Discord bot of {self.agent} may not read messages. In the Developer Portal, open "
                    "its Bot page, turn on Message Content Intent, and restart."
                ) from error
            except (discord.LoginFailure, discord.ConnectionClosed) as error:
                if isinstance(error, discord.ConnectionClosed) and error.code != 4004:
                    raise
                raise Fixable(
                    f"Discord refused the token of {self.agent}. In the Developer Portal, reset that bot's "
                    f"token, put the new one in `{self.token.source}`, and restart."
                ) from error
            finally:
                if self.client:
                    self.client, self.down_since = None, time.monotonic()
