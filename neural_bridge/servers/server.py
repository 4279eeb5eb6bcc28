"""One MCP server: its tools as lookups, and a connection for as long as turns want one."""

from __future__ import annotations

import asyncio
import hashlib
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neural_bridge.children import Children
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.loading import load
from neural_bridge.markdown import literal, printable
from neural_bridge.model.turn import Lookup, Reading
from neural_bridge.schema import nearest
from neural_bridge.servers.entry import Entry
from neural_bridge.store.marks import Marks

if TYPE_CHECKING:
    from neural_bridge.servers.connection import Connection

# How long a turn waits for a server whose tools are not known yet, and for one that failed last time.
FIRST_WAIT = 20.0
LATER_WAIT = 4.0
_MAX_CHARACTERS = 24_000
_MAX_NAME = 64


class Server:
    """Its tools are remembered, so that the model can begin while it starts."""

    def __init__(
        self,
        name: str,
        entry: Entry,
        children: Children,
        marks: Marks,
        folder: Path,
        advise: Callable[[str], None],
    ) -> None:
        self.name = name
        self.entry = entry
        self.lookups: tuple[Lookup, ...] = ()
        self.problem = ""
        self._children = children
        self._marks = marks
        self._folder = folder
        self._advise = advise
        which = repr((entry.command, entry.args, entry.url))
        self._mark = f"mcp.tools.{name}.{hashlib.sha256(which.encode()).hexdigest()[:16]}"
        self._connection: Connection | None = None
        self._alive: set[asyncio.Task[None]] = set()
        self._turns = 0
        self._expiry: asyncio.TimerHandle | None = None
        self._offer(json.loads(marks.get(self._mark, "[]")))

    def hold(self) -> None:
        self._turns += 1
        if self._expiry:
            self._expiry.cancel()

    def release(self, keep: float) -> None:
        self._turns -= 1
        if not self._turns:
            self._expiry = asyncio.get_running_loop().call_later(keep, self._end)

    async def prepare(self) -> bool:
        """Start it, and say whether to offer its tools. This waits only if that cannot be known otherwise."""
        connection = await self._connect()
        if self.problem or not self.lookups:
            try:
                await asyncio.wait_for(connection.tried.wait(), LATER_WAIT if self.problem else FIRST_WAIT)
            except TimeoutError:
                self._failed("It has not finished starting.")
                return bool(self.lookups)
        return not self.problem

    async def close(self) -> None:
        self._end()
        if self._alive:
            for stuck in (await asyncio.wait(self._alive, timeout=3))[1]:
                stuck.cancel()

    def _end(self) -> None:
        if self._connection:
            self._connection.end()

    async def _connect(self) -> Connection:
        if not self._connection or self._connection.is_over:
            new = (await load(f"{__package__}.connection")).Connection
            if not self._connection or self._connection.is_over:
                self._connection = new(self.entry, self._children, self._folder, self._started, self._failed)
                assert self._connection
                self._alive.add(self._connection.task)
                self._connection.task.add_done_callback(self._alive.discard)
        return self._connection

    def _failed(self, problem: str) -> None:
        self.problem = problem
        self._advise(f"The MCP server {literal(self.name)} is down. {problem}")

    def _started(self, tools: list[dict[str, Any]]) -> None:
        if self._marks.set(self._mark, json.dumps(tools)):
            self._offer(tools)
        names = [tool["name"] for tool in tools]
        ours = f"The MCP server {literal(self.name)}"
        strays = (
            f"{ours} has no tool {literal(name)}. {literal(nearest(name, names))}"
            for name in (*self.entry.reads, *(self.entry.writes or ()))
            if name not in names
        )
        unusable = (
            f"{ours} describes {literal(tool['name'])} in a way that Claude cannot take, so it is left out."
            for tool in tools
            if not tool["schema"] and self.entry.offers(tool["name"])
        )
        self.problem = ""
        self._advise(" ".join([*strays, *unusable]))

    def _offer(self, tools: list[dict[str, Any]]) -> None:
        offered: dict[str, Lookup] = {}
        for tool in tools:
            if not (tool["schema"] and self.entry.offers(tool["name"])):
                continue
            changes = tool["name"] not in self.entry.reads
            name = re.sub(r"[^A-Za-z0-9_-]", "_", tool["name"])[: _MAX_NAME - len(f"mcp__{self.name}__")]
            while name in offered:
                name = name[:-5] + "_" + hashlib.sha256((name + tool["name"]).encode()).hexdigest()[:4]
            offered[name] = Lookup(
                *(name, printable(tool["about"]), tool["schema"]),
                partial(self._change if changes else self._read, tool["name"]),
                server=self.name,
                labels=self.entry.labels,
                changes=changes,
            )
        self.lookups = tuple(offered.values())

    async def _ready(self) -> Connection:
        connection = await self._connect()
        with suppress(TimeoutError):
            await asyncio.wait_for(connection.tried.wait(), self.entry.timeout)
        if not connection.is_up:
            raise Fixable(
                f"The server is down, so nothing was sent. {self.problem or 'It is still starting.'}"
            )
        return connection

    async def _read(self, tool: str, _turn: object, arguments: Mapping[str, Any]) -> Reading:
        try:
            try:
                return await self._call(await self._ready(), tool, arguments)
            except Retryable:
                return await self._call(await self._ready(), tool, arguments)
        except TimeoutError as error:
            raise Fixable(f"It did not answer within {self.entry.timeout:g} seconds.") from error

    async def _change(self, tool: str, _turn: object, arguments: Mapping[str, Any]) -> Reading:
        """Sent once. A session that has gone stale is found out first, while that is still harmless."""
        connection = await self._ready()
        try:
            await connection.ping()
        except (Retryable, TimeoutError):
            connection.end()
            connection = await self._ready()
        try:
            return await self._call(connection, tool, arguments)
        except (Retryable, TimeoutError) as error:
            why = str(error) or "It did not answer in time."
            raise Fixable(f"Outcome unknown. {why} Check there before asking again.") from error

    async def _call(self, connection: Connection, tool: str, arguments: Mapping[str, Any]) -> Reading:
        text, failed = await connection.call(tool, dict(arguments))
        text = printable(text)
        if len(text) > _MAX_CHARACTERS:
            text = f"{text[:_MAX_CHARACTERS]}\n\n[Cut for length. Ask for less.]"
        if failed:
            raise Fixable(f"It reported an error: {text}")
        # None of it counts as verbatim: a result may echo an address that the model made up.
        return Reading(text, self.entry.labels)
