"""Our end of a `worker` process: one request at a time, and a new process when the last has gone."""

import asyncio
import json
import sys
from asyncio.subprocess import Process
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from neural_bridge.children import Children, environment
from neural_bridge.errors import Fixable, Retryable

_PASSED_ON = ("HF_", "XDG_CACHE_HOME", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_NO_TELEMETRY = {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}


def last_line(stderr: bytes) -> str:
    return stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]


async def _tail(process: Process) -> bytes:
    """Keep stderr drained, since a full pipe would stop the process, and return its end."""
    assert process.stderr
    tail = b""
    while chunk := await process.stderr.read(1 << 16):
        tail = (tail + chunk)[-4096:]
    return tail


class Child:
    def __init__(self, children: Children, cwd: Path, idle: float) -> None:
        self._children = children
        self._cwd = cwd
        self._idle = idle
        self._busy = asyncio.Lock()
        self._closed = False
        self._process: Process | None = None
        self._stderr: asyncio.Task[bytes] | None = None

    async def ask(self, request: Mapping[str, object], progress: Callable[[str], None] | None = None) -> str:
        async with self._busy:
            try:
                kind, text = await self._exchange(request, progress)
            except BaseException:
                # Its answer would otherwise be taken for that of the next request.
                await self._end()
                raise
        if kind == "fixable":
            raise Fixable(text)
        if kind == "retryable":
            raise Retryable(text)
        return text

    async def close(self) -> None:
        self._closed = True
        await self._end()
        # Whoever was starting a process meanwhile ends it before letting go.
        async with self._busy:
            pass

    async def _exchange(
        self, request: Mapping[str, object], progress: Callable[[str], None] | None
    ) -> tuple[str, str]:
        # A process that leaves for idleness has not taken the request, so it is safe to send it again.
        # A new one waits for its first request however short `idle` is.
        if not (self._process and await self._offer(request)):
            await self._end()
            await self._start()
            await self._offer(request)
        while reply := await self._read():
            kind, text = reply
            if kind != "progress":
                return reply
            if progress:
                progress(text)
        raise Retryable(f"The speech process stopped ({await self._last_words()}). Try again.")

    async def _start(self) -> None:
        # -P, or a file in the working directory could stand in for a library.
        argv = [sys.executable, "-P", "-m", "neural_bridge.speech.worker", str(self._idle)]
        env = environment(*_PASSED_ON) | _NO_TELEMETRY
        if not self._closed:
            try:
                self._process = await self._children.spawn(argv, env, self._cwd)
            except OSError as error:
                raise Retryable(f"Cannot start the speech process: {error.strerror}. Try again.") from error
            self._stderr = asyncio.create_task(_tail(self._process))
        if self._closed:
            raise Retryable("Neural Bridge is stopping.")

    async def _offer(self, request: Mapping[str, object]) -> bool:
        """Whether the process took the request."""
        assert self._process and self._process.stdin
        if self._process.stdin.is_closing():
            return False
        with suppress(ConnectionError):
            self._process.stdin.write(f"{json.dumps(request)}\n".encode())
            await self._process.stdin.drain()
        return await self._read() is not None

    async def _read(self) -> tuple[str, str] | None:
        assert self._process and self._process.stdout
        line = await self._process.stdout.readline()
        if not line.endswith(b"\n"):
            return None
        kind, text = json.loads(line)
        return kind, text

    async def _last_words(self) -> str:
        assert self._process and self._stderr
        await self._children.end(self._process, patience=1)
        code = self._process.returncode or 0
        if code < 0:
            return f"signal {-code}"
        return last_line(await self._stderr) or f"exit code {code}"

    async def _end(self) -> None:
        if self._process:
            # Without its stdin it leaves at once, even if this call is cancelled too.
            assert self._process.stdin
            self._process.stdin.close()
            await self._children.end(self._process)
