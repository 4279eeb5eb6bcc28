"""What the library needs of a bus. Each write is atomic, safe to repeat, and announced as it is stored."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from neural_bridge.store.mesh_bus import Stored, Taken


class Feed(Protocol):
    async def next(self, seconds: float) -> tuple[str, bytes] | None:
        """A channel and its message. None may come early."""

    async def close(self) -> None: ...


class Bus(Protocol):
    name: str
    """For the owner, so without any password."""

    async def ping(self) -> None: ...

    async def close(self) -> None: ...

    async def subscribe(self, channels: Sequence[str]) -> Feed:
        """Everything announced after this returns is in the feed."""

    async def announce(self, channel: str, message: bytes, once: str) -> None:
        """Add to the channel's history, unless something was announced as `once` already."""

    async def history(self, channel: str) -> list[bytes]:
        """The latest announcements, oldest first."""

    async def put(self, table: str, name: str, message: bytes) -> None: ...

    async def table(self, table: str) -> list[bytes]: ...

    async def register(self, id: str, replaces: bytes, message: bytes, fields: Mapping[str, bytes]) -> bool:
        """Store a capability if its message is still `replaces`. With no fields, remove it."""

    async def capability(self, id: str) -> dict[bytes, bytes]:
        """Its fields, among which `message` is all of them as they were announced."""

    async def capabilities(self) -> dict[str, dict[bytes, bytes]]: ...

    async def versions(self, id: str) -> list[bytes]:
        """Its latest registrations, oldest first."""

    async def send(self, handoffs: Sequence[tuple[str, str, bytes]]) -> list[bytes | None]:
        """Queue each id, inbox and message. For an id that is taken, returns the message that has it."""

    async def take(
        self, inboxes: Sequence[str], holder: str, lease: float, most: int, seconds: float
    ) -> list[Taken]:
        """Handoffs that are new or whose lease ran out. It waits for either. An empty list may come early."""

    async def renew(self, id: str, holder: str, progress: float, message: bytes) -> bool:
        """Start its lease again, if the holder still has it. With a message, report the progress."""

    async def finish(self, id: str, status: str, message: bytes) -> bool:
        """Whether this is the message that ended it. An empty one ends it with no result."""

    async def handoff(self, id: str) -> Stored | None: ...

    async def result(self, id: str, seconds: float) -> bytes | None:
        """The message that ended it. None may come early."""
