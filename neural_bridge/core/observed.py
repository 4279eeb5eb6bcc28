"""The engine, with each call's outcome noted for the owner's alerts and for telemetry."""

import asyncio
from collections.abc import Awaitable, Callable

from neural_bridge.core.health import Health
from neural_bridge.errors import LoggedOut, Overtaken
from neural_bridge.model import Conversation
from neural_bridge.model.turn import Answer, Engine, Prompt, Watcher

Note = Callable[[Conversation, str, str], None]
"""Takes where, which agent, and `started` or an outcome. It must neither fail nor wait."""


class Observed:
    def __init__(self, engine: Engine, health: Health, note: Note | None) -> None:
        self._engine = engine
        self._health = health
        self._note: Note = note or (lambda *_: None)

    async def answer(self, prompt: Prompt, watcher: Watcher) -> Answer:
        self._note(prompt.conversation, prompt.agent.id, "started")
        outcome = "failed"
        try:
            answer = await self._needing_login(self._engine.answer(prompt, watcher))
            outcome = "succeeded"
            return answer
        except (asyncio.CancelledError, Overtaken):
            outcome = "cancelled"
            raise
        finally:
            self._note(prompt.conversation, prompt.agent.id, outcome)

    async def prepare(self, prompt: Prompt) -> None:
        await self._engine.prepare(prompt)

    async def extract(self, name: str, system: str, text: str, form: str) -> Answer:
        return await self._needing_login(self._engine.extract(name, system, text, form))

    async def erase(self, holds: Callable[[str], bool]) -> set[str]:
        return await self._engine.erase(holds)

    async def _needing_login(self, call: Awaitable[Answer]) -> Answer:
        try:
            answer = await call
        except LoggedOut as problem:
            self._health.login(str(problem))
            raise
        self._health.login()
        return answer
