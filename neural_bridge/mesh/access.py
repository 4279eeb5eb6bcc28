"""The daemon's handle on the mesh. Until a hub has a use for it, it loads nothing and opens nothing."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from neural_bridge.errors import Fixable, Retryable
from neural_bridge.home import Home
from neural_bridge.loading import load
from neural_bridge.markdown import as_id
from neural_bridge.mesh.keys import redis_url
from neural_bridge.store import mesh_file

if TYPE_CHECKING:
    from neural_bridge.mesh.bridge import AsyncNeuralBridge
    from neural_bridge.mesh.registry import Listing

_PATIENCE = 1.0


def addresses(hubs: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """Each hub's agents by `agent` and by `agent@hub`, with their descriptions."""
    return {
        address: description
        for hub, agents in hubs.items()
        for agent, description in agents.items()
        for address in (as_id(agent), as_id(f"{agent}@{hub}"))
    }


class Mesh:
    """Turns read the home's copies, so they go on when Redis does not."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._bridge: AsyncNeuralBridge | None = None
        self.down = False
        self.caught_up = False

    @property
    def in_use(self) -> bool:
        return bool(redis_url()) or (self._home.root / mesh_file.NAME).exists()

    async def bridge(self) -> "AsyncNeuralBridge":
        if not self._bridge:
            if not self.in_use:
                raise Fixable("This hub has no capabilities, and is on no mesh.")
            for name in ("bridge", *(("redis_bus", "signing") if redis_url() else ())):
                await load(f"neural_bridge.mesh.{name}")
            from neural_bridge.mesh.bridge import AsyncNeuralBridge

            self._bridge = self._bridge or AsyncNeuralBridge(home=self._home, patience=0)
            # The same after a restart, so that it still holds what it had accepted.
            self._bridge.holder = self._bridge.instance
        return self._bridge

    async def close(self) -> None:
        if self._bridge:
            await self._bridge.close()

    async def catch_up(self) -> None:
        await (await self.bridge()).catch_up()
        await self.learn_hubs()
        self.caught_up = True

    async def learn_hubs(self) -> None:
        bridge = await self.bridge()
        hubs = {hub.id: hub.agents for hub in await bridge.list_hubs() if hub.id != bridge.instance}
        bridge.file.set_fact(f"hubs {bridge.file.mesh}", json.dumps(hubs))

    async def _look_again(self) -> None:
        if not self.down:
            with suppress(Retryable, TimeoutError):
                async with asyncio.timeout(_PATIENCE):
                    await self.catch_up()

    async def listings(self, id: str | None = None) -> "list[Listing]":
        """All the capabilities, or the one with that id."""
        file = (await self.bridge()).file
        from neural_bridge.mesh.registry import listing, listings

        if not self.caught_up or (id and not listings(file, id)):
            await self._look_again()
        return listings(file) if id is None else [listing(file, id, for_agent=True)]

    async def agents(self, wanted: str = "") -> dict[str, str]:
        """The `addresses` on other hubs."""
        file = (await self.bridge()).file

        def known() -> dict[str, str]:
            return addresses(json.loads(file.fact(f"hubs {file.mesh}") or "{}"))

        if wanted not in known():
            await self._look_again()
        return known()
