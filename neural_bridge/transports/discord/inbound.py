"""Hearing the owner: live, and from history after any gap."""

import asyncio
import logging
import re
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

import discord
from discord.utils import snowflake_time, time_snowflake

from neural_bridge import config
from neural_bridge.core.parking import Parking
from neural_bridge.core.routing import Router
from neural_bridge.errors import Fixable
from neural_bridge.model import OWNER, Conversation, Message, Post
from neural_bridge.store import Store
from neural_bridge.transports.discord import buttons
from neural_bridge.transports.discord.bot import NETWORK_ERRORS, Bot, Client

log = logging.getLogger(__name__)

NAME = "discord"
_MENTION = re.compile(r"<@([!&]?)(\d+)>")
_SPOKEN = (discord.MessageType.default, discord.MessageType.reply)
# No thread is archived for idleness sooner than this.
_SHORTEST_ARCHIVE = 3600
_FAILURES = (*NETWORK_ERRORS, discord.HTTPException)


class Inbound:
    """Every bot sees each message; the first to see it commits it, for all whom it addresses.

    Each channel has a mark: every message up to it has been committed. A live message moves the mark only
    if its bot has missed nothing there, so no crash can leave a gap behind the mark.
    """

    def __init__(
        self,
        settings: config.Discord,
        bots: Mapping[str, Bot],
        router: Router,
        parking: Parking,
        store: Store,
    ) -> None:
        self._settings = settings
        self._bots = bots
        self._router = router
        self._parking = parking
        self._store = store
        self._reading: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._reactions: set[asyncio.Task[None]] = set()
        self._logged_in: dict[int, str] = {}
        self.tokens_read = asyncio.Event()
        # What was said before the team first came to Discord is not for it to answer.
        self._beginning = store.marks.get("discord.beginning", time_snowflake(datetime.now(UTC)))
        store.marks.set("discord.beginning", self._beginning)

    def logged_in(self, bot: Bot, user_id: int) -> None:
        if (first := self._logged_in.setdefault(user_id, bot.agent)) != bot.agent:
            raise Fixable(
                f"{bot.agent} has the same Discord token as {first}. Give each its own application, or "
                f"remove `{bot.token.source}`."
            )
        # Stored, so that a bot which cannot log in today is still known by its mention.
        self._store.marks.set(f"discord.user.{user_id}", bot.agent)

    async def heard(self, client: Client, message: discord.Message) -> None:
        guild_id = getattr(message.guild, "id", None)
        if message.author.id not in self._settings.owner_ids or not self._serves(guild_id):
            return
        if guild_id in client.caught_up:
            await self._commit(client, message, move_mark=True)
            return
        # What was missed here comes first. If that fails, `catch_up` goes on trying.
        try:
            with suppress(*_FAILURES):
                await self._read(client, message.channel, newest=message.id)
        finally:
            await self._commit(client, message, move_mark=False)

    async def interacted(self, interaction: discord.Interaction) -> None:
        try:
            await buttons.pressed(interaction, self._settings.owner_ids, self._router, self._store.parts)
        except _FAILURES as error:
            log.warning("A button press could not be acknowledged: %r", error)

    async def catch_up(self, client: Client, guild: discord.Guild | None) -> None:
        if guild and not self._serves(guild.id):
            return
        # Held from the start, so that a pass begun in an earlier session vouches for that session only.
        caught_up, pause = client.caught_up, 1
        while not client.is_closed() and caught_up is client.caught_up:
            try:
                await (self._read_guild(client, guild) if guild else self._read_direct(client))
            except _FAILURES as error:
                log.warning(
                    "%s could not read what it missed (%r) and will try again", client.bot.agent, error
                )
                await asyncio.sleep(pause := min(pause * 2, 60))
            else:
                caught_up.add(guild.id if guild else None)
                return

    def _serves(self, guild_id: int | None) -> bool:
        return guild_id is None or self._settings.guild_id in (None, guild_id)

    async def _read_direct(self, client: Client) -> None:
        for owner in self._settings.owner_ids:
            try:
                channel = await client.create_dm(discord.Object(owner))
            except discord.HTTPException as error:
                if error.status not in (400, 403, 404):
                    raise
                log.warning(
                    "%s cannot open a chat with %s. Check `discord.owner_ids`.", client.bot.agent, owner
                )
            else:
                await self._read(client, channel, newest=None)

    async def _read_guild(self, client: Client, guild: discord.Guild) -> None:
        for channel in (*guild.channels, *guild.threads):
            if isinstance(channel, discord.CategoryChannel):
                continue
            may = channel.permissions_for(guild.me)
            if not (may.view_channel and may.read_message_history):
                continue
            if isinstance(channel, discord.TextChannel | discord.ForumChannel):
                await self._read_archived(client, channel)
            if not isinstance(channel, discord.ForumChannel):
                await self._read(client, channel, newest=channel.last_message_id or 0)

    async def _read_archived(
        self, client: Client, parent: discord.TextChannel | discord.ForumChannel
    ) -> None:
        """A thread that the owner wrote in may have been archived while the daemon was down."""
        key, began = f"discord.archives.{parent.id}", time.time()
        async with self._reading[-parent.id]:
            checked = self._store.marks.get(key, snowflake_time(self._beginning).timestamp())
            if began - checked < _SHORTEST_ARCHIVE:
                return
            with suppress(discord.Forbidden, discord.NotFound):
                async for thread in parent.archived_threads(limit=None):
                    if thread.archive_timestamp.timestamp() < checked:
                        break
                    await self._read(client, thread, newest=thread.last_message_id or 0)
                self._store.marks.set(key, began)

    async def _read(
        self, client: Client, channel: "discord.abc.MessageableChannel", newest: int | None
    ) -> None:
        async with self._reading[channel.id]:
            mark = self._mark(channel.id)
            if newest is not None and newest <= mark:
                return
            with suppress(discord.Forbidden, discord.NotFound):
                async for message in channel.history(limit=None, after=discord.Object(mark)):
                    if message.author.id in self._settings.owner_ids:
                        await self._commit(client, message, move_mark=True)
                    mark = message.id
                self._move_mark(channel.id, mark)

    def _mark(self, channel_id: int) -> int:
        return self._store.marks.get(f"discord.read.{channel_id}", self._beginning)

    def _move_mark(self, channel_id: int, message_id: int) -> None:
        if message_id > self._mark(channel_id):
            self._store.marks.set(f"discord.read.{channel_id}", message_id)

    async def _commit(self, client: Client, message: discord.Message, *, move_mark: bool) -> None:
        await self._until_bots_are_known(message)
        direct = isinstance(message.channel, discord.DMChannel)
        conversation = Conversation(NAME, str(message.channel.id), client.bot.agent if direct else "")
        if message.type in _SPOKEN and not self._store.conversations.has(conversation, str(message.id)):
            text, at = self._text(message), message.created_at.timestamp()
            post = self._replied_to(message, conversation)
            picked = [self._agent(message, mention) for mention in _MENTION.finditer(message.content)]
            agents = self._router.addressees(text, self._implied(message, post, conversation, text), picked)
            ours = Message(
                conversation,
                str(message.id),
                OWNER,
                text,
                conversation.labels,
                at,
                job=post.job if post else None,
            )
            if self._router.receive(ours, agents):
                self._acknowledge(client, message, agents)
        if move_mark:
            self._move_mark(message.channel.id, message.id)

    async def _until_bots_are_known(self, message: discord.Message) -> None:
        """A mention that names nobody we know may be of a bot that is logging in for the first time."""
        if all(self._agent(message, match) for match in _MENTION.finditer(message.content)):
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(35):
                await self.tokens_read.wait()
                for bot in self._bots.values():
                    await bot.tried.wait()

    def _agent(self, message: discord.Message, mention: re.Match[str]) -> str:
        user_id: int | None = int(mention[2])
        if mention[1] == "&":
            # Autocomplete often picks the role that Discord manages for a bot, not the bot.
            role = message.guild.get_role(int(mention[2])) if message.guild else None
            user_id = role.tags.bot_id if role and role.tags else None
        return self._store.marks.get(f"discord.user.{user_id}", "")

    def _text(self, message: discord.Message) -> str:
        """The message, with every way of mentioning an agent written as `@id`."""

        def typed(mention: re.Match[str]) -> str:
            if not (agent := self._agent(message, mention)):
                return mention[0]
            before, after = message.content[: mention.start()][-1:], message.content[mention.end() :][:1]
            return f"{' ' if before.strip() else ''}@{agent}{' ' if after.strip(' ,:;!?') else ''}"

        # Not even a file's name, which need not be the owner's words.
        unread = message.attachments or message.message_snapshots
        note = "\n[A file or a forward came with this. You cannot open it.]" if unread else ""
        return (_MENTION.sub(typed, message.content) + note).strip()

    def _replied_to(self, message: discord.Message, conversation: Conversation) -> Post | None:
        """The post that it replies to. The first message in a thread opened on a post counts as a reply."""
        channel, shown_by = message.channel, self._store.parts.post_shown_by
        if message.type is discord.MessageType.reply and message.reference:
            return shown_by(conversation, str(message.reference.message_id))
        if isinstance(channel, discord.Thread) and not self._router.last_to_answer(conversation):
            # Such a thread has the id of the message that it was opened on.
            return shown_by(Conversation(NAME, str(channel.parent_id)), str(channel.id))
        return None

    def _implied(
        self, message: discord.Message, post: Post | None, conversation: Conversation, text: str
    ) -> str | None:
        """Whom the message is for if it names no agent."""
        if post and post.agent:
            return post.agent
        author = getattr(message.reference and message.reference.resolved, "author", None)
        if author and author.id not in self._settings.owner_ids:
            return conversation.bot or self._store.marks.get(f"discord.user.{author.id}", "")
        if conversation.bot:
            return conversation.bot
        # A channel that is not cached is a thread that has just been reopened.
        in_thread = isinstance(message.channel, discord.Thread | discord.PartialMessageable)
        return self._router.last_to_answer(conversation) if in_thread and not _MENTION.search(text) else None

    def _acknowledge(self, hearer: Client, message: discord.Message, agents: list[str]) -> None:
        emoji = "⏳" if self._parking.remaining() else "👀"
        own = (
            self._bots[agent].client if message.guild and agent in self._bots else None for agent in agents
        )
        for client in {client or hearer for client in own}:
            task = asyncio.create_task(_react(client, message, emoji))
            self._reactions.add(task)
            task.add_done_callback(self._reactions.discard)


async def _react(client: Client, message: discord.Message, emoji: str) -> None:
    # Too short to notice, and long enough for the prompt to reach the model first.
    await asyncio.sleep(0.05)
    try:
        await (
            client.get_partial_messageable(message.channel.id)
            .get_partial_message(message.id)
            .add_reaction(emoji)
        )
    except _FAILURES as error:
        log.info("%s could not react to a message: %r", client.bot.agent, error)
