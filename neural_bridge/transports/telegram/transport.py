"""Telegram, as a transport."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress

from neural_bridge.errors import Fixable, Retryable
from neural_bridge.model import Conversation, Post
from neural_bridge.tokens import Token
from neural_bridge.transports.crew import Core, Crew
from neural_bridge.transports.parts import Speaker
from neural_bridge.transports.telegram.bot import NAME, Bot, send_once
from neural_bridge.transports.telegram.chat import Chat
from neural_bridge.transports.telegram.groups import Groups
from neural_bridge.transports.telegram.inbound import Inbound

# Telegram allows about one message or edit a second in a chat, and twenty a minute in a group.
PACE = 1.5
GROUP_PACE = 4.0


class TelegramTransport(Crew[Bot]):
    name = NAME
    to_owner = Conversation(NAME, "owner")
    send_once = staticmethod(send_once)

    def __init__(self, core: Core, tokens: Mapping[str, Token]) -> None:
        super().__init__(core)
        bots: dict[str, Bot] = {}
        self._groups = Groups(core.store)
        inbound = Inbound(core, bots, self._groups)
        bots |= {agent: Bot(agent, token, core.health, inbound.heard) for agent, token in tokens.items()}
        self.bots = bots

    def pace(self, conversation: Conversation) -> float:
        return PACE if conversation.bot else GROUP_PACE

    async def speakers(self, post: Post, bots: Sequence[Bot]) -> AsyncIterator[Speaker]:
        for bot in bots:
            yield self._chat(post, bot)

    async def direct_channel(self, bot: Bot) -> str:
        return str(self._core.settings.telegram.owner_ids[0])

    async def typing(self, post: Post) -> None:
        with suppress(Fixable, Retryable):
            await self._chat(post, (await self.available(post))[0]).typing()

    async def fetch(self, source: str) -> bytes:
        agent, file_id = source.split()
        if not (bot := self.bots.get(agent)) or bot.broken:
            raise Fixable(f"Only the bot of {agent} can download it, and that cannot log in.")
        await bot.tried.wait()
        with bot.acting("download it") as client:
            return bytes(await (await client.get_file(file_id)).download_as_bytearray())

    def _chat(self, post: Post, bot: Bot) -> Chat:
        to_owner = post.conversation == self.to_owner
        channel = str(self._core.settings.telegram.owner_ids[0]) if to_owner else post.conversation.channel
        return Chat(channel, bot, self._groups, self.borrowed_name(post, bot))
