"""A role for each agent that has no bot, so that Discord's autocomplete offers it."""

import asyncio
from collections.abc import Mapping, Sequence

import discord

from neural_bridge.model import Agent
from neural_bridge.transports.crew import Background, Core
from neural_bridge.transports.discord.bot import FAILURES, Bot

_TASK = "Making Discord roles"


def key(role_id: int) -> str:
    return f"discord.role.{role_id}"


class Roles:
    """Keeps the roles in step with the roster, so that a recruit can be picked from the menu at once."""

    def __init__(self, core: Core, bots: Mapping[str, Bot]) -> None:
        self._core = core
        self._bots = bots
        self._guilds: dict[int, discord.Guild] = {}
        self._one_at_a_time = asyncio.Lock()
        self._background = Background()
        loop = asyncio.get_running_loop()
        core.roster.watch(lambda: loop.call_soon_threadsafe(self._team_changed))

    async def provide(self, guild: discord.Guild) -> None:
        self._guilds[guild.id] = guild
        async with self._one_at_a_time:
            botless = [each for each in self._core.roster.agents() if each.id not in self._bots]
            await _provide(guild, botless, self._core)

    def _team_changed(self) -> None:
        for guild in self._guilds.values():
            self._background.start(self.provide(guild))


async def _provide(guild: discord.Guild, botless: Sequence[Agent], core: Core) -> None:
    """Also says in `/status` which permissions would make those agents easier to see and to address."""
    marks, may, bot = core.store.marks, guild.me.guild_permissions, guild.me.display_name
    known = {marks.get(key(role.id), "") for role in guild.roles}
    missing = [agent for agent in botless if agent.id not in known]
    for name, lacking, gain in (
        ("Manage Webhooks", botless and not may.manage_webhooks, "speak under their own names and avatars"),
        ("Manage Roles", missing and not may.manage_roles, "come up when you type @"),
    ):
        cure = f"Give {bot}'s role the {name} permission and restart, and agents without a bot will {gain}."
        core.health.advise(f"{name} {guild.id}", cure if lacking else "")
    if not (missing and may.manage_roles):
        return
    try:
        # Asked afresh: a role made a moment ago is in `guild.roles` only once the gateway has told of it.
        existing = await guild.fetch_roles()
        for agent in missing:
            # One that an earlier home made, or a crash left unrecorded. A role with rights is someone else's.
            ours = (
                role for role in existing if role.name == agent.display_name and not role.permissions.value
            )
            role = next((role for role in ours if role.mentionable), None) or await guild.create_role(
                name=agent.display_name, permissions=discord.Permissions.none(), mentionable=True
            )
            marks.set(key(role.id), agent.id)
    except FAILURES as error:
        core.health.task(_TASK, f"Discord answered {error!r}. It is tried again at the next start.")
    else:
        core.health.task(_TASK)
