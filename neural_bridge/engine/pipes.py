"""The SDK's line to one `claude` process."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, CLIConnectionError, Transport
from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport

from neural_bridge.children import Children

log = logging.getLogger(__name__)


class Pipes(Transport):
    """Replaces the SDK's own, which gives the child our whole environment and our process group."""

    def __init__(self, options: ClaudeAgentOptions, env: Mapping[str, str], children: Children) -> None:
        # Private to the SDK, and safe to call because its version is pinned.
        self._argv = SubprocessCLITransport("", options)._build_command()
        self._env = {**env, "CLAUDE_CODE_ENTRYPOINT": "sdk-py"}
        self._cwd = Path(options.cwd or "")
        self._children = children
        self._process: asyncio.subprocess.Process | None = None
        self.patience = 0.0
        """How long `close` waits for the process to save its transcript and exit."""
        self.last_result: dict[str, Any] = {}
        self.last_complaint = ""
        self.session = ""

    @property
    def started(self) -> bool:
        return self._process is not None

    async def connect(self) -> None:
        self._process = await self._children.spawn(self._argv, self._env, self._cwd)
        self._stderr = asyncio.create_task(self._log_stderr())

    async def _log_stderr(self) -> None:
        assert self._process and self._process.stderr
        async for line in self._process.stderr:
            self.last_complaint = line.decode(errors="replace").strip() or self.last_complaint
            log.info("claude: %r", self.last_complaint)

    async def write(self, data: str) -> None:
        assert self._process and self._process.stdin
        if self._process.stdin.is_closing():
            raise CLIConnectionError("claude has exited")
        self._process.stdin.write(data.encode())
        # A process that has just died is reported by the reading side, with its reason.
        with suppress(ConnectionError):
            await self._process.stdin.drain()

    async def read_messages(self) -> AsyncIterator[dict[str, Any]]:
        assert self._process and self._process.stdout
        async for line in self._process.stdout:
            if line.startswith(b"{") and line.endswith(b"\n"):
                message = json.loads(line)
                self.session = message.get("session_id") or self.session
                if message.get("type") == "result":
                    self.last_result = message
                yield message
        await asyncio.wait([self._stderr], timeout=1)
        raise CLIConnectionError("claude has exited")

    async def end_input(self) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.close()

    async def close(self) -> None:
        await self.end_input()
        if self._process:
            await self._children.end(self._process, self.patience)

    def kill(self) -> None:
        if self._process and self.is_ready():
            self._process.kill()

    def is_ready(self) -> bool:
        return self._process is not None and self._process.returncode is None
