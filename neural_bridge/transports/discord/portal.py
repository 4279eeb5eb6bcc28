"""What a token alone can learn and change, for `setup` and `doctor`. It never uses up a gateway login."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import discord

from neural_bridge.errors import Fixable, Retryable
from neural_bridge.markdown import literal
from neural_bridge.network import untrusted
from neural_bridge.transports.discord.bot import NETWORK_ERRORS, proxy

_LOGIN_SECONDS = 20
NEEDED = discord.Permissions(
    view_channel=True,
    send_messages=True,
    send_messages_in_threads=True,
    create_public_threads=True,
    read_message_history=True,
    embed_links=True,
    attach_files=True,
    add_reactions=True,
)
# For the agents that have no bot of their own.
FOR_OTHERS = discord.Permissions(manage_webhooks=True, manage_roles=True)
# The library's names for these two are not the app's.
_LABELS = {"read_messages": "View Channels", "send_messages_in_threads": "Send Messages in Threads"}


def _lacking(wanted: discord.Permissions, held: discord.Permissions) -> tuple[str, ...]:
    missing = discord.Permissions(0 if held.administrator else wanted.value & ~held.value)
    return tuple(_LABELS.get(name, name.replace("_", " ").title()) for name, lacks in missing if lacks)


@dataclass(frozen=True, slots=True)
class Server:
    id: int
    name: str
    lacking: tuple[str, ...]
    lacking_for_others: tuple[str, ...]


class Portal:
    def __init__(self, client: discord.Client) -> None:
        assert client.application and client.user
        self._client, self._application, self._user = client, client.application, client.user
        self.id = self._application.id
        self.name = literal(client.user.name)
        # A team's application has a placeholder for an owner.
        team = self._application.team
        owner = (team and team.owner) or self._application.owner
        self.owner_id, self.owner_name = owner.id, literal(owner.name)
        flags = self._application.flags
        self.reads_messages = flags.gateway_message_content or flags.gateway_message_content_limited
        self.public = self._application.bot_public

    def obstacles(self) -> list[str]:
        """Settings that only the Developer Portal can change, each with its cure."""
        page, found = f"https://discord.com/developers/applications/{self.id}", []
        if self._application.bot_require_code_grant:
            found.append(f"No invite link works. Turn off Requires OAuth2 Code Grant at {page}/bot.")
        if self._application.interactions_endpoint_url:
            found.append(f"Taps and commands go elsewhere. Clear the Interactions Endpoint URL at {page}.")
        return found

    def invite(self, guild_id: int | None, *, for_others: bool = True) -> str:
        permissions = NEEDED | FOR_OTHERS if for_others else NEEDED
        guild = discord.Object(guild_id) if guild_id else discord.utils.MISSING
        return discord.utils.oauth_url(self.id, permissions=permissions, guild=guild)

    async def allow_reading(self) -> None:
        flags = self._application.flags
        flags.gateway_message_content_limited = True
        try:
            await self._application.edit(flags=flags)
        except discord.DiscordServerError:
            raise
        except discord.HTTPException as error:
            raise Fixable(
                "Discord would not turn on the Message Content Intent. Turn it on at "
                f"https://discord.com/developers/applications/{self.id}/bot."
            ) from error

    async def servers(self) -> list[Server]:
        servers = []
        # The library's own Guild drops the permissions that this route gives.
        for guild in await self._client.http.get_guilds(200, with_counts=False):
            held = discord.Permissions(int(guild.get("permissions", 0)))
            name = literal(guild["name"])
            servers.append(Server(int(guild["id"]), name, _lacking(NEEDED, held), _lacking(FOR_OTHERS, held)))
        return servers

    async def channels(self, server: Server) -> dict[str, tuple[str, ...]]:
        """The text channels that it can see, each with the permissions that it lacks there."""
        guild = await self._client.fetch_guild(server.id, with_counts=False)
        member, channels = await asyncio.gather(guild.fetch_member(self._user.id), guild.fetch_channels())
        return {
            literal(f"#{channel.name}"): _lacking(NEEDED, held)
            for channel in channels
            if isinstance(channel, discord.TextChannel)
            and (held := channel.permissions_for(member)).view_channel
        }


@asynccontextmanager
async def portal(token: str) -> AsyncIterator[Portal]:
    intents = discord.Intents(guilds=True)
    try:
        async with discord.Client(intents=intents, max_ratelimit_timeout=30, proxy=proxy()) as client:
            await asyncio.wait_for(client.login(token), _LOGIN_SECONDS)
            yield Portal(client)
    except discord.LoginFailure as error:
        raise Fixable(
            "Discord refused the token. On the application's Bot page in the Developer Portal, press "
            "Reset Token, and give the new one to `neural-bridge setup`."
        ) from error
    except (*NETWORK_ERRORS, discord.RateLimited) as error:
        cure = untrusted(error) or "Check the connection, and try again."
        raise Retryable(f"Discord cannot be reached ({type(error).__name__}). {cure}") from error
    except discord.HTTPException as error:
        raise Retryable(f"Discord answered {literal(str(error))}. Try again in a while.") from error
