"""Runs the bots, and chooses which of them speaks."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Callable
from contextlib import suppress

import discord

from neural_bridge.agents import Roster
from neural_bridge.config import Config
from neural_bridge.core.parking import Parking
from neural_bridge.core.routing import Router
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.markdown import literal
from neural_bridge.model import Conversation, Post, PostKind
from neural_bridge.store import Store
from neural_bridge.tokens import discord_token, variable
from neural_bridge.transports import parts
from neural_bridge.transports.discord.bot import Bot
from neural_bridge.transports.discord.channel import Channel, translated
from neural_bridge.transports.discord.inbound import NAME, Inbound
from neural_bridge.transports.split import size, split

log = logging.getLogger(__name__)

_LIMIT = 2000
# How long a post waits for its own bot to log in before another speaks for it.
_PATIENCE = 10


class DiscordTransport:
    name = NAME
    # Discord allows about five edits in five seconds, and the last one must not have to wait.
    pace = 1.5
    to_owner = Conversation(NAME, "owner")

    def __init__(
        self,
        config: Config,
        roster: Roster,
        router: Router,
        parking: Parking,
        store: Store,
        wake: Callable[[], None],
    ) -> None:
        self._config = config
        self._roster = roster
        self._store = store
        self._wake = wake
        self._bots: dict[str, Bot] = {}
        self._inbound = Inbound(config.settings.discord, self._bots, router, parking, store)

    async def run(self) -> None:
        """Keep every bot connected. Raises Fixable rather than look alive with none that can hear."""
        agents = self._roster.ids()
        async with asyncio.TaskGroup() as group:
            lookups = [asyncio.create_task(self._add_bot(agent)) for agent in agents]
            running = [group.create_task(self._supervise(lookup)) for lookup in lookups]
            await asyncio.wait(lookups)
            self._inbound.tokens_read.set()
        problems = [problem for task in running if (problem := task.result())]
        if problems:
            raise Fixable("\n".join(dict.fromkeys(problems)))
        log.warning(
            "No agent has a Discord token (%s, say), so only the terminal is served", variable(agents[0])
        )

    async def logins_tried(self) -> None:
        await self._inbound.tokens_read.wait()
        for bot in self._bots.values():
            await bot.tried.wait()

    async def _add_bot(self, agent: str) -> Bot | None:
        if token := await discord_token(agent):
            self._bots[agent] = Bot(agent, token, self._inbound)
        return self._bots.get(agent)

    async def _supervise(self, lookup: "asyncio.Task[Bot | None]") -> str | None:
        """Returns what stopped the bot."""
        token = ""
        try:
            if bot := await lookup:
                if not self._config.settings.discord.owner_ids:
                    return self._config.problems.get("discord") or (
                        "Discord needs to know whom to obey. Add `discord: {owner_ids: [YOUR_USER_ID]}` to "
                        f"{self._config.document.path}."
                    )
                token = bot.token.value
                await bot.run()
        except Fixable as problem:
            log.error("%s", problem)
            self._tell_once(str(problem), token)
            return str(problem)
        return None

    def _tell_once(self, problem: str, token: str) -> None:
        """Once for each token, however often the daemon restarts."""
        digest = hashlib.sha256((problem + token).encode()).hexdigest()[:16]
        with self._store.transaction():
            if self._store.marks.set(f"discord.told.{digest}", 1):
                self._store.outbox.announce(self.to_owner, PostKind.NOTICE, f"⚠️ {problem}")
        self._wake()

    async def show(self, post: Post) -> None:
        refusals = []
        for bot in await self._speakers(post):
            try:
                texts = self._texts(post, bot)
                channel = Channel(await self._channel_id(post, bot), self._bots, post.card, len(texts) - 1)
                return await parts.show(post, texts, bot.agent, channel, self._store.parts)
            except parts.Gone as gone:
                raise Retryable(f"The bot of {bot.agent} has just stopped.") from gone
            except Fixable as refusal:
                refusals.append(refusal)
        raise refusals[0]

    async def typing(self, post: Post) -> None:
        with suppress(Fixable, Retryable, parts.Gone):
            bot = (await self._speakers(post))[0]
            await Channel(await self._channel_id(post, bot), self._bots).typing(bot.agent)

    async def _speakers(self, post: Post) -> list[Bot]:
        """The agent's own bot first. The others stand in when it has none, or cannot post there."""
        wanted = post.conversation.bot or post.agent
        if wanted not in self._bots:
            await self._inbound.tokens_read.wait()
        begun_by = [part.sender for part in self._store.parts.of(post).values()][:1]
        own = self._bots.get(wanted or "")
        if own and not own.broken and not own.client:
            # Only it can post in its own chat, or finish what it has begun.
            needed = post.conversation.bot or begun_by == [wanted]
            if needed or time.monotonic() - own.down_since < _PATIENCE:
                raise Retryable(f"The bot of {wanted} is not logged in.")
        if post.conversation.bot:
            if not own or own.broken:
                raise Fixable(f"The bot of {wanted} cannot log in, and only it can post in its own chat.")
            return [own]
        if not (online := [bot for bot in self._bots.values() if bot.client]):
            raise Retryable("No Discord bot is logged in.")
        order = [*begun_by, wanted or "", self._config.settings.default_agent, *self._bots]
        return sorted(online, key=lambda bot: order.index(bot.agent))

    async def _channel_id(self, post: Post, bot: Bot) -> int:
        if post.conversation != self.to_owner:
            return int(post.conversation.channel)
        if bot.client is None:
            raise parts.Gone
        with translated(bot.agent, "a direct message"):
            return (await bot.client.create_dm(discord.Object(self._config.settings.discord.owner_ids[0]))).id

    def _texts(self, post: Post, bot: Bot) -> list[str]:
        borrowed = post.agent and post.agent != bot.agent
        name = f"**{literal(self._roster.name(post.agent or ''))}**\n" if borrowed else ""
        texts = split(post.text, _LIMIT - size(name))
        if post.progress:
            line = f"-# {post.progress}…"
            if texts and size(name + texts[-1] + line) < _LIMIT:
                line = f"{texts.pop()}\n{line}"
            texts.append(line)
        return [name + text for text in texts]
