"""A card's buttons. All that they need is in their ids, so they work after any restart."""

import re
from collections.abc import Collection

import discord

from neural_bridge.core.routing import Router
from neural_bridge.errors import Fixable
from neural_bridge.model import Card, Choice
from neural_bridge.store.outbox import Parts

_STYLES = {
    Choice.APPROVE: ("Approve", discord.ButtonStyle.success),
    Choice.REJECT: ("Reject", discord.ButtonStyle.danger),
    Choice.MORE: ("Allow more like this", discord.ButtonStyle.secondary),
}
_ID = re.compile(rf"card:(\d+):({'|'.join(Choice)})")


def view(card: Card) -> discord.ui.View:
    buttons = discord.ui.View(timeout=None)
    for choice in card.choices:
        label, style = _STYLES[choice]
        buttons.add_item(discord.ui.Button(label=label, style=style, custom_id=f"card:{card.id}:{choice}"))
    # Stopped, so that discord.py does not keep it: `pressed` gets every press.
    buttons.stop()
    return buttons


async def pressed(
    interaction: discord.Interaction, owners: Collection[int], router: Router, parts: Parts
) -> None:
    button = _ID.fullmatch(str(interaction.data and interaction.data.get("custom_id")))
    if not (button and interaction.message):
        return
    try:
        if interaction.user.id not in owners:
            raise Fixable("Only the owner can answer this.")
        # Another home's card, from before a fresh start, may have the same number.
        if not parts.shows_card(str(interaction.message.id), int(button[1])):
            raise Fixable("This card is no longer known. Type /inbox for those that wait.")
        router.decide(int(button[1]), Choice(button[2]), by=f"discord:{interaction.user.id}")
    except Fixable as refusal:
        await interaction.response.send_message(str(refusal), ephemeral=True)
    else:
        # Delivery edits the card.
        await interaction.response.defer()
