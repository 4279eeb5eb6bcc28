"""One session with an MCP server, from its start to its end."""

import asyncio
import json
import logging
import re
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from os.path import expanduser
from pathlib import Path
from typing import Any, TypeVar

import anyio
import httpx
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from jsonschema import Draft202012Validator
from mcp import ClientSession, McpError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from neural_bridge.children import Children, environment
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.markdown import literal
from neural_bridge.servers.entry import Entry

log = logging.getLogger(__name__)
# It logs with a traceback the failures that we report.
logging.getLogger("mcp").setLevel(logging.CRITICAL)

# The first start of a `uvx` or `npx` command downloads the server.
START_SECONDS = 120
_MAX_TOOLS = 500
# The API refuses these there, or another draft than its own. The server checks its arguments itself.
_NOT_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "$schema")
# The second is what the SDK makes of a 404, which is how a restarted server answers an old session.
_GONE = (types.CONNECTION_CLOSED, 32600)

_Result = TypeVar("_Result")


class Connection:
    """The SDK's sessions must begin and end in one task, so each has its own."""

    def __init__(
        self,
        entry: Entry,
        children: Children,
        folder: Path,
        started: Callable[[list[dict[str, Any]]], None],
        failed: Callable[[str], None],
    ) -> None:
        self._entry = entry
        self._children = children
        self._folder = folder
        self._session: ClientSession | None = None
        self._complaint = ""
        self.tried = asyncio.Event()
        self.task = asyncio.create_task(self._run(started, failed))

    async def call(self, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        """The result as text, and whether the server calls it an error."""
        result = await self._ask(lambda session: session.call_tool(tool, arguments))
        text = "\n".join(map(_text, result.content))
        return text or json.dumps(result.structuredContent or {}, ensure_ascii=False), result.isError

    async def ping(self) -> None:
        # A refusal proves as much as an answer.
        with suppress(Fixable):
            await self._ask(ClientSession.send_ping)

    async def _ask(self, request: Callable[[ClientSession], Awaitable[_Result]]) -> _Result:
        """Fixable is the server's refusal. After Retryable or TimeoutError, it may have been done."""
        if not self._session:
            raise Retryable("The connection was lost.")
        asking = asyncio.ensure_future(request(self._session))
        try:
            # When a transport fails, the SDK may leave its requests waiting.
            await asyncio.wait(
                [asking, self.task], timeout=self._entry.timeout, return_when=asyncio.FIRST_COMPLETED
            )
            if asking.done():
                return asking.result()
        except McpError as error:
            if error.error.code not in _GONE:
                raise Fixable(f"It refused: {literal(error.error.message)}") from error
        except (anyio.ClosedResourceError, anyio.BrokenResourceError):
            pass
        except (RuntimeError, ValueError) as error:
            raise Retryable("Its answer could not be read.") from error
        else:
            if not self.task.done():
                raise TimeoutError
        finally:
            asking.cancel()
        self.end()
        raise Retryable("The connection was lost.")

    @property
    def is_up(self) -> bool:
        return self._session is not None

    @property
    def is_over(self) -> bool:
        return self.task.done() or bool(self.task.cancelling())

    def end(self) -> None:
        if not self.is_over:
            self.task.cancel()

    async def _run(
        self, started: Callable[[list[dict[str, Any]]], None], failed: Callable[[str], None]
    ) -> None:
        transport = self._http() if self._entry.url else self._stdio()
        try:
            async with transport as (reading, writing), ClientSession(reading, writing) as session:
                async with asyncio.timeout(START_SECONDS):
                    await session.initialize()
                    started(await _tools(session))
                self._session = session
                self.tried.set()
                await asyncio.Event().wait()
        except Exception as error:  # noqa: BLE001 (whatever a server does, the agent goes on)
            if self._complaint:
                log.warning("An MCP server's last words: %r", self._complaint)
            # Once it has been up, they may be of what it served.
            failed(_reason(error, "" if self._session else self._complaint))
        finally:
            self._session = None
            self.tried.set()

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[tuple[Any, Any]]:
        timeout = httpx.Timeout(10, read=None)
        client = await asyncio.to_thread(httpx.AsyncClient, headers=self._entry.headers, timeout=timeout)
        async with client, streamable_http_client(self._entry.url, http_client=client) as streams:
            yield streams[:2]

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[tuple[Any, Any]]:
        """In place of the SDK's own, whose child would outlive a crash of ours."""
        argv = [expanduser(word) for word in (*self._entry.command, *self._entry.args)]  # noqa: PTH111
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            process = await self._children.spawn(argv, environment() | self._entry.env, self._folder)
        except OSError as error:
            raise Fixable(f"Cannot run {literal(argv[0])}: {error.strerror}. Give its full path.") from error
        heard, reading = anyio.create_memory_object_stream[SessionMessage]()
        writing, said = anyio.create_memory_object_stream[SessionMessage]()
        try:
            async with heard, said, anyio.create_task_group() as group:
                group.start_soon(_hear, process, heard)
                group.start_soon(_say, process, said)
                group.start_soon(self._hear_complaints, process)
                yield reading, writing
        finally:
            assert process.stdin
            process.stdin.close()
            await self._children.end(process, patience=0.3)

    async def _hear_complaints(self, process: Process) -> None:
        assert process.stderr
        while chunk := await process.stderr.read(65_536):
            self._complaint = chunk.decode(errors="replace").strip().rpartition("\n")[2] or self._complaint


async def _hear(process: Process, heard: ObjectSendStream[SessionMessage]) -> None:
    assert process.stdout
    async for line in process.stdout:
        # Servers print banners there, though they must not.
        with suppress(ValueError):
            await heard.send(SessionMessage(types.JSONRPCMessage.model_validate_json(line)))
    raise Fixable(f"It exited with code {await process.wait()}.")


async def _say(process: Process, said: ObjectReceiveStream[SessionMessage]) -> None:
    assert process.stdin
    async for each in said:
        process.stdin.write(each.message.model_dump_json(by_alias=True, exclude_none=True).encode() + b"\n")
        # `_hear` reports its death, with the code.
        with suppress(ConnectionError):
            await process.stdin.drain()


async def _tools(session: ClientSession) -> list[dict[str, Any]]:
    tools: list[types.Tool] = []
    cursor = None
    while len(tools) <= _MAX_TOOLS:
        page = await session.list_tools(
            params=types.PaginatedRequestParams(cursor=cursor) if cursor else None
        )
        tools += page.tools
        if not (cursor := page.nextCursor):
            return await asyncio.to_thread(list, map(_described, tools))
    raise Fixable(f"It offers more than {_MAX_TOOLS} tools. Start it with fewer.")


def _described(tool: types.Tool) -> dict[str, Any]:
    """With no schema if Claude's API would not take it: one such tool makes it refuse the whole request."""
    rules = {key: rule for key, rule in tool.inputSchema.items() if key not in _NOT_AT_THE_TOP}
    schema = {"properties": {}, **rules, "type": "object"}
    usable = Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema) and all(
        re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII) for name in schema["properties"]
    )
    return {"name": tool.name, "about": tool.description or "", "schema": schema if usable else None}


def _text(part: types.ContentBlock) -> str:
    match part:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink():
            return f"{part.name}: {part.uri}"
    return f"[A part that is not text ({part.type}) is left out.]"


def _reason(error: BaseException, complaint: str) -> str:
    """Without the URL, which may hold a secret."""
    while isinstance(error, BaseExceptionGroup):
        error = next((each for each in error.exceptions if isinstance(each, Fixable)), error.exceptions[0])
    match error:
        case Fixable():
            return f"{error} {literal(complaint, 200)}".strip()
        case TimeoutError():
            return f"It did not start within {START_SECONDS} seconds."
        case httpx.HTTPStatusError():
            return f"It answered with HTTP {error.response.status_code}. Check its `url` and `headers`."
        case httpx.TransportError():
            return "It cannot be reached. Check that it runs, and its `url`."
        case McpError():
            return f"It refused to start a session ({literal(error.error.message, 100)}). Check its entry."
    return f"It failed with {type(error).__name__}. Check its entry in config.yaml."
