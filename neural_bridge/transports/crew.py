"""The bots of one platform: each is supervised alone, and any may speak for an agent that has none."""

import asyncio
import logging
import random
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from neural_bridge.agents import Roster
from neural_bridge.config import Settings
from neural_bridge.core.health import Health
from neural_bridge.core.routing import Router
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.markdown import literal
from neural_bridge.model import Conversation, Post, Transport
from neural_bridge.network import untrusted
from neural_bridge.store import Store
from neural_bridge.tokens import Token
from neural_bridge.transports import parts
from neural_bridge.transports.pages import pages

log = logging.getLogger(__name__)

# How long a post waits for its own bot to log in before another speaks for it.
PATIENCE = 10


@dataclass(frozen=True, slots=True)
class Core:
    """What a chat platform needs of the layers below."""

    settings: Settings
    roster: Roster
    router: Router
    health: Health
    store: Store


class Bot(ABC):
    platform: ClassVar[str]
    longest_pause: ClassVar[float]

    def __init__(self, agent: str, token: Token, health: Health) -> None:
        self.agent = agent
        self.token = token
        self.broken = False
        self.tried = asyncio.Event()
        """Set once its first login has ended, well or badly."""
        self.began = time.monotonic()
        self._health = health
        self._state = ("", "")
        self._pause = 1.0

    @property
    @abstractmethod
    def logged_in(self) -> bool:
        """Whether it can post. It may still be deaf."""

    @abstractmethod
    async def connect(self) -> None:
        """Log in and listen. Raises Fixable when only the owner can mend it."""

    async def run(self) -> str:
        """Stay connected for as long as that can work. Returns why it cannot."""
        self.report("connecting")
        while True:
            connecting = time.monotonic()
            try:
                await self.connect()
            except Fixable as problem:
                self.broken = True
                self.report("broken", str(problem))
                self._health.alert(str(problem), self.token.value)
                return str(problem)
            except Exception as error:  # noqa: BLE001 (discord.py raises even AttributeError on a bad handshake)
                usual = f"The connection failed ({literal(repr(error), 120)}). It keeps trying."
                self.report("degraded", untrusted(error) or usual)
            finally:
                self.tried.set()
            await self.back_off(afresh=time.monotonic() - connecting > self.longest_pause)

    async def back_off(self, *, afresh: bool) -> None:
        self._pause = 1 if afresh else min(self._pause * 2, self.longest_pause)
        await asyncio.sleep(self._pause * random.uniform(0.5, 1))

    def report(self, state: str, problem: str = "") -> None:
        if (state, problem) != self._state:
            self._state = (state, problem)
            self._health.bot(f"{self.platform} {self.agent}", state, problem)
            if state != "connecting":
                log.info("%s's %s bot is %s. %s", self.agent, self.platform, state, problem)


async def logins_tried(bots: Mapping[str, Bot]) -> None:
    for bot in bots.values():
        await bot.tried.wait()


class Background:
    """Runs what nothing waits for. The loop itself keeps only a weak hold on a task."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)


_Bot = TypeVar("_Bot", bound=Bot)


class Crew(Transport, ABC, Generic[_Bot]):
    """The part of a `Transport` that every chat platform shares."""

    bots: Mapping[str, _Bot]
    has_threads = False

    def __init__(self, core: Core) -> None:
        self._core = core

    @abstractmethod
    def speakers(self, post: Post, bots: Sequence[_Bot]) -> AsyncIterator[parts.Speaker]:
        """The ways to say this post through these bots, the best first."""

    @abstractmethod
    async def direct_channel(self, bot: _Bot) -> str:
        """That bot's chat with the owner."""

    @staticmethod
    @abstractmethod
    async def send_once(token: Token, owner: int, text: str) -> None:
        """Write to the owner with no store and no running bot. Fixable if this bot cannot, or Retryable."""

    async def run(self) -> list[str]:
        """Returns only when no bot is left, with the reasons."""
        async with asyncio.TaskGroup() as group:
            running = [group.create_task(bot.run()) for bot in self.bots.values()]
        return [task.result() for task in running]

    async def logins_tried(self) -> None:
        await logins_tried(self.bots)

    def reaches_owner(self) -> bool:
        return any(bot.logged_in for bot in self.bots.values())

    async def owner_chat(self, agent: str) -> Conversation | None:
        await self.logins_tried()
        order = [agent, self._core.settings.default_agent, *self.bots]
        usable = [self.bots[name] for name in order if name in self.bots and not self.bots[name].broken]
        return (
            Conversation(self.name, await self.direct_channel(usable[0]), usable[0].agent) if usable else None
        )

    async def thread(self, post: Post, title: str) -> Conversation:
        return post.conversation

    async def show(self, post: Post) -> None:
        store, refusals = self._core.store, []
        async for speaker in self.speakers(post, await self.available(post)):
            try:
                return await parts.show(post, pages(post, store.outbox, speaker.render), speaker, store.parts)
            except Fixable as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def begun_by(self, post: Post) -> str | None:
        return next((part.sender for part in self._core.store.parts.of(post)), None)

    def borrowed_name(self, post: Post, bot: Bot) -> str:
        """A first line that says who is speaking through another's bot."""
        if post.agent and post.agent != bot.agent:
            return f"**{literal(self._core.roster.name(post.agent))}**\n"
        return ""

    async def available(self, post: Post) -> list[_Bot]:
        """The bot that began the post, then the agent's own, then those that can stand in."""
        wanted, begun_by = post.conversation.bot or post.agent or "", self.begun_by(post) or ""
        # Only it can post in its own chat, or finish what it has begun.
        needed = self.bots.get(post.conversation.bot or begun_by)
        if first := needed or self.bots.get(wanted):
            await first.tried.wait()
            if not (first.logged_in or first.broken) and (
                needed or time.monotonic() - first.began < PATIENCE
            ):
                raise Retryable(f"The bot of {first.agent} is not logged in.")
        if post.conversation.bot:
            if not needed or needed.broken:
                raise Fixable(f"The bot of {wanted} cannot log in, and only it can post in its own chat.")
            return [needed]
        if not (online := [bot for bot in self.bots.values() if bot.logged_in]):
            raise Retryable("No bot is logged in.")
        order = [begun_by, wanted, self._core.settings.default_agent, *self.bots]
        return sorted(online, key=lambda bot: order.index(bot.agent))
