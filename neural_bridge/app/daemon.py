"""The daemon: start, supervise, stop."""

import asyncio
import logging
import os
import pkgutil
import signal
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from neural_bridge import telemetry
from neural_bridge.app.hub import POLL, Hub
from neural_bridge.app.wiring import work
from neural_bridge.core.observed import Note
from neural_bridge.core.sentinel import Sentinel
from neural_bridge.errors import Fixable
from neural_bridge.model import Transport
from neural_bridge.store.failures import StoreFailure
from neural_bridge.tokens import find_tokens
from neural_bridge.transports import PLATFORMS
from neural_bridge.transports.crew import Core, Crew

log = logging.getLogger(__name__)

# With the wait for delivery, this stays under the 30 seconds that the service template allows.
DRAIN_SECONDS = 20.0
_READ_BYTES = 32 * 1024
_READERS = (
    "selector_events._SelectorTransport",
    "unix_events._UnixReadPipeTransport",
    "sslproto.SSLProtocol",
)


def _read_in_small_pieces() -> None:
    """asyncio takes 256 KiB for each read. No gap in a used heap is that wide, so it would keep growing."""
    for reader in _READERS:
        pkgutil.resolve_name(f"asyncio.{reader}").max_size = _READ_BYTES


class Daemon:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._note: Note | None = None

    async def run(
        self, store_failed: Callable[[StoreFailure], object], pulse: Callable[[], Coroutine[Any, Any, None]]
    ) -> None:
        """Until SIGTERM or SIGINT. The first gives running turns a while to end; a second does not."""
        _read_in_small_pieces()
        await self._become_the_daemon()
        self._hub.store.halt_on_failure(store_failed)
        (seal := self._hub.store.seal(self._hub.home.run / "seal")).open()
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
            watchers = [
                Sentinel(self._hub.store, self._hub.health, self._hub.home).run(),
                self._record_telemetry(),
                seal.check_later(),
                pulse(),
            ]
            watching = [group.create_task(watcher) for watcher in watchers]
            jobs = group.create_task(self._work_when_free(crews, stop, after=logins_tried))
            await signals.get()
            log.info("Stopping")
            stop.set()
            self._hub.store.halt_on_failure()
            second = group.create_task(signals.get())
            await asyncio.wait([jobs, second], timeout=DRAIN_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            jobs.cancel()
            second.cancel()
            await asyncio.wait([jobs])
            for task in (bots, *watching):
                task.cancel()
        seal.close()

    async def _record_telemetry(self) -> None:
        if path := os.environ.get(telemetry.VARIABLE, "").strip():
            from neural_bridge.telemetry.recorder import Recorder

            advisors, report = (
                self._hub.config.settings.council.advisors,
                partial(self._hub.health.task, "Telemetry"),
            )
            recorder = Recorder(Path(path), self._hub.roster, advisors, self._hub.store.conditions, report)
            self._note, self._hub.health.bot_changed = recorder.note, recorder.wake
            await recorder.run()

    async def _crews(self) -> tuple[list[Crew[Any]], list[str]]:
        """The platforms on which some agent has a token, and what keeps any bot from starting."""
        core = Core(
            self._hub.config.settings, self._hub.roster, self._hub.router, self._hub.health, self._hub.store
        )
        crews, problems, gone = [], [], []
        self._hub.health.start_afresh()
        for platform, where in PLATFORMS.items():
            tokens, unreadable = await find_tokens(platform, agents := self._hub.roster.addressable())
            problems += [problem for problem in unreadable if problem not in problems]
            owners, served = getattr(core.settings, platform).owner_ids, f"served.{platform}"
            if tokens and owners:
                crews.append(pkgutil.resolve_name(where)(core, tokens))
                core.store.marks.set(served, 1)
                for agent in agents:
                    if agent in tokens:
                        core.store.marks.set(f"{served}.{agent}", 1)
                    elif not unreadable and core.store.marks.get(f"{served}.{agent}", 0):
                        gone.append(f"{platform.title()} {agent}")
            elif owners and not unreadable and core.store.marks.get(served, 0):
                problems.append(
                    f"No {platform.title()} token is found any more. Run `neural-bridge setup`, or take "
                    f"`{platform}` out of {self._hub.home.config}."
                )
            elif tokens:
                cure = f"Add `{platform}: {{owner_ids: [YOUR_USER_ID]}}` to {self._hub.home.config}."
                problems.append(self._hub.config.problems.get(platform) or f"Nobody is to be obeyed. {cure}")
        for problem in problems if crews else ():
            log.error("%s", problem)
        if crews or not problems:
            self._hub.health.starting(" ".join(problems))
        self._hub.health.tokens_gone(gone)
        return crews, problems

    async def _become_the_daemon(self) -> None:
        # A terminal session that looks for a daemon holds the lock for an instant.
        for _ in range(5):
            if self._hub.daemon_lock.take():
                self._hub.is_daemon = True
                return
            await asyncio.sleep(0.02)
        holder = self._hub.daemon_lock.holder()
        raise Fixable(f"A daemon (process {holder}) already serves {self._hub.home.root}. Stop it.")

    async def _work_when_free(
        self, transports: Sequence[Transport], enough: asyncio.Event, after: Callable[[], Awaitable[object]]
    ) -> None:
        if not self._hub.jobs_lock.take():
            log.info("Waiting for process %s, a terminal session, to hand over", self._hub.jobs_lock.holder())
            while not self._hub.jobs_lock.take():
                if enough.is_set():
                    return
                await asyncio.sleep(POLL)
        await work(self._hub, transports, enough, after, note=self._note)
