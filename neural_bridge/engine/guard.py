"""The guard: no tool runs unless it says so."""

import asyncio
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from neural_bridge.errors import Fixable
from neural_bridge.home import Home
from neural_bridge.markdown import literal
from neural_bridge.model import OUTSIDE, PRIVATE, Agent, Watcher

LOOKUP_SERVER = "team"
# Claude Code reads these as instructions or settings wherever the owner later opens it.
_NEVER_WRITTEN = {"claude.md", "claude.local.md", "agents.md", ".claude", ".mcp.json", ".git"}


def tool_names(agent: Agent) -> set[str]:
    """All that the agent's charter grants, as the CLI names it."""
    return {*agent.tools, *(f"mcp__{LOOKUP_SERVER}__{name}" for name in agent.lookups)}


def _folded(path: Path) -> Path:
    """As a Mac's disk compares names. Used only to refuse, so it cannot widen a root on another disk."""
    return Path(unicodedata.normalize("NFC", str(path)).casefold())


class Guard:
    def __init__(self, home: Home, agent: Agent) -> None:
        self._home = home
        self._agent = agent

    async def check(self, tool: str, arguments: Mapping[str, Any], watcher: Watcher) -> None:
        """Raise Fixable, with a reason for the model, unless the call may run."""
        if tool not in tool_names(self._agent):
            raise Fixable(f"Your charter does not grant {tool}.")
        match tool:
            case "Read" | "Write" | "Edit":
                path = await asyncio.to_thread(self._reach, arguments["file_path"], write=tool != "Read")
                self._label(path, watcher)
                watcher.doing(f"{'Reading' if tool == 'Read' else 'Writing'} {literal(path.name, 60)}")
            case "Glob" | "Grep":
                self._label(await asyncio.to_thread(self._search_root, tool, arguments), watcher)
                watcher.doing("Searching files")
            case "WebSearch":
                watcher.saw(OUTSIDE)
                watcher.doing(f"Searching the web for {literal(arguments['query'], 60)}")
            case "WebFetch":
                watcher.saw(OUTSIDE)
                watcher.doing(f"Reading {literal(urlsplit(arguments['url']).hostname or 'a page', 60)}")
            case _:
                watcher.doing(f"Looking up {tool.rpartition('__')[2]}")

    def _label(self, path: Path, watcher: Watcher) -> None:
        if not path.is_relative_to(self._home.root):
            watcher.saw(PRIVATE)

    def _reach(self, name: str, *, write: bool) -> Path:
        """The real path behind `name`, if the agent may touch it."""
        home = self._home
        path = (home.workspace / Path(name).expanduser()).resolve()
        folded = _folded(path)
        if folded.is_relative_to(_folded(home.root)):
            # Even a granted folder that holds the home opens no more of it than this.
            roots = [home.workspace] if write else [home.workspace, home.knowledge]
        else:
            roots = list(self._agent.folders)
        root = next((root for root in roots if path.is_relative_to(root)), None)
        if root is None or folded.is_relative_to(_folded(home.quarantine)):
            raise Fixable(f"You may not {'write' if write else 'read'} {name}. Work in {home.workspace}.")
        if write and _NEVER_WRITTEN.intersection(folded.parts):
            raise Fixable(f"No agent may write {name}: other programs take it as instructions.")
        return path

    def _search_root(self, tool: str, arguments: Mapping[str, Any]) -> Path:
        start = Path(arguments.get("path") or ".")
        if tool == "Glob":
            pattern = arguments["pattern"]
            if ".." in pattern:
                raise Fixable("A pattern may not hold `..`. Give the folder as `path`.")
            fixed = re.split(r"[*?\[{]", pattern)[0]
            start /= fixed[: fixed.rfind("/") + 1]
        path = self._reach(str(start), write=False)
        if _folded(self._home.root).is_relative_to(_folded(path)):
            raise Fixable(f"{path} holds the team's own files. Search a folder inside it.")
        return path
