"""The only wiring point: start, supervise, stop."""

import asyncio
import logging
import os
import pkgutil
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from neural_bridge import agenda, telemetry
from neural_bridge.actions import ACTIONS, journal
from neural_bridge.actions.base import Services
from neural_bridge.agents import Roster
from neural_bridge.children import Children
from neural_bridge.config import Config
from neural_bridge.core import errands, schedules, stubs
from neural_bridge.core.attachments import Attachments
from neural_bridge.core.completion import Completion
from neural_bridge.core.delivery import Delivery
from neural_bridge.core.flow import Flows
from neural_bridge.core.health import Health
from neural_bridge.core.observed import Note, Observed
from neural_bridge.core.parking import Parking
from neural_bridge.core.prompt import Prompts
from neural_bridge.core.remembering import Remembering
from neural_bridge.core.routing import Router
from neural_bridge.core.scheduler import Scheduler
from neural_bridge.core.sentinel import Sentinel
from neural_bridge.core.status import Status
from neural_bridge.core.turn import Turns
from neural_bridge.core.uploads import Uploads
from neural_bridge.core.worker import Worker
from neural_bridge.engine.pool import ClaudeEngine
from neural_bridge.errors import Fixable
from neural_bridge.files import Files
from neural_bridge.github import reading
from neural_bridge.github.client import Client
from neural_bridge.home import Home
from neural_bridge.locks import Bell, Lock
from neural_bridge.memory import vault_lookup, voice
from neural_bridge.memory.asking import Asker
from neural_bridge.memory.pipeline import Memory
from neural_bridge.mesh.access import Mesh
from neural_bridge.model import Conversation, Transport
from neural_bridge.servers import Servers, entries
from neural_bridge.speech import Speech
from neural_bridge.store import Store
from neural_bridge.store.failures import StoreFailure
from neural_bridge.tokens import find_tokens
from neural_bridge.transports import PLATFORMS
from neural_bridge.transports.crew import Core, Crew
from neural_bridge.transports.mesh import MeshTransport, linked
from neural_bridge.transports.terminal import TerminalTransport
from neural_bridge.transports.terminal.desk import Desk
from neural_bridge.workflows import COMMANDS, WORKFLOWS
from neural_bridge.workflows.chores import chores

log = logging.getLogger(__name__)

# With the wait for delivery, this stays under the 30 seconds that the service template allows.
DRAIN_SECONDS = 20.0
_POLL = 0.1


class Hub:
    """One home's team. Any number of processes may open it; the one with its lock runs the jobs."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.config = Config.load(home.config)
        self.roster = Roster(home.agents, self.config, actions=ACTIONS)
        self.store = Store(home.database)
        self._bell = Bell(home.run / "bell")
        self._jobs_lock = Lock(home.run / "jobs.lock")
        self._daemon_lock = Lock(home.run / "daemon.lock")
        self._is_daemon = False
        self.status = Status(self.store, self.config.settings, self.daemon_is_up)
        self.router = Router(
            self.store, self.roster, self.config.settings, self.status, COMMANDS, self._bell.ring
        )
        self._parking = Parking(self.store, self.config.settings)
        self._health = Health(self.store, self._bell.ring)
        self._note: Note | None = None

    def problems(self) -> list[str]:
        """What is wrong in the config and the charters, short of stopping everything."""
        return [
            *self.config.problems.values(),
            *self.roster.problems(),
            *entries(self.config, self.roster)[1],
        ]

    def desk(self, conversation: Conversation) -> Desk:
        return Desk(conversation, self.store, self.router, self._parking)

    @asynccontextmanager
    async def asker(self) -> AsyncIterator[Asker]:
        """For model calls that write no memory, and so need no lock."""
        engine = ClaudeEngine(self.home, self.config.settings, (), Children(self.store.children))
        try:
            yield Asker(engine, self.store)
        finally:
            await engine.close()

    def daemon_is_up(self) -> bool:
        return self._is_daemon or self._daemon_lock.taken()

    async def run_daemon(self, store_failed: Callable[[StoreFailure], object]) -> None:
        """Until SIGTERM or SIGINT. The first gives running turns a while to end; a second does not."""
        await self._become_the_daemon()
        self.store.halt_on_failure(store_failed)
        self.store.check()
        crews, problems = await self._crews()

        async def listen() -> None:
            reasons = [
                reason for each in await asyncio.gather(*(crew.run() for crew in crews)) for reason in each
            ]
            if reasons or problems:
                # Rather than look alive with no bot that can hear.
                raise Fixable("\n".join([*problems, *reasons]))
            log.warning("No agent has a Discord or Telegram token, so only the terminal is served")

        async def logins_tried() -> None:
            for crew in crews:
                await crew.logins_tried()

        signals: asyncio.Queue[int] = asyncio.Queue()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
        stop = asyncio.Event()
        async with asyncio.TaskGroup() as group:
            # The bots listen even while a terminal still has the lock: what they hear is queued.
            bots = group.create_task(listen())
            watchers = [Sentinel(self.store, self._health, self.home).run(), self._record_telemetry()]
            watching = [group.create_task(watcher) for watcher in watchers]
            jobs = group.create_task(self._work_when_free(crews, stop, after=logins_tried))
            await signals.get()
            log.info("Stopping")
            stop.set()
            self.store.halt_on_failure()
            second = group.create_task(signals.get())
            await asyncio.wait([jobs, second], timeout=DRAIN_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            jobs.cancel()
            second.cancel()
            await asyncio.wait([jobs])
            for task in (bots, *watching):
                task.cancel()

    async def _record_telemetry(self) -> None:
        if path := os.environ.get(telemetry.VARIABLE, "").strip():
            from neural_bridge.telemetry.recorder import Recorder

            advisors, report = self.config.settings.council.advisors, partial(self._health.task, "Telemetry")
            recorder = Recorder(Path(path), self.roster, advisors, self.store.conditions, report)
            self._note, self._health.bot_changed = recorder.note, recorder.wake
            await recorder.run()

    async def _crews(self) -> tuple[list[Crew[Any]], list[str]]:
        """The platforms on which some agent has a token, and what keeps any bot from starting."""
        core = Core(self.config.settings, self.roster, self.router, self._health, self.store)
        crews, problems = [], []
        self._health.start_afresh()
        for platform, where in PLATFORMS.items():
            tokens, unreadable = await find_tokens(platform, self.roster.addressable())
            problems += [problem for problem in unreadable if problem not in problems]
            if tokens and getattr(core.settings, platform).owner_ids:
                crews.append(pkgutil.resolve_name(where)(core, tokens))
            elif tokens:
                cure = f"Add `{platform}: {{owner_ids: [YOUR_USER_ID]}}` to {self.home.config}."
                problems.append(self.config.problems.get(platform) or f"Nobody is to be obeyed. {cure}")
        for problem in problems if crews else ():
            log.error("%s", problem)
            self._health.advise(problem, problem)
            self._health.alert(problem)
        return crews, problems

    async def _become_the_daemon(self) -> None:
        # A terminal session that looks for a daemon holds the lock for an instant.
        for _ in range(5):
            if self._daemon_lock.take():
                self._is_daemon = True
                return
            await asyncio.sleep(0.02)
        raise Fixable(
            f"A daemon (process {self._daemon_lock.holder()}) already serves {self.home.root}. Stop it."
        )

    @asynccontextmanager
    async def standing_in(self, *, lasting: bool = False) -> AsyncIterator[None]:
        """Run the terminal's jobs here for as long as no daemon does. A `lasting` session does chores too."""
        leaving = asyncio.Event()

        async def stand_in() -> None:
            while not leaving.is_set():
                if self.daemon_is_up() or not self._jobs_lock.take():
                    with suppress(TimeoutError):
                        await asyncio.wait_for(leaving.wait(), _POLL)
                    continue
                jobs = group.create_task(self._work([], leaving, lasting=lasting))
                while not (await asyncio.wait([jobs], timeout=_POLL * 5))[0]:
                    # The daemon's bots must not wait for a long turn here. It runs that turn again.
                    if self.daemon_is_up() and not jobs.cancelling():
                        jobs.cancel()

        with _ending_cleanly():
            async with asyncio.TaskGroup() as group:
                group.create_task(stand_in())
                yield
                leaving.set()

    async def _work_when_free(
        self, transports: Sequence[Transport], enough: asyncio.Event, after: Callable[[], Awaitable[object]]
    ) -> None:
        if not self._jobs_lock.take():
            log.info("Waiting for process %s, a terminal session, to hand over", self._jobs_lock.holder())
            while not self._jobs_lock.take():
                if enough.is_set():
                    return
                await asyncio.sleep(_POLL)
        await self._work(transports, enough, after)

    async def _work(
        self,
        transports: Sequence[Transport],
        enough: asyncio.Event,
        after: Callable[[], Awaitable[object]] | None = None,
        *,
        lasting: bool = True,
    ) -> None:
        """Run jobs until there have been `enough` and the running ones end, then give up the home's lock."""
        store, roster, settings = self.store, self.roster, self.config.settings
        children = Children(store.children)
        children.reap_orphans()
        github = Client(
            settings.github.repos, self.config.problems.get("github"), children, settings.github.project
        )
        files = Files(self.home, roster, settings, store.provenance)
        lookups = [
            reading.lookup(github, store.provenance, settings),
            stubs.lookup(store),
            schedules.lookup(store, settings.owner),
            vault_lookup.lookup(self.home, files, settings),
            voice.lookup(self.home, settings),
            agenda.lookup(settings, children),
            journal.lookup(journal.database(settings, self.home), store.provenance),
        ]
        servers = Servers(self.config, roster, self.home, children, store.marks, self._health.advise)
        engine = ClaudeEngine(self.home, settings, lookups, children)
        observed = Observed(engine, self._health, self._note)
        memory = Memory(self.home, settings, roster, store, observed)
        remembering = Remembering(memory, settings, self._health)
        lookups.append(remembering.lookup())
        services = Services(self.home, settings, roster, store, children, github, memory, Mesh(self.home))
        lookups.append(errands.lookup(services))
        chats = {transport.name: transport for transport in (TerminalTransport(store), *transports)}
        delivery = Delivery(store, [*chats.values(), MeshTransport(store, self._bell.ring)])
        flows = Flows(WORKFLOWS, services, delivery.transports, self._health, self._bell.ring)
        speaking = settings.voice
        speech = Speech(
            children,
            self.home.root,
            model=speaking.model,
            language=speaking.language,
            idle=speaking.keep_process,
            say_command=speaking.say_command,
        )
        attachments = Attachments(
            store, roster, self.home, delivery.transports, files, speech, children, self._health
        )
        prompts = Prompts(store, roster, settings, self.home)
        worker = Worker(
            store,
            attachments,
            Turns(store, roster, settings, prompts, files, observed, remembering, servers),
            flows,
            Completion(services, Uploads(store, settings, files, speech, self._health)),
            delivery,
            Scheduler(store, settings.owner, roster, chores(services) if lasting else None, WORKFLOWS, chats),
            self._parking,
            settings.max_parallel_turns,
        )
        draining = asyncio.create_task(enough.wait())
        draining.add_done_callback(lambda _: worker.drain())

        async def preload() -> None:
            if after:
                # Importing competes with the bots for the interpreter, and hearing comes first.
                await after()
                await asyncio.sleep(0.2)
            # A turn meets the same problem, and explains it.
            with suppress(Fixable):
                await engine.preload()

        preloading, indexing = asyncio.create_task(preload()), asyncio.create_task(remembering.keep_up())
        try:
            with self._bell.listening(worker.wake):
                async with linked(services, flows, self._health, enough, hosting=self._is_daemon):
                    await worker.run()
        finally:
            preloading.cancel()
            indexing.cancel()
            draining.cancel()
            try:
                await asyncio.gather(
                    engine.close(),
                    servers.close(),
                    speech.close(),
                    memory.recall.close(),
                    delivery.close(patience=5),
                )
            finally:
                self._jobs_lock.release()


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
