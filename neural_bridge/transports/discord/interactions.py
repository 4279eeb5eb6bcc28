"""Slash commands and button presses. Neither keeps any state, so both work after any restart."""

import json
import logging
import time
from typing import Any, cast

import discord

from neural_bridge.core.commands import Command
from neural_bridge.errors import Fixable
from neural_bridge.markdown import literal
from neural_bridge.model import Choice, Conversation, Message
from neural_bridge.transports.crew import Core
from neural_bridge.transports.discord.bot import FAILURES, Client
from neural_bridge.transports.pages import LABELS, Page
from neural_bridge.workflows import MENU

log = logging.getLogger(__name__)

_TASK = "Registering Discord commands"
_STYLES = {Choice.APPROVE.value: discord.ButtonStyle.success, Choice.REJECT.value: discord.ButtonStyle.danger}
_TEXT_OPTION = 3


def view(page: Page) -> discord.ui.View:
    buttons = discord.ui.View(timeout=None)
    for button in page.buttons:
        style = _STYLES.get(button, discord.ButtonStyle.secondary)
        buttons.add_item(discord.ui.Button(label=LABELS[button], style=style, custom_id=str(button)))
    # Stopped, so that discord.py does not keep it: `answer` gets every press.
    buttons.stop()
    return buttons


async def register_commands(client: Client, core: Core) -> None:
    """Only when they have changed, since Discord limits how many may be created a day."""
    commands: list[Any] = [
        {"name": name, "description": command.summary, "options": _options(command)}
        for name, command in MENU.items()
    ]
    key, spelt = f"discord.commands.{client.application_id}", json.dumps(commands)
    if client.application_id and core.store.marks.get(key, "") != spelt:
        try:
            await client.http.bulk_upsert_global_commands(client.application_id, commands)
        except FAILURES as error:
            core.health.task(_TASK, f"Discord answered {error!r}. Commands still work as typed messages.")
        else:
            core.store.marks.set(key, spelt)
            core.health.task(_TASK)


def _options(command: Command) -> list[dict[str, Any]]:
    option = {"type": _TEXT_OPTION, "name": command.takes, "description": command.summary}
    return [option | {"required": not command.optional}] if command.takes else []


async def answer(interaction: discord.Interaction, conversation: Conversation | None, core: Core) -> None:
    """There is no conversation if whoever acted is not to be obeyed."""
    data, respond = cast(dict[str, Any], interaction.data or {}), interaction.response
    try:
        try:
            if conversation is None:
                raise Fixable("Only the owner can do this.")
            if interaction.message:
                by = f"discord:{interaction.user.id}"
                core.router.press(data["custom_id"], str(interaction.message.id), by)
                # Delivery edits the message.
                await respond.defer()
                return
            words = " ".join(str(option["value"]) for option in data.get("options", ()))
            text = f"/{data['name']} {words}".strip()
            core.router.receive(Message.owners(conversation, str(interaction.id), text, time.time()), [])
            # What follows comes as ordinary posts. A question is shown, so that its answers make sense.
            quiet = not words or data["name"] == "forget"
            await respond.send_message(literal(text, 1900), ephemeral=quiet, suppress_embeds=True)
        except Fixable as refusal:
            await respond.send_message(str(refusal), ephemeral=True)
    except FAILURES as error:
        log.warning("A command or a button press could not be acknowledged: %r", error)
