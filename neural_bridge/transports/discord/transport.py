"""Discord, as a transport."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress

import discord

from neural_bridge.errors import Fixable, Retryable
from neural_bridge.model import Conversation, Post
from neural_bridge.tokens import Token
from neural_bridge.transports.crew import Core, Crew
from neural_bridge.transports.discord import webhooks
from neural_bridge.transports.discord.bot import NAME, Bot, send_once
from neural_bridge.transports.discord.channel import Channel, acting
from neural_bridge.transports.discord.inbound import Inbound
from neural_bridge.transports.parts import Gone, Speaker

# Discord allows about five edits in five seconds, and the last one must not have to wait.
PACE = 1.5
_HAS_A_THREAD = 160004


class DiscordTransport(Crew[Bot]):
    name = NAME
    to_owner = Conversation(NAME, "owner")
    has_threads = True
    send_once = staticmethod(send_once)

    def __init__(self, core: Core, tokens: Mapping[str, Token]) -> None:
        super().__init__(core)
        bots: dict[str, Bot] = {}
        inbound = Inbound(core, bots)
        bots |= {agent: Bot(agent, token, core, inbound) for agent, token in tokens.items()}
        self.bots = bots
        self._webhooks = webhooks.Webhooks()

    async def run(self) -> list[str]:
        try:
            return await super().run()
        finally:
            await self._webhooks.close()

    def pace(self, conversation: Conversation) -> float:
        return PACE

    async def speakers(self, post: Post, bots: Sequence[Bot]) -> AsyncIterator[Speaker]:
        begun_by, first = self.begun_by(post), bots[0]
        in_server = not post.conversation.bot and post.conversation != self.to_owner
        wanted = begun_by == webhooks.SENDER or (not begun_by and first.agent != post.agent)
        if post.agent and in_server and wanted:
            channel_id = int(post.conversation.channel)
            # Always the same bot's, or the webhook that began a post would not be the one found for it.
            maker = next((bot for bot in bots if bot.agent != post.agent), first)
            if hook := await self._webhooks.of(channel_id, maker):
                agent = next((each for each in self._core.roster.agents() if each.id == post.agent), None)
                avatar = (agent and agent.avatar) or webhooks.default_avatar(post.agent)
                name = self._core.roster.name(post.agent)
                yield webhooks.WebhookChannel(channel_id, maker, self._webhooks, hook, name, avatar)
        for bot in bots:
            yield Channel(await self._channel_id(post, bot), bot, self.borrowed_name(post, bot))

    async def typing(self, post: Post) -> None:
        with suppress(Fixable, Retryable):
            bot = (await self.available(post))[0]
            await Channel(await self._channel_id(post, bot), bot).typing()

    async def fetch(self, source: str) -> bytes:
        agent, channel_id, message_id, file_id = source.split()
        usable = [bot for bot in self.bots.values() if not bot.broken]
        bot = next((bot for bot in usable if bot.agent == agent), usable[0])
        await bot.tried.wait()
        with suppress(Gone), acting(bot, "download it") as client:
            message = await client.get_partial_messageable(int(channel_id)).fetch_message(int(message_id))
            forwarded = (file for forward in message.message_snapshots for file in forward.attachments)
            for file in (*message.attachments, *forwarded):
                if file.id == int(file_id):
                    return await file.read()
        raise Fixable("It was deleted from Discord.")

    async def thread(self, post: Post, title: str) -> Conversation:
        where, parts = post.conversation, self._core.store.parts.of(post)
        if where.bot or not (parts and (message := parts[0].message)):
            return where
        try:
            with acting((await self.available(post))[0], "open a thread") as client:
                if not isinstance(client.get_channel(int(where.channel)), discord.TextChannel):
                    return where
                try:
                    await client.http.start_thread_with_message(
                        where.channel,
                        message,
                        name=" ".join(title.split())[:100],
                        auto_archive_duration=10080,
                    )
                except discord.HTTPException as error:
                    if error.code != _HAS_A_THREAD:
                        raise
        except (Fixable, Gone) as refusal:
            self._core.health.advise("Threads", f"{refusal} Let it create public threads.")
            return where
        # A thread has the id of the message that it is on.
        return Conversation(NAME, message)

    async def direct_channel(self, bot: Bot) -> str:
        with acting(bot, "write to the owner") as client:
            return str((await client.create_dm(discord.Object(self._core.settings.discord.owner_ids[0]))).id)

    async def _channel_id(self, post: Post, bot: Bot) -> int:
        to_owner = post.conversation == self.to_owner
        return int(await self.direct_channel(bot) if to_owner else post.conversation.channel)
