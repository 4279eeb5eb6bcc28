"""What every command opens. All that runs jobs is in `wiring`, and is loaded only if this process must."""

import asyncio
import signal
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from neural_bridge import tokens
from neural_bridge.actions import ACTIONS
from neural_bridge.agents import Roster
from neural_bridge.config import Config
from neural_bridge.core.health import Health
from neural_bridge.core.parking import Parking
from neural_bridge.core.routing import Router
from neural_bridge.core.status import Status
from neural_bridge.home import Home
from neural_bridge.locks import Bell, Lock
from neural_bridge.model import Conversation
from neural_bridge.servers import entries
from neural_bridge.store import Store
from neural_bridge.transports.terminal.desk import Desk
from neural_bridge.workflows import COMMANDS

POLL = 0.1


class Hub:
    """One home's team. Any number of processes may open it; the one with its lock runs the jobs."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.config = Config.load(home.config)
        self.roster = Roster(home.agents, self.config, actions=ACTIONS)
        self.store = Store(home.database)
        self.bell = Bell(home.run / "bell")
        self.jobs_lock = Lock(home.run / "jobs.lock")
        self.daemon_lock = Lock(home.daemon_lock)
        self.is_daemon = False
        self.status = Status(self.store, self.config.settings, self.daemon_is_up)
        self.router = Router(
            self.store, self.roster, self.config.settings, self.status, COMMANDS, self.bell.ring
        )
        self.parking = Parking(self.store, self.config.settings)
        self.health = Health(self.store, self.bell.ring)

    def problems(self) -> list[str]:
        """What is wrong in the config and the charters, short of stopping everything."""
        return [
            *self.config.problems.values(),
            *self.roster.problems(),
            *tokens.strays(self.roster.addressable()),
            *entries(self.config, self.roster)[1],
        ]

    def desk(self, conversation: Conversation) -> Desk:
        return Desk(conversation, self.store, self.router, self.parking)

    def daemon_is_up(self) -> bool:
        return self.is_daemon or self.daemon_lock.taken()

    @asynccontextmanager
    async def standing_in(self, *, lasting: bool = False) -> AsyncIterator[None]:
        """Run the terminal's jobs here for as long as no daemon does. A `lasting` session does chores too."""
        leaving = asyncio.Event()

        async def stand_in() -> None:
            while not leaving.is_set():
                if self.daemon_is_up() or not self.jobs_lock.take():
                    with suppress(TimeoutError):
                        await asyncio.wait_for(leaving.wait(), POLL)
                    continue
                from neural_bridge.app.wiring import work

                jobs = group.create_task(work(self, [], leaving, lasting=lasting))
                while not (await asyncio.wait([jobs], timeout=POLL * 5))[0]:
                    # The daemon's bots must not wait for a long turn here. It runs that turn again.
                    if self.daemon_is_up() and not jobs.cancelling():
                        jobs.cancel()

        with _ending_cleanly():
            async with asyncio.TaskGroup() as group:
                group.create_task(stand_in())
                yield
                leaving.set()


@contextmanager
def _ending_cleanly() -> Iterator[None]:
    """On SIGTERM or SIGHUP, end the children and keep the jobs for later, and only then die of it."""
    loop, task, received = asyncio.get_running_loop(), asyncio.current_task(), []
    assert task

    def end(number: int) -> None:
        received.append(number)
        task.cancel()

    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, end, number)
    try:
        yield
    finally:
        for number in (signal.SIGTERM, signal.SIGHUP):
            loop.remove_signal_handler(number)
        if received:
            signal.raise_signal(received[0])
