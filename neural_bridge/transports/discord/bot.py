"""One bot's connection to Discord."""

import asyncio
import logging
from typing import Protocol

import aiohttp
import discord

from neural_bridge.errors import Fixable, Retryable
from neural_bridge.network import proxy_for
from neural_bridge.tokens import Token
from neural_bridge.transports import crew
from neural_bridge.transports.discord.logins import Logins

log = logging.getLogger(__name__)
# The team never joins a voice channel.
discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False


def _without_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info:
        record.msg, record.args, record.exc_info = f"{record.getMessage()} ({record.exc_info[1]!r})", (), None
    return True


# discord.py logs each reconnect as if it were a bug.
logging.getLogger("discord.client").addFilter(_without_traceback)

NAME = "discord"
# aiohttp raises RuntimeError when the client was closed under a request.
NETWORK_ERRORS = (aiohttp.ClientError, OSError, RuntimeError, discord.DiscordServerError)
FAILURES = (*NETWORK_ERRORS, discord.HTTPException)
_INTENTS = discord.Intents(
    guilds=True, guild_messages=True, dm_messages=True, typing=True, message_content=True
)
_RATIONED = (
    "Discord logins are being spaced out, or Discord would reset the tokens. The daemon keeps restarting or "
    "its connection keeps dropping: see logs/daemon.log in the home. What you send is read at the next login."
)


def proxy() -> str | None:
    return proxy_for(discord.http.Route.BASE)


class Listener(Protocol):
    def logged_in(self, bot: "Bot", user_id: int) -> None: ...

    async def heard(self, client: "Client", message: discord.Message) -> None: ...

    async def edited(self, client: "Client", message: discord.Message) -> None: ...

    async def interacted(self, client: "Client", interaction: discord.Interaction) -> None: ...

    def typing(self, client: "Client", event: discord.RawTypingEvent) -> None: ...

    async def arrived(self, client: "Client", guild: discord.Guild | None) -> None:
        """A session has reached a server or, with None, its direct messages."""


class Client(discord.Client):
    def __init__(self, bot: "Bot", listener: Listener) -> None:
        super().__init__(
            intents=_INTENTS,
            allowed_mentions=discord.AllowedMentions.none(),
            proxy=proxy(),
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

    @property
    def logins(self) -> Logins:
        assert self.user
        return Logins(self.bot.marks, self.user.id)

    async def before_identify_hook(self, shard_id: int | None, *, initial: bool = False) -> None:
        # discord.py begins new sessions by itself too. It would not let this hook wait for over a minute.
        if self.logins.wait():
            raise Retryable("No login is left for now.")
        self.logins.spend()
        await super().before_identify_hook(shard_id, initial=initial)

    async def on_connect(self) -> None:
        # A new session, unlike a resumed one, does not replay what happened before it.
        self.caught_up = set()
        self.bot.report("connected")
        await self._listener.arrived(self, None)

    async def on_resumed(self) -> None:
        self.bot.report("connected")

    async def on_disconnect(self) -> None:
        if not (self.is_closed() or self.bot.broken):
            self.bot.report("degraded", "It lost Discord, and keeps trying.")

    async def on_guild_available(self, guild: discord.Guild) -> None:
        await self._listener.arrived(self, guild)

    on_guild_join = on_guild_available

    async def on_guild_unavailable(self, guild: discord.Guild) -> None:
        self.caught_up = self.caught_up - {guild.id}

    async def on_message(self, message: discord.Message) -> None:
        await self._listener.heard(self, message)

    async def on_raw_message_edit(self, event: discord.RawMessageUpdateEvent) -> None:
        await self._listener.edited(self, event.message)

    async def on_raw_typing(self, event: discord.RawTypingEvent) -> None:
        self._listener.typing(self, event)

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        await self._listener.interacted(self, interaction)

    async def on_error(self, event: str, /, *_arguments: object, **_keywords: object) -> None:
        # A message may have gone uncommitted, so each channel is read again before its mark moves.
        self.caught_up = set()
        if not self.is_closed():
            log.exception("%s failed in %s", self.bot.agent, event)


async def send_once(token: Token, owner: int, text: str) -> None:
    try:
        async with discord.Client(
            intents=_INTENTS, allowed_mentions=discord.AllowedMentions.none(), proxy=proxy()
        ) as client:
            await client.login(token.value)
            await (await client.create_dm(discord.Object(owner))).send(text, suppress_embeds=True)
    except NETWORK_ERRORS as error:
        raise Retryable("Discord cannot be reached.") from error
    except discord.DiscordException as error:
        raise Fixable("Discord refused the message.") from error


class Bot(crew.Bot):
    platform = "Discord"
    longest_pause = 120

    def __init__(self, agent: str, token: Token, core: crew.Core, listener: Listener) -> None:
        super().__init__(agent, token, core.health)
        self.marks = core.store.marks
        self.client: Client | None = None
        self._listener = listener

    @property
    def logged_in(self) -> bool:
        return self.client is not None

    async def connect(self) -> None:
        # A client that has failed cannot be started again.
        async with Client(self, self._listener) as client:
            try:
                await client.login(self.token.value)
                assert client.user
                self._listener.logged_in(self, client.user.id)
                self.client = client
                self.tried.set()
                # It can post meanwhile, so cut turns are still answered.
                while wait := client.logins.wait():
                    self.report("degraded", _RATIONED)
                    self._health.alert(_RATIONED)
                    await asyncio.sleep(wait)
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
                self.client = None
