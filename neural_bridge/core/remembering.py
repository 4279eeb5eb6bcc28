"""Memory's part in a turn. When it fails the turn goes on, and `status` says so."""

import logging
from collections.abc import Mapping, Set
from typing import Any

from neural_bridge.config import Settings
from neural_bridge.core.health import Health
from neural_bridge.memory.pipeline import Memory
from neural_bridge.memory.recall import Recalled, worth_recalling
from neural_bridge.model import CLEAN, Conversation
from neural_bridge.model.turn import Lookup, Prompt, Reading

log = logging.getLogger(__name__)

_NOTHING = Recalled("", CLEAN, (), 0)
_SEARCH_CHARACTERS = 8_000
_SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}


class Remembering:
    def __init__(self, memory: Memory, settings: Settings, health: Health) -> None:
        self._memory = memory
        self._settings = settings
        self._health = health

    async def capture(self) -> None:
        try:
            if await self._memory.capture.run():
                self._health.task("Capture")
            await self._memory.gate.follow_hand_edits()
        except Exception as error:  # noqa: BLE001 (the entries wait in the store for the next try)
            self._failed("Capture", error)

    async def recall(self, query: str, agent: str, where: Conversation, held: Set[str]) -> Recalled:
        budget = self._settings.memory.recall_characters
        if not (budget and worth_recalling(query)):
            return _NOTHING
        # Not for the request's own entry, which would make every turn wait for the disk.
        if self._memory.capture.is_behind(besides=held):
            await self.capture()
        try:
            private = self._settings.owner_alone_reads(where)
            recalled = await self._memory.recall.search(
                query, budget, private=private, held=held, agent=agent
            )
        except Exception as error:  # noqa: BLE001 (an answer without it is better than none)
            self._failed("Recall", error)
            return _NOTHING
        self._health.task("Recall")
        return recalled

    async def keep_up(self) -> None:
        """With what a crash left uncaptured, and then with the owner's edits."""
        await self.capture()
        try:
            await self._memory.recall.keep_up(lambda problem: self._health.task("Index", problem))
        except Exception as error:  # noqa: BLE001
            self._failed("Index", error)

    def _failed(self, task: str, error: Exception) -> None:
        log.error("%s failed: %r", task, error, exc_info=not isinstance(error, OSError))
        self._health.task(task, f"{type(error).__name__}: {error}")

    def lookup(self) -> Lookup:
        async def read(turn: Prompt, arguments: Mapping[str, Any]) -> Reading:
            await self.capture()
            private = self._settings.owner_alone_reads(turn.conversation)
            found = await self._memory.recall.search(
                arguments["query"], _SEARCH_CHARACTERS, private=private, outside=True
            )
            return Reading(found.text or "Nothing found.", found.labels)

        description = (
            "Search the team's logs, wiki and the owner's notes. If it finds outside text, your actions need "
            "the owner's tap."
        )
        return Lookup("memory_search", description, _SCHEMA, read, everyones=True)
