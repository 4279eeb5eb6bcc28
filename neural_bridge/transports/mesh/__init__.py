"""The mesh as a transport. Each handoff from another hub is a conversation, whose posts are its answer."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from neural_bridge.actions.base import Services
from neural_bridge.core.flow import Flows
from neural_bridge.core.health import Health
from neural_bridge.errors import Fixable
from neural_bridge.mesh.bells import Ear
from neural_bridge.mesh.waiting import Yielding
from neural_bridge.model import TO_OWNER, Conversation, Post, PostKind
from neural_bridge.store import Store

NAME = "mesh"
TASK = "Mesh"
MIRRORED = "mesh.mirrored"
"""The mark of the last job that the mirror has seen."""


class MeshTransport:
    name = NAME
    to_owner = TO_OWNER
    has_threads = False

    def __init__(self, store: Store, wake: Callable[[], None]) -> None:
        self._store = store
        self._wake = wake

    def reaches_owner(self) -> bool:
        return False

    async def owner_chat(self, agent: str) -> Conversation | None:
        return None

    async def thread(self, post: Post, title: str) -> Conversation:
        return post.conversation

    def pace(self, conversation: Conversation) -> float:
        return 1

    async def fetch(self, source: str) -> bytes:
        raise Fixable("A handoff has no attachments.")

    async def show(self, post: Post) -> None:
        if not post.final:
            return
        for_owner = post.card or post.has_file or post.kind is PostKind.REMINDER
        if post.text and (for_owner or not self._store.visits.awaits_answer(post.conversation.channel)):
            self._store.outbox.readdress(post, TO_OWNER, f"🌐 From work for another hub:\n{post.text}")
        self._wake()

    async def typing(self, post: Post) -> None:
        """Nobody is watching."""


@asynccontextmanager
async def linked(
    services: Services, flows: Flows, health: Health, enough: asyncio.Event, *, hosting: bool
) -> AsyncIterator[None]:
    """Keep the hub on the mesh, from the moment that it has a use for it."""
    mesh, store, leaving = services.mesh, services.store, asyncio.Event()
    if mesh.in_use and store.marks.get(MIRRORED, -1) < 0:
        store.marks.set(MIRRORED, store.missions.newest_job())

    drains: list[Callable[[], Awaitable[None]]] = []

    async def link() -> None:
        if not mesh.in_use:
            with Ear(services.home, Yielding()) as ear:
                while not mesh.in_use:
                    await ear.wait(3600)
            store.marks.set(MIRRORED, store.missions.newest_job())
        try:
            bridge = await mesh.bridge()
        except Fixable as problem:
            health.task(TASK, str(problem))
            health.alert(str(problem))
            return
        from neural_bridge.transports.mesh.link import Link

        made = Link(services, bridge, flows, health, enough)
        drains.append(made.drain)
        await made.run(leaving, hosting=hosting)

    task = asyncio.create_task(link())
    try:
        yield
        for drain in drains:
            await drain()
        leaving.set()
        if mesh.in_use and not mesh.down:
            # For the last answers and events. What does not get out stays in the store.
            await asyncio.wait([task], timeout=2)
    finally:
        task.cancel()
        await asyncio.wait([task])
        await mesh.close()
        if not task.cancelled():
            task.result()
