"""The MCP servers in config. The daemon is their client, so `claude` never holds their secrets."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from itertools import compress

from neural_bridge.agents import Roster
from neural_bridge.children import Children
from neural_bridge.config import Config
from neural_bridge.errors import Fixable
from neural_bridge.home import Home
from neural_bridge.markdown import literal
from neural_bridge.model import NOT_HERE
from neural_bridge.model.turn import Connector, Prompt
from neural_bridge.servers.entry import Entry
from neural_bridge.servers.server import Server
from neural_bridge.store.marks import Marks

_WHY = "`/status` tells the owner why."
_NO_CONNECTOR = (
    "`claude` did not offer the connector {}. Log in with a subscription, and connect it on claude.ai."
)


def entries(config: Config, roster: Roster) -> tuple[dict[str, Entry], list[str]]:
    """The sound entries, and what is wrong with the rest or with their grants."""
    sound, problems, named = {}, [], config.settings.mcp_servers
    granted = {name: agent.id for agent in roster.agents() for name in agent.mcp_servers}
    for name in named:
        try:
            sound[name] = Entry.load(config, name)
        except Fixable as problem:
            problems.append(f"The MCP server {literal(name)} is off. {problem}")
        if name not in granted:
            cure = f"Add `mcp_servers: [{name}]` to one under `agents` in config.yaml."
            problems.append(f"No agent has the MCP server {literal(name)}. {cure}")
    problems += [
        f"{agent} is granted {literal(name)}, which is not under `mcp_servers` in config.yaml. Add it there."
        for name, agent in granted.items()
        if name not in named
    ]
    return sound, problems


class Servers:
    def __init__(
        self,
        config: Config,
        roster: Roster,
        home: Home,
        children: Children,
        marks: Marks,
        advise: Callable[[str, str], None],
    ) -> None:
        self._settings = config.settings
        self._entries, problems = entries(config, roster)
        self._servers: dict[str, Server] = {}
        self._connectors: dict[str, Connector] = {}
        advise("MCP servers", " ".join(problems))
        for name, entry in self._entries.items():
            report = partial(advise, f"MCP server {name}")
            if entry.connector:
                self._connectors[name] = _connector(entry, report)
            else:
                self._servers[name] = Server(name, entry, children, marks, home.run / "mcp" / name, report)

    @asynccontextmanager
    async def serving(self, prompt: Prompt) -> AsyncIterator[Prompt]:
        """The prompt with the tools of its agent's servers, and a note on each that it must do without."""
        granted, alone = prompt.agent.mcp_servers, self._settings.owner_alone_reads(prompt.conversation)
        missing = {name: f"It is not set up. {_WHY}" for name in granted if name not in self._entries}
        missing |= {
            name: NOT_HERE
            for name in granted
            if name not in missing and self._entries[name].labels.private and not alone
        }
        usable = [name for name in granted if name not in missing]
        servers, keep = [self._servers[name] for name in usable if name in self._servers], 0.0
        for server in servers:
            server.hold()
        try:
            ready = await asyncio.gather(*(server.prepare() for server in servers))
            up = list(compress(servers, ready))
            # The reason may be in the server's own words, which this turn has no label for.
            missing |= {each.name: f"It is down. {_WHY}" for each in servers if each not in up}
            notes = (
                f"<note>You lack the MCP server {name}. {why} Say so if it matters.</note>\n"
                for name, why in missing.items()
            )
            yield replace(
                prompt,
                text="".join(notes) + prompt.text,
                lookups=tuple(lookup for each in up for lookup in each.lookups),
                connectors=tuple(self._connectors[name] for name in usable if name in self._connectors),
            )
            # Only now: a turn that is stopped takes with it the servers that no other turn is using.
            keep = self._settings.claude.keep_process
        finally:
            for server in servers:
                server.release(keep)

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers.values()))


def _connector(entry: Entry, advise: Callable[[str], None]) -> Connector:
    def offered(found: bool) -> None:
        advise("" if found else _NO_CONNECTOR.format(literal(entry.connector)))

    name = re.sub(r"[^A-Za-z0-9_-]", "_", entry.connector.removeprefix("claude.ai "))
    return Connector(name, entry.labels, entry.reads, entry.writes, offered)
