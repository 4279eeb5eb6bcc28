"""The only wiring point: start, supervise, stop."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from neural_bridge.actions import ACTIONS
from neural_bridge.agents import Roster
from neural_bridge.children import Children
from neural_bridge.config import Config
from neural_bridge.core.completion import Completion
from neural_bridge.core.delivery import Delivery
from neural_bridge.core.parking import Parking
from neural_bridge.core.prompt import Prompts
from neural_bridge.core.routing import Router
from neural_bridge.core.turn import Turns
from neural_bridge.core.worker import Worker
from neural_bridge.engine.pool import ClaudeEngine
from neural_bridge.errors import Fixable
from neural_bridge.github import reading
from neural_bridge.github.client import Client
from neural_bridge.home import Home
from neural_bridge.locks import Bell, Lock
from neural_bridge.model import Conversation, Transport
from neural_bridge.store import Store
from neural_bridge.transports.terminal import TerminalTransport
from neural_bridge.transports.terminal.desk import Desk

log = logging.getLogger(__name__)

# With the wait for delivery, this stays under the 30 seconds that the service template allows.
DRAIN_SECONDS = 20.0
_POLL = 0.1


class Hub:
    """One home's team. Any number of processes may open it; the one with its lock runs the jobs."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.config = Config.load(home.config)
        self.roster = Roster(home.agents, self.config, actions=ACTIONS, lookups=[reading.NAME])
        self.store = Store(home.database)
        self._bell = Bell(home.run / "bell")
        self.router = Router(self.store, self.roster, self._bell.ring)
        self._parking = Parking(self.store, self.config.settings.owner)
        self._jobs_lock = Lock(home.run / "jobs.lock")
        self._daemon_lock = Lock(home.run / "daemon.lock")

    def problems(self) -> list[str]:
        """What is wrong in the config and the charters, short of stopping everything."""
        return [*self.config.problems.values(), *self.roster.problems()]

    def desk(self, conversation: Conversation) -> Desk:
        return Desk(conversation, self.store, self.router, self._parking)

    def daemon_is_up(self) -> bool:
        return self._daemon_lock.taken()

    async def run_daemon(self) -> None:
        """Until SIGTERM or SIGINT. The first lets running turns finish, for a while; a second does not."""
        from neural_bridge.transports.discord.transport import DiscordTransport

        await self._become_the_daemon()
        discord = DiscordTransport(
            self.config, self.roster, self.router, self._parking, self.store, self._bell.ring
        )
        signals: asyncio.Queue[int] = asyncio.Queue()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
        stop = asyncio.Event()
        async with asyncio.TaskGroup() as group:
            # The bots listen even while a terminal still has the lock: what they hear is queued.
            bots = group.create_task(discord.run())
            jobs = group.create_task(self._run_jobs([discord], stop.wait, after=discord.logins_tried))
            await signals.get()
            log.info("Stopping")
            stop.set()
            second = group.create_task(signals.get())
            await asyncio.wait([jobs, second], timeout=DRAIN_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            jobs.cancel()
            second.cancel()
            await asyncio.wait([jobs])
            bots.cancel()

    async def _become_the_daemon(self) -> None:
        # A terminal session that looks for a daemon holds the lock for an instant.
        for _ in range(5):
            if self._daemon_lock.take():
                return
            await asyncio.sleep(0.02)
        raise Fixable(
            f"A daemon (process {self._daemon_lock.holder()}) already runs for {self.home.root}. Stop it first."
        )

    @asynccontextmanager
    async def standing_in(self) -> AsyncIterator[None]:
        """Run the terminal's jobs in this process for as long as no daemon does."""
        leaving = asyncio.Event()

        async def relieved() -> None:
            while not (leaving.is_set() or self.daemon_is_up()):
                with suppress(TimeoutError):
                    await asyncio.wait_for(leaving.wait(), _POLL * 5)

        async def stand_in() -> None:
            while not leaving.is_set():
                if not self.daemon_is_up():
                    await self._run_jobs([], relieved)
                with suppress(TimeoutError):
                    await asyncio.wait_for(leaving.wait(), _POLL)

        async with asyncio.TaskGroup() as group:
            group.create_task(stand_in())
            yield
            leaving.set()

    async def _run_jobs(
        self,
        transports: Sequence[Transport],
        until: Callable[[], Awaitable[object]],
        after: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        """Take the home's lock when it is free, run jobs `until`, and then let the running ones end."""
        enough = asyncio.ensure_future(until())
        try:
            while not self._jobs_lock.take():
                if (await asyncio.wait([enough], timeout=_POLL))[0]:
                    return
            await self._work([TerminalTransport(self.store), *transports], enough, after)
        finally:
            enough.cancel()
            self._jobs_lock.release()

    async def _work(
        self,
        transports: Sequence[Transport],
        enough: "asyncio.Future[object]",
        after: Callable[[], Awaitable[object]] | None,
    ) -> None:
        store, roster, settings = self.store, self.roster, self.config.settings
        children = Children(store.children)
        children.reap_orphans()
        github = Client(settings.github.repos, self.config.problems.get("github"), children)
        engine = ClaudeEngine(self.home, settings.claude, [reading.lookup(github)], children)
        delivery = Delivery(store, transports)
        turns = Turns(store, roster, Prompts(store, roster, settings, self.home), engine)
        completion = Completion(store, roster, github, settings.turn_budget)
        worker = Worker(store, turns, completion, delivery, self._parking, settings.max_parallel_turns)
        enough.add_done_callback(lambda _: worker.drain())

        async def preload() -> None:
            if after:
                # Importing competes with the bots for the interpreter, and hearing comes first.
                await after()
                await asyncio.sleep(0.2)
            # A turn meets the same problem, and explains it.
            with suppress(Fixable):
                await engine.preload()

        preloading = asyncio.create_task(preload())
        try:
            with self._bell.listening(worker.wake):
                await worker.run()
        finally:
            preloading.cancel()
            await asyncio.gather(engine.close(), delivery.close(patience=5))
