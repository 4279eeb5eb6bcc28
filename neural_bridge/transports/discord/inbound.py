"""Hearing the owner on Discord. Every bot sees each message; the first commits it, for all whom it names."""

import asyncio
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

import discord

from neural_bridge.core.routing import EDIT_SECONDS
from neural_bridge.errors import Fixable
from neural_bridge.model import Attachment, Conversation, Form, Message, Post
from neural_bridge.transports import quotes
from neural_bridge.transports.crew import Background, Core, logins_tried
from neural_bridge.transports.discord import interactions, roles
from neural_bridge.transports.discord.bot import FAILURES, NAME, Bot, Client
from neural_bridge.transports.discord.history import History

_MENTION = re.compile(r"<@([!&]?)(\d+)>")
_SPOKEN = (discord.MessageType.default, discord.MessageType.reply)


class Inbound:
    def __init__(self, core: Core, bots: Mapping[str, Bot]) -> None:
        self._core = core
        self._settings = core.settings.discord
        self._marks = core.store.marks
        self._bots = bots
        self._history = History(self._settings.owner_ids, self._commit, self._marks, core.health)
        self._roles = roles.Roles(core, bots)
        self._background = Background()
        self._logged_in: dict[int, str] = {}

    def logged_in(self, bot: Bot, user_id: int) -> None:
        if (first := self._logged_in.setdefault(user_id, bot.agent)) != bot.agent:
            raise Fixable(
                f"{bot.agent} has the same Discord token as {first}. Give each its own application, or "
                f"remove `{bot.token.source}`."
            )
        # Stored, so that a bot which cannot log in today is still known by its mention.
        self._marks.set(f"discord.user.{user_id}", bot.agent)

    async def arrived(self, client: Client, guild: discord.Guild | None) -> None:
        if guild and not self._serves(guild.id):
            return
        await self._history.catch_up(client, guild)
        await logins_tried(self._bots)
        preferred = (
            self._settings.commands_bot if guild is None else self._core.settings.default_agent,
            *self._bots,
        )
        lead = next((name for name in preferred if name in self._bots and not self._bots[name].broken), None)
        if client.bot.agent == lead and guild:
            await self._roles.provide(guild)
        elif client.bot.agent == lead:
            await interactions.register_commands(client, self._core)

    async def heard(self, client: Client, message: discord.Message) -> None:
        if message.author.id in self._settings.owner_ids and self._serves(getattr(message.guild, "id", None)):
            await self._history.take(client, message)

    async def edited(self, client: Client, message: discord.Message) -> None:
        # A link's preview or a pin comes as an update too.
        if not (message.author.id in self._settings.owner_ids and (edited := message.edited_at)):
            return
        if self._history.is_before_the_beginning(message) or not self._serves(
            getattr(message.guild, "id", None)
        ):
            return
        if (edited - message.created_at).total_seconds() < EDIT_SECONDS:
            # Its first version may still be on its way to the store.
            await self._history.take(client, message)
        await self._until_bots_are_known(message)
        router, conversation = self._core.router, _conversation(client, message)
        post = self._replied_to(message, conversation)
        ours = Message.owners(
            conversation, str(message.id), self._text(message), message.created_at.timestamp()
        )
        quoted = list(_quoted(client, message, post))
        if jobs := router.edit(ours, edited.timestamp(), self._picked(message), quoted):
            self._acknowledge(client, message, [self._core.store.jobs.get(job).agent for job in jobs], jobs)

    async def interacted(self, client: Client, interaction: discord.Interaction) -> None:
        allowed = interaction.user.id in self._settings.owner_ids and self._serves(interaction.guild_id)
        conversation = Conversation(
            NAME, str(interaction.channel_id), "" if interaction.guild_id else client.bot.agent
        )
        await interactions.answer(interaction, conversation if allowed else None, self._core)

    def typing(self, client: Client, event: discord.RawTypingEvent) -> None:
        if event.user_id in self._settings.owner_ids and self._serves(event.guild_id):
            direct = "" if event.guild_id else client.bot.agent
            self._core.router.typing(Conversation(NAME, str(event.channel_id), direct))

    def _serves(self, guild_id: int | None) -> bool:
        return guild_id is None or self._settings.guild_id in (None, guild_id)

    async def _commit(self, client: Client, message: discord.Message) -> None:
        await self._until_bots_are_known(message)
        router, conversation = self._core.router, _conversation(client, message)
        if message.type not in _SPOKEN or self._core.store.conversations.has(conversation, str(message.id)):
            return
        text, post = self._text(message), self._replied_to(message, conversation)
        agents = router.addressees(
            text, self._implied(message, post, conversation, text), self._picked(message)
        )
        ours = Message.owners(conversation, str(message.id), text, message.created_at.timestamp(), post)
        attachments = [
            *_attachments(client, message, own=True),
            *(_quoted(client, message, post) if agents else ()),
        ]
        if jobs := router.receive(ours, agents, attachments, gather=bool(message.message_snapshots)):
            self._acknowledge(client, message, agents, jobs)

    def _picked(self, message: discord.Message) -> list[str]:
        return [self._agent(message, mention) for mention in _MENTION.finditer(message.content)]

    async def _until_bots_are_known(self, message: discord.Message) -> None:
        """A mention that names nobody we know may be of a bot that is logging in for the first time."""
        if all(self._picked(message)):
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(30):
                await logins_tried(self._bots)

    def _agent(self, message: discord.Message, mention: re.Match[str]) -> str:
        if mention[1] != "&":
            return self._marks.get(f"discord.user.{mention[2]}", "")
        # Autocomplete often picks the role that Discord manages for a bot, not the bot.
        role = message.guild.get_role(int(mention[2])) if message.guild else None
        if role and role.tags and role.tags.bot_id:
            return self._marks.get(f"discord.user.{role.tags.bot_id}", "")
        return self._marks.get(roles.key(int(mention[2])), "")

    def _text(self, message: discord.Message) -> str:
        """The message, with every way of mentioning an agent written as `@id`."""

        def typed(mention: re.Match[str]) -> str:
            if not (agent := self._agent(message, mention)):
                return mention[0]
            before, after = message.content[: mention.start()][-1:], message.content[mention.end() :][:1]
            return f"{' ' if before.strip() else ''}@{agent}{' ' if after.strip(' ,:;!?') else ''}"

        return _MENTION.sub(typed, message.content).strip()

    def _replied_to(self, message: discord.Message, conversation: Conversation) -> Post | None:
        """The post that it replies to. The first message in a thread opened on a post counts as a reply."""
        shown_by = self._core.store.parts.post_shown_by
        if message.type is discord.MessageType.reply and message.reference:
            return shown_by(str(message.reference.message_id))
        # Such a thread has the id of the message that it was opened on.
        return None if self._core.router.last_to_answer(conversation) else shown_by(conversation.channel)

    def _implied(
        self, message: discord.Message, post: Post | None, conversation: Conversation, text: str
    ) -> str | None:
        """Whom the message is for if it names no agent."""
        if post and post.agent:
            return post.agent
        author = getattr(message.reference and message.reference.resolved, "author", None)
        if author and author.id not in self._settings.owner_ids:
            return conversation.bot or self._marks.get(f"discord.user.{author.id}", "")
        if conversation.bot:
            return conversation.bot
        last = self._core.router.last_to_answer(conversation)
        if message.flags.voice:
            # It cannot carry a mention.
            return last or self._core.settings.default_agent
        # A channel that is not cached is a thread that has just been reopened.
        in_thread = isinstance(message.channel, discord.Thread | discord.PartialMessageable)
        return last if in_thread and not _MENTION.search(text) else None

    def _acknowledge(
        self, hearer: Client, message: discord.Message, agents: list[str], jobs: list[int]
    ) -> None:
        emoji = "⏳" if self._core.router.must_wait(jobs) else "👀"
        own = (
            self._bots[agent].client if message.guild and agent in self._bots else None for agent in agents
        )
        for client in {client or hearer for client in own} or {hearer}:
            self._background.start(_react(client, message, emoji))


def _conversation(client: Client, message: discord.Message) -> Conversation:
    direct = isinstance(message.channel, discord.DMChannel)
    return Conversation(NAME, str(message.channel.id), client.bot.agent if direct else "")


def _attachments(client: Client, message: discord.Message, *, own: bool) -> Iterator[Attachment]:
    def files(found: list[discord.Attachment], *, own: bool) -> Iterator[Attachment]:
        for file in found:
            # Not its URL, which expires.
            source = f"{client.bot.agent} {message.channel.id} {message.id} {file.id}"
            audio = (file.content_type or "").startswith("audio/")
            form = Form.VOICE if own and file.is_voice_message() else Form.AUDIO if audio else Form.FILE
            yield Attachment(file.filename, source, file.size, form)

    yield from files(message.attachments, own=own)
    yield from (quotes.sent("sticker", sticker.name) for sticker in message.stickers)
    for forward in message.message_snapshots:
        embeds = (f"{embed.title or ''}\n{embed.description or ''}" for embed in forward.embeds)
        yield quotes.forwarded("\n".join([forward.content, *embeds]))
        yield from files(forward.attachments, own=False)


def _quoted(client: Client, message: discord.Message, post: Post | None) -> Iterator[Attachment]:
    """What a reply points at. The prompt shows a turn's own posts by itself."""
    earlier = message.reference.resolved if message.reference else None
    if (
        message.type is discord.MessageType.reply
        and isinstance(earlier, discord.Message)
        and not (post and post.job)
    ):
        if earlier.content:
            yield quotes.replied_to(earlier.content, labelled=earlier.author == message.author)
        yield from _attachments(client, earlier, own=False)


async def _react(client: Client, message: discord.Message, emoji: str) -> None:
    # Too short to notice, and long enough for the prompt to reach the model first.
    await asyncio.sleep(0.05)
    # The answer follows either way.
    with suppress(*FAILURES):
        await (
            client.get_partial_messageable(message.channel.id)
            .get_partial_message(message.id)
            .add_reaction(emoji)
        )
