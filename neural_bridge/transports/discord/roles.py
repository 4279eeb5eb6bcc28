"""A role for each agent that has no bot, so that Discord's autocomplete offers it."""

from collections.abc import Sequence

import discord

from neural_bridge.model import Agent
from neural_bridge.transports.crew import Core
from neural_bridge.transports.discord.bot import FAILURES

_TASK = "Making Discord roles"


def key(role_id: int) -> str:
    return f"discord.role.{role_id}"


async def provide(guild: discord.Guild, botless: Sequence[Agent], core: Core) -> None:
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
        for agent in missing:
            # One that an earlier home made, or a crash left unrecorded. A role with rights is someone else's.
            ours = (
                role for role in guild.roles if role.name == agent.display_name and not role.permissions.value
            )
            role = next((role for role in ours if role.mentionable), None) or await guild.create_role(
                name=agent.display_name, permissions=discord.Permissions.none(), mentionable=True
            )
            marks.set(key(role.id), agent.id)
    except FAILURES as error:
        core.health.task(_TASK, f"Discord answered {error!r}. It is tried again at the next start.")
    else:
        core.health.task(_TASK)
