"""What the parts of the link share: the bridge, word of changes in the store, and what an outage means."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from neural_bridge.actions.base import Services
from neural_bridge.core.flow import Flows
from neural_bridge.core.health import Health
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.mesh.bridge import AsyncNeuralBridge
from neural_bridge.transports.mesh import TASK

log = logging.getLogger(__name__)

LONGEST_PAUSE = 5.0
_Result = TypeVar("_Result")


async def nap(until: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await until.wait()


class Line:
    def __init__(self, services: Services, bridge: AsyncNeuralBridge, flows: Flows, health: Health) -> None:
        self.services = services
        self.store = services.store
        self.bridge = bridge
        self.health = health
        self.wake = flows.wake
        self.look_again = flows.look_again
        self._flows = flows
        self._reported = False
        self._tasks: set[asyncio.Task[None]] = set()

    def next_change(self) -> asyncio.Event:
        """Take it before looking at the store, and wait for it afterwards."""
        return self._flows.moved

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and (error := task.exception()):
            self.bug(error)

    def bug(self, error: BaseException) -> str:
        """Record it, and return what to tell whoever waits."""
        log.error("The mesh link hit a bug", exc_info=error)
        self.health.task(TASK, repr(error))
        return "Neural Bridge hit a bug: outcome unknown. The details are in that hub's logs/ folder."

    async def end_all(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=0.1)

    def report(self, problem: str = "") -> None:
        mesh = self.services.mesh
        if mesh.down != bool(problem) or not self._reported:
            log.info("%s", problem or f"This hub is on the mesh as {self.bridge.instance}")
        # Each failure counts towards an alert.
        if problem or mesh.down or not self._reported:
            self.health.task(TASK, problem)
        mesh.down, self._reported = bool(problem), True

    async def insist(self, attempt: Callable[[], Awaitable[_Result]]) -> _Result:
        """Try until it works. Each attempt must be safe to repeat."""
        pause = 0.1
        while True:
            try:
                return await attempt()
            except Retryable as error:
                self.report(str(error))
            except Fixable as error:
                self.report(str(error))
                self.health.alert(str(error))
            except Exception as error:  # noqa: BLE001 (chat must go on)
                self.bug(error)
                await asyncio.sleep(60)
            pause = min(pause * 2, LONGEST_PAUSE)
            await asyncio.sleep(pause * random.uniform(0.5, 1))
