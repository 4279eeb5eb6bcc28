"""Child processes: an allowlisted environment, a process group each, and none left behind."""

import asyncio
import os
import signal
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from neural_bridge.store.marks import ChildLedger

_MAX_LINE_BYTES = 32 << 20
_BASICS = {
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "TMPDIR", "TMP", "TEMP"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
}


def environment(*prefixes: str) -> dict[str, str]:
    """The basics of our own environment, and the variables whose names start with one of `prefixes`."""
    prefixes += ("LC_",)
    return {name: value for name, value in os.environ.items() if name in _BASICS or name.startswith(prefixes)}


def _signal_group(pid: int, number: int) -> None:
    # macOS answers "not permitted" for a group that holds only zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, number)


@dataclass(frozen=True, slots=True)
class Exit:
    code: int
    stdout: bytes
    stderr: bytes


class Children:
    def __init__(self, ledger: ChildLedger) -> None:
        self._ledger = ledger
        self._watchers: dict[Process, asyncio.Task[None]] = {}

    async def spawn(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> Process:
        process = await asyncio.create_subprocess_exec(
            *argv,
            env=env,
            cwd=cwd,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
            limit=_MAX_LINE_BYTES,
        )
        self._watchers[process] = asyncio.create_task(self._watch(process))
        with suppress(psutil.NoSuchProcess):
            self._ledger.add(process.pid, psutil.Process(process.pid).create_time())
        return process

    async def _watch(self, process: Process) -> None:
        await process.wait()
        _signal_group(process.pid, signal.SIGKILL)
        del self._watchers[process]
        self._ledger.remove(process.pid)

    async def end(self, process: Process, patience: float = 0) -> None:
        """End the process and all that it started, after giving it `patience` seconds to exit by itself."""
        if not (watcher := self._watchers.get(process)):
            return
        for seconds, number in ((patience, signal.SIGTERM), (0.5, signal.SIGKILL)):
            await asyncio.wait([watcher], timeout=seconds)
            if watcher.done():
                return
            _signal_group(process.pid, number)
        await asyncio.wait([watcher], timeout=2)

    async def run(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: Path, *, stdin: bytes = b"", timeout: float
    ) -> Exit:
        process = await self.spawn(argv, env, cwd)
        try:
            async with asyncio.timeout(timeout):
                if not stdin and process.stdin:
                    process.stdin.close()
                stdout, stderr = await process.communicate(stdin or None)
                return Exit(await process.wait(), stdout, stderr)
        finally:
            await self.end(process)

    def reap_orphans(self) -> None:
        """Kill what a crashed run left. Its `claude` would otherwise finish the turn, tools and all."""
        for pid, started_at in self._ledger.all().items():
            with suppress(psutil.Error):
                # Process ids are reused, so the start time must match too.
                if abs(psutil.Process(pid).create_time() - started_at) < 2:
                    _signal_group(pid, signal.SIGKILL)
            self._ledger.remove(pid)
