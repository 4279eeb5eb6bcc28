"""Keeps a hub on the mesh: listens, says which agents it hosts, and starts the work that the store holds."""

import asyncio
import time

from neural_bridge.actions.base import Services
from neural_bridge.core.flow import Flows
from neural_bridge.core.health import Health
from neural_bridge.mesh.bridge import AsyncNeuralBridge
from neural_bridge.mesh.keys import NO_KEY
from neural_bridge.mesh.models import CAPABILITIES, RESULTS
from neural_bridge.mesh.registry import listings
from neural_bridge.transports.mesh import TASK
from neural_bridge.transports.mesh.hosting import Hosting
from neural_bridge.transports.mesh.line import LONGEST_PAUSE, Line
from neural_bridge.transports.mesh.mirror import Mirror
from neural_bridge.transports.mesh.offers import offer, retract
from neural_bridge.transports.mesh.sending import Sending

HEARTBEAT_SECONDS = 60
_DAEMONS_MESH = "mesh.daemon"


class Link:
    def __init__(
        self,
        services: Services,
        bridge: AsyncNeuralBridge,
        flows: Flows,
        health: Health,
        enough: asyncio.Event,
    ) -> None:
        self._line = line = Line(services, bridge, flows, health)
        self._enough = enough
        self._mirror = Mirror(services.store, bridge)
        self._sending = Sending(line)
        self._hosting = Hosting(line)
        self._unpublished = asyncio.Event()

    async def run(self, leaving: asyncio.Event, *, hosting: bool) -> None:
        """Until `leaving`, and then until what is ready has gone out. Only a daemon is `hosting`."""
        line, trusts, mesh = self._line, self._line.bridge.wire.trusts, self._line.bridge.file.mesh
        line.health.advise(TASK, "" if trusts else NO_KEY)
        if hosting:
            line.store.marks.set(_DAEMONS_MESH, mesh)
        try:
            if line.store.marks.get(_DAEMONS_MESH, mesh) != mesh:
                # A shell without the daemon's REDIS_URL would put the daemon's work on the wrong bus.
                self._sending.leave_the_earlier()
                self._mirror.leave_the_earlier()
            elif trusts:
                self._hosting.resume()
            line.start(line.insist(lambda: self._listen(hosting and trusts)))
            line.start(line.insist(self._keep_looking))
            line.start(line.insist(self._keep_publishing))
            if trusts:
                # With no daemon, a terminal still runs what its own agents ask of this hub.
                taking = line.start(line.insist(lambda: self._hosting.take(hosting, self._sending.asks_us)))
                await self._enough.wait()
                taking.cancel()
            await leaving.wait()
            # The worker has gone, and with it all word of changes.
            line.look_again()
            self._look()
            parts = (self._mirror, self._sending, self._hosting)
            while not line.services.mesh.down and any(part.busy() for part in parts):
                await asyncio.sleep(0.01)
        finally:
            await line.end_all()

    async def drain(self) -> None:
        """Let the capabilities that are running here end, as turns may."""
        if runs := self._sending.runs() + self._hosting.runs():
            await asyncio.wait(runs)

    def _look(self) -> None:
        self._sending.look(draining=self._enough.is_set())
        self._mirror.look()
        self._unpublished.set()

    async def _keep_looking(self) -> None:
        while True:
            change = self._line.next_change()
            self._look()
            await change.wait()

    async def _keep_publishing(self) -> None:
        while True:
            self._unpublished.clear()
            await self._mirror.publish()
            await self._unpublished.wait()

    async def _listen(self, hosting: bool) -> None:
        line, bridge, mesh = self._line, self._line.bridge, self._line.services.mesh
        subscription, gaps, beat = await bridge.subscribe(), -1, 0.0
        try:
            while True:
                if time.monotonic() >= beat or subscription.gaps > gaps:
                    beat = time.monotonic() + HEARTBEAT_SECONDS
                    if hosting:
                        await bridge.host(self._hosting.agents())
                    await mesh.learn_hubs()
                if subscription.gaps > gaps:
                    gaps = subscription.gaps
                    await mesh.catch_up()
                    await bridge.share_uses()
                    line.report()
                    self._discover(None, hosting)
                elif mesh.down:
                    await bridge.bus.ping()
                    line.report()
                event = await subscription.next(LONGEST_PAUSE if mesh.down else beat - time.monotonic())
                if event and event.signed and isinstance(id := event.fields.get("id"), str):
                    if event.channel == CAPABILITIES:
                        self._discover(id, hosting)
                    elif event.channel == RESULTS:
                        self._hosting.check(id)
        finally:
            await subscription.close()

    def _discover(self, id: str | None, hosting: bool) -> None:
        if not hosting:
            return
        known = listings(self._line.bridge.file, id)
        if id and not known:
            retract(self._line, id, "It has been removed.")
        for found in known:
            if found.capability.source_instance != self._line.bridge.instance:
                offer(self._line, found)
