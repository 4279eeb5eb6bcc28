"""Reads from history what was said while no bot listened."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime

import discord
from discord.utils import snowflake_time, time_snowflake

from neural_bridge.core.health import Health
from neural_bridge.store.marks import Marks
from neural_bridge.transports.discord.bot import FAILURES, Client

log = logging.getLogger(__name__)

_TASK = "Reading missed Discord messages"
# No thread is archived for idleness sooner than this.
_SHORTEST_ARCHIVE = 3600


class History:
    """Each channel has a mark: every message up to it has been committed.

    A live message moves the mark only if its bot has missed nothing there, so no crash can leave a gap
    behind the mark.
    """

    def __init__(
        self,
        owners: Collection[int],
        commit: Callable[[Client, discord.Message], Awaitable[None]],
        marks: Marks,
        health: Health,
    ) -> None:
        self._owners = owners
        self._commit = commit
        self._marks = marks
        self._health = health
        # The last live message to be committed, which the other bots are about to bring too.
        self._taken = 0
        self._reading: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        # What was said before the team first came to Discord is not for it to answer.
        self._beginning = marks.get("discord.beginning", time_snowflake(datetime.now(UTC)))
        marks.set("discord.beginning", self._beginning)

    def is_before_the_beginning(self, message: discord.Message) -> bool:
        return message.id < self._beginning

    async def take(self, client: Client, message: discord.Message) -> None:
        """Commit a live message of the owner's, after any that were missed before it."""
        if message.id == self._taken:
            return
        if getattr(message.guild, "id", None) in client.caught_up:
            await self._commit(client, message)
            self._move_mark(message.channel.id, message.id)
            self._taken = message.id
            return
        try:
            # If this fails, `catch_up` goes on trying.
            with suppress(*FAILURES):
                await self._read(client, message.channel, newest=message.id)
        finally:
            await self._commit(client, message)

    async def catch_up(self, client: Client, guild: discord.Guild | None) -> None:
        # Held from the start, so that a pass begun in an earlier session vouches for that session only.
        caught_up, pause = client.caught_up, 1
        while not client.is_closed() and caught_up is client.caught_up:
            try:
                await (self._read_guild(client, guild) if guild else self._read_direct(client))
            except FAILURES as error:
                if not client.is_closed():
                    self._health.task(_TASK, f"{client.bot.agent} got {error!r}, and will try again.")
                await asyncio.sleep(pause := min(pause * 2, 60))
            else:
                caught_up.add(guild.id if guild else None)
                self._health.task(_TASK)
                return

    async def _read_direct(self, client: Client) -> None:
        for owner in self._owners:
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
            checked = self._marks.get(key, snowflake_time(self._beginning).timestamp())
            if began - checked < _SHORTEST_ARCHIVE:
                return
            with suppress(discord.Forbidden, discord.NotFound):
                async for thread in parent.archived_threads(limit=None):
                    if thread.archive_timestamp.timestamp() < checked:
                        break
                    await self._read(client, thread, newest=thread.last_message_id or 0)
                self._marks.set(key, began)

    async def _read(
        self, client: Client, channel: "discord.abc.MessageableChannel", newest: int | None
    ) -> None:
        async with self._reading[channel.id]:
            mark = self._mark(channel.id)
            if newest is not None and newest <= mark:
                return
            with suppress(discord.Forbidden, discord.NotFound):
                async for message in channel.history(limit=None, after=discord.Object(mark)):
                    if message.author.id in self._owners:
                        await self._commit(client, message)
                        self._move_mark(channel.id, message.id)
                    mark = message.id
                self._move_mark(channel.id, mark)

    def _mark(self, channel_id: int) -> int:
        return self._marks.get(f"discord.read.{channel_id}", self._beginning)

    def _move_mark(self, channel_id: int, message_id: int) -> None:
        if message_id > self._mark(channel_id):
            self._marks.set(f"discord.read.{channel_id}", message_id)
