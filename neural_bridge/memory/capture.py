"""Capture: from the store, where an entry commits with its turn, into the daily logs and the index."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence, Set
from dataclasses import replace
from typing import TypeVar

from neural_bridge.config import Owner
from neural_bridge.home import Home
from neural_bridge.memory import daily_log
from neural_bridge.memory.daily_log import Entry
from neural_bridge.memory.recall import Recall
from neural_bridge.memory.spool import spooled
from neural_bridge.store import Store
from neural_bridge.store.entries import Captured

# A coding session may leave tens of thousands of entries at once, and the store is written on the loop.
_AT_A_TIME = 250

T = TypeVar("T")


class Capture:
    def __init__(self, home: Home, owner: Owner, store: Store, recall: Recall) -> None:
        self.appending = asyncio.Lock()
        self._home = home
        self._owner = owner
        self._store = store
        self._recall = recall

    def is_behind(self, besides: Set[str] = frozenset()) -> bool:
        first = self._store.entries.unlogged(_AT_A_TIME)
        return (
            len(first) == _AT_A_TIME or any(entry.key not in besides for entry in first) or self._has_spool()
        )

    async def run(self) -> bool:
        """Returns whether there was anything. One log that cannot be written holds up no other."""
        async with self.appending:
            await self._take_spool()
            logs: dict[str, list[Captured]] = defaultdict(list)
            async for entry in self._unlogged():
                logs[f"daily-logs/{entry.agent}/{self._owner.local(entry.at):%Y-%m-%d}.md"].append(entry)
            failure = None
            for log, entries in logs.items():
                try:
                    await asyncio.to_thread(self._append, log, entries)
                except OSError as error:
                    failure = error
                    continue
                async for some in _in_steps(entries):
                    self._store.entries.logged(some, log)
                await self._recall.changed(self._home.root / log)
            if failure:
                raise failure
            return bool(logs)

    async def read_back(self, entries: Iterable[Captured]) -> list[Captured]:
        """As their logs now have them, since the owner may have changed or removed some."""

        def read() -> list[Captured]:
            logs: dict[str, dict[str, Entry]] = {}
            found = []
            for entry in entries:
                if entry.log not in logs:
                    logs[entry.log] = {each.key: each for each in daily_log.read(self._home.root / entry.log)}
                if (logged := logs[entry.log].get(entry.key)) and logged.text.strip():
                    found.append(replace(entry, text=logged.text, labels=entry.labels | logged.labels))
            return found

        return await asyncio.to_thread(read)

    async def _unlogged(self) -> AsyncIterator[Captured]:
        last = 0
        while some := self._store.entries.unlogged(_AT_A_TIME, last):
            for entry in some:
                yield entry
            if len(some) < _AT_A_TIME:
                return
            last = some[-1].seq
            await asyncio.sleep(0)

    def _append(self, log: str, entries: Iterable[Captured]) -> None:
        daily_log.append(self._home.root / log, list(map(self._entry, entries)))

    def _entry(self, entry: Captured) -> Entry:
        time = f"{self._owner.local(entry.at):%H:%M}"
        return Entry(entry.key, time, entry.speaker, entry.labels, entry.conversation.key, entry.text)

    def _has_spool(self) -> bool:
        return any(self._home.spool.glob("[!.]*.json"))

    async def _take_spool(self) -> None:
        for path, messages in await asyncio.to_thread(list, spooled(self._home)) if self._has_spool() else ():
            async for some in _in_steps(messages):
                with self._store.transaction():
                    for message in some:
                        self._store.entries.add(message, message.conversation.transport)
            await self._store.sync()
            path.unlink()


async def _in_steps(many: Sequence[T]) -> AsyncIterator[Sequence[T]]:
    for start in range(0, len(many), _AT_A_TIME):
        if start:
            await asyncio.sleep(0)
        yield many[start : start + _AT_A_TIME]
