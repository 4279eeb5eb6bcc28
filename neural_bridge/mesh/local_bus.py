"""The bus between the processes of one home: mesh.db, and a bell so that nobody polls it."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from neural_bridge.home import Home
from neural_bridge.mesh import bells
from neural_bridge.mesh.models import CAPABILITIES, HANDOFFS, RESULTS
from neural_bridge.mesh.waiting import Yielding
from neural_bridge.store import mesh_file
from neural_bridge.store.mesh_bus import BusTables, Stored, Taken

_Found = TypeVar("_Found")


class LocalBus:
    def __init__(self, home: Home, file: mesh_file.MeshFile, waits: Yielding) -> None:
        self.name = str(home.root / mesh_file.NAME)
        self._home = home
        self._file = file
        self._waits = waits

    @property
    def tables(self) -> BusTables:
        return BusTables(self._file.db)

    def _rung(self, outcome: _Found) -> _Found:
        bells.ring(self._home)
        return outcome

    async def _when_there(
        self, look: Callable[[], _Found], seconds: float, inboxes: Sequence[str] = ()
    ) -> _Found:
        if (found := look()) or not seconds:
            return found
        with bells.Ear(self._home, self._waits) as ear:
            if found := look():
                return found
            # No bell rings when a lease runs out.
            await ear.wait(min(seconds, self.tables.shortest_lease(inboxes)))
        return look()

    async def ping(self) -> None:
        """The file is open already."""

    async def close(self) -> None:
        """A connection ends with its thread or with this object."""

    async def subscribe(self, channels: Sequence[str]) -> "_Feed":
        return _Feed(self, channels, bells.Ear(self._home, self._waits))

    async def announce(self, channel: str, message: bytes, once: str) -> None:
        self.tables.publish(channel, message, once)
        bells.ring(self._home)

    async def history(self, channel: str) -> list[bytes]:
        return self.tables.history(channel)

    async def put(self, table: str, name: str, message: bytes) -> None:
        self.tables.put(table, name, message)

    async def table(self, table: str) -> list[bytes]:
        return list(self.tables.entries(table).values())

    async def register(self, id: str, replaces: bytes, message: bytes, fields: Mapping[str, bytes]) -> bool:
        return self._rung(self.tables.register(CAPABILITIES, id, replaces, message, removed=not fields))

    async def capability(self, id: str) -> dict[bytes, bytes]:
        return {b"message": message} if (message := self.tables.capability(id)) else {}

    async def capabilities(self) -> dict[str, dict[bytes, bytes]]:
        return {id: {b"message": message} for id, message in self.tables.entries().items()}

    async def versions(self, id: str) -> list[bytes]:
        return self.tables.versions(id)

    async def send(self, handoffs: Sequence[tuple[str, str, bytes]]) -> list[bytes | None]:
        return self._rung(self.tables.send(HANDOFFS, handoffs))

    async def take(
        self, inboxes: Sequence[str], holder: str, lease: float, most: int, seconds: float
    ) -> list[Taken]:
        return await self._when_there(
            lambda: self.tables.take(inboxes, holder, lease, most), seconds, inboxes
        )

    async def renew(self, id: str, holder: str, progress: float, message: bytes) -> bool:
        return self._rung(self.tables.renew(HANDOFFS, id, holder, progress, message))

    async def finish(self, id: str, status: str, message: bytes) -> bool:
        return self._rung(self.tables.finish(RESULTS, id, message))

    async def handoff(self, id: str) -> Stored | None:
        return self.tables.handoff(id)

    async def result(self, id: str, seconds: float) -> bytes | None:
        return await self._when_there(lambda: self.tables.result(id), seconds)


class _Feed:
    def __init__(self, bus: LocalBus, channels: Sequence[str], ear: bells.Ear) -> None:
        self._bus = bus
        self._channels = channels
        self._ear = ear
        self._read = bus.tables.latest()
        self._unread: deque[tuple[int, str, bytes]] = deque()

    async def next(self, seconds: float) -> tuple[str, bytes] | None:
        for waited in (False, True):
            while self._unread or self._fetch():
                self._read, channel, message = self._unread.popleft()
                if channel in self._channels:
                    return channel, message
            if not waited:
                await self._ear.wait(seconds)
        return None

    def _fetch(self) -> bool:
        self._unread.extend(self._bus.tables.events_after(self._read))
        return bool(self._unread)

    async def close(self) -> None:
        self._ear.close()
