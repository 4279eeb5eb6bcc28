"""The guard: no tool runs unless it says so. It keeps to the charter, and asks the watcher about labels."""

import asyncio
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from neural_bridge.engine.skills import PLUGIN
from neural_bridge.errors import Fixable
from neural_bridge.home import BUNDLED, Home, folded
from neural_bridge.markdown import literal
from neural_bridge.model import OUTSIDE, Agent
from neural_bridge.model.turn import TEAM_SERVER, Connector, Lookup, ToolUse, Watcher
from neural_bridge.redaction import redact
from neural_bridge.web import check_address

_OURS, _CONNECTORS = f"mcp__{TEAM_SERVER}__", "mcp__claude_ai_"
_FILE_TOOLS = {"Read": "Reading", "Write": "Writing", "Edit": "Editing", "Glob": "", "Grep": ""}
# Coding agents read these as instructions wherever the owner later opens one.
_INSTRUCTIONS = {"claude.md", "claude.local.md", "agents.md"}
_PROGRAM = (BUNDLED, Path(__file__).resolve().parents[1], Path(sys.prefix).resolve())


class Guard:
    def __init__(
        self,
        home: Home,
        agent: Agent,
        lookups: Iterable[Lookup],
        skills: Mapping[str, Path],
        private_hosts: Collection[str],
        connectors: Sequence[Connector] = (),
    ) -> None:
        self._home = home
        self._agent = agent
        self.skills = skills
        self._private_hosts = private_hosts
        self.built_in = [*agent.tools, *(["Skill"] if skills else [])]
        self._lookups = {f"mcp__{lookup.server}__{lookup.name}": lookup for lookup in lookups}
        self._connectors = {f"{_CONNECTORS}{each.name}__": each for each in connectors}

    def strays(self, listed: Collection[str]) -> set[str]:
        """How the tools that the CLI started with differ from those granted."""
        for prefix, connector in self._connectors.items():
            connector.offered(any(tool.startswith(prefix) for tool in listed))
        # The CLI loads all of an account's connectors or none, and drops a server's tool that it cannot use.
        extra = {tool for tool in listed if not (self._connectors and tool.startswith(_CONNECTORS))}
        needed = {*self.built_in, *(tool for tool in self._lookups if tool.startswith(_OURS))}
        return (extra - needed - self._lookups.keys()) | (needed - set(listed))

    async def check(self, tool: str, arguments: Mapping[str, Any], watcher: Watcher) -> ToolUse:
        """Raise Fixable, with a reason for the model, unless the call may run."""
        use = self._granted(tool, arguments)
        if _holds_secret(arguments):
            raise Fixable("That holds a secret, such as a token. Leave it out.")
        if tool in _FILE_TOOLS:
            use = await asyncio.to_thread(self._locate, use)
            await watcher.permit(use)
            verb = _FILE_TOOLS[tool]
            watcher.doing(
                f"{verb} {literal(Path(arguments['file_path']).name, 60)}" if verb else "Searching files"
            )
        elif tool == "WebFetch":
            await check_address(arguments["url"], self._private_hosts, resolve=False)
            await watcher.permit(use)
            host = await check_address(arguments["url"], self._private_hosts, resolve=True)
            watcher.saw(OUTSIDE)
            watcher.doing(f"Reading {literal(host, 60)}")
        elif tool == "WebSearch":
            watcher.saw(OUTSIDE)
            watcher.doing(f"Searching the web for {literal(arguments['query'], 60)}")
        elif tool == "Skill":
            name = arguments["skill"].removeprefix("/").removeprefix(f"{PLUGIN}:")
            if name not in self.skills:
                raise Fixable(f"The owner has no skill {name}.")
            watcher.doing(f"Using the skill {literal(name)}")
        else:
            await watcher.permit(use)
            ours, name = tool.startswith(_OURS), literal(tool.split("__", 2)[2])
            watcher.doing("Looking something up" if ours else f"Calling {name}")
        return use

    def _granted(self, tool: str, arguments: Mapping[str, Any]) -> ToolUse:
        if tool in self.built_in:
            return ToolUse(tool, arguments)
        if lookup := self._lookups.get(tool):
            return ToolUse(tool, arguments, labels=lookup.labels, changes=lookup.changes)
        for prefix, connector in self._connectors.items():
            name = tool.removeprefix(prefix)
            if name != tool and (connector.writes is None or name in (*connector.reads, *connector.writes)):
                return ToolUse(tool, arguments, labels=connector.labels, changes=name not in connector.reads)
        raise Fixable(f"Your charter does not grant {tool}.")

    def deny_rules(self) -> list[str]:
        """For the CLI, to keep out of a search what the guard would not let be read."""
        hidden = [folder.path for folder in self._agent.folders if not self._holds_home(folder.path)]
        hidden += [self._home.workspace, self._home.knowledge, *self.skills.values()]
        patterns = [f"{_pattern(self._home.quarantine)}/**", *(f"{_pattern(path)}/**/.*" for path in hidden)]
        return [f"Read(/{pattern})" for pattern in patterns]

    def _holds_home(self, path: Path) -> bool:
        return folded(self._home.root).is_relative_to(folded(path))

    def _locate(self, use: ToolUse) -> ToolUse:
        """The call with its real path, if the agent may touch that."""
        home, name = self._home, self._named(use)
        if not name.isprintable() or name != name.strip():
            raise Fixable("Use a plain file name, with no control characters and no spaces at its ends.")
        path = (home.workspace / Path(name).expanduser()).resolve()
        if folded(path).is_relative_to(folded(home.root)):
            # Even a granted folder that holds the home opens no more of it than this.
            folders, roots = [], [home.workspace] if use.writes else [home.workspace, home.knowledge]
        else:
            folders = [folder.path for folder in self._agent.folders]
            roots = [*folders, *([] if use.writes else self.skills.values())]
        inside = [path.relative_to(root).parts for root in roots if path.is_relative_to(root)]
        # Hidden files are where programs keep their keys and settings.
        if all(any(part.startswith(".") for part in parts) for parts in inside) or self._barred(use, path):
            raise Fixable(
                f"You may not {'write' if use.writes else 'read'} {name}. Work in {home.workspace}."
            )
        if self._holds_home(path):
            raise Fixable(f"{path} holds the team's own files. Search a folder inside it.")
        return ToolUse(use.tool, use.arguments, path, owners=any(map(path.is_relative_to, folders)))

    def _barred(self, use: ToolUse, path: Path) -> bool:
        home, name = self._home, folded(path)
        # Each of these may be a link to somewhere that a folder grants.
        barred = [home.quarantine, home.config, home.database, home.logs, home.daily_logs, home.private]
        if use.writes:
            if name.name in _INSTRUCTIONS or ".claude" in name.parts:
                return True
            barred += [home.knowledge, home.agents, *home.agents.glob("*"), *self.skills.values()]
            barred += [] if path.is_relative_to(home.workspace) else _PROGRAM
        return any(name.is_relative_to(folded(place.resolve())) for place in barred)

    def _named(self, use: ToolUse) -> str:
        if use.tool not in ("Glob", "Grep"):
            return str(use.arguments["file_path"])
        start = Path(use.arguments.get("path") or ".")
        if use.tool == "Glob":
            pattern = use.arguments["pattern"]
            if ".." in pattern:
                raise Fixable("A pattern may not hold `..`. Give the folder as `path`.")
            fixed = re.split(r"[*?\[{]", pattern)[0]
            start /= fixed[: fixed.rfind("/") + 1]
        return str(start)


def _holds_secret(value: object) -> bool:
    if isinstance(value, Mapping):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return any(map(_holds_secret, value))
    return isinstance(value, str) and redact(value) != value


def _pattern(path: Path) -> str:
    return re.sub(r"[\\*?\[\]()]", "?", str(path))
