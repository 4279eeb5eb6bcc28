"""The labels of files: what their folders declare, and what the turns that wrote them had seen."""

import asyncio
import os
import re
from functools import reduce
from operator import or_
from pathlib import Path

from neural_bridge.agents import Roster
from neural_bridge.config import Settings
from neural_bridge.folders import LARGEST_WRITTEN, Declared, content_name
from neural_bridge.home import Home, folded
from neural_bridge.model import CLEAN, OUTSIDE, PRIVATE, Conversation, Folder, Labels
from neural_bridge.store.provenance import Provenance

_LONGEST_PATH = 4096
_NAME_END = re.compile(r"[:-]|$")


def _digest(path: Path) -> str:
    try:
        if path.is_file() and path.stat().st_size <= LARGEST_WRITTEN:
            return content_name(path.read_bytes())
    except (OSError, ValueError):
        pass  # Not a file that a tool could have read.
    return ""


def declared_folders(roster: Roster, settings: Settings) -> list[Folder]:
    """What any agent's charter says of a folder holds for all of them."""
    charters = roster.folders()
    return charters + [Folder(entry.path, entry.labels) for entry in settings.memory.folders]


def all_declared(roster: Roster) -> bool:
    """A charter that cannot be read may be the one that says what a folder holds."""
    return len(roster.agents()) == len(roster.ids())


class Files:
    def __init__(self, home: Home, roster: Roster, settings: Settings, provenance: Provenance) -> None:
        self._home = home
        self._roster = roster
        self._settings = settings
        self._provenance = provenance

    async def written(self, *paths: Path) -> Labels | None:
        """The worst labels of the turns that wrote these files. None if no agent did."""
        contents = await asyncio.to_thread(lambda: [_digest(path) for path in paths])
        names = [*contents, *(str(folded(path)) for path in paths)]
        found = [labels for name in names if (labels := self._provenance.labels(name))]
        return reduce(or_, found) if found else None

    async def labels(self, path: Path) -> Labels:
        return (await self.written(path) or CLEAN) | self._declared(path)

    async def labels_of_listed(self, listing: str) -> Labels:
        """The worst among the files that a search returned."""
        listed = await asyncio.to_thread(self._files_in, listing)
        return (await self.written(*listed) or CLEAN) | self._declared(*listed)

    def _files_in(self, listing: str) -> set[Path]:
        # A line is a name, or starts with one and goes on after a colon or a hyphen. Names hold those too.
        names = {
            line[: end.start()]
            for line in listing.split("\n")
            for end in _NAME_END.finditer(line[:_LONGEST_PATH])
        }
        paths = (self._home.workspace / name for name in names)
        return {path.resolve() for path in paths if os.path.isfile(path)}  # noqa: PTH113 (this one never raises)

    def holds_private(self, folder: Path) -> bool:
        """Whether anything private lies below it."""
        root = folded(folder)
        inner = [labels for path, labels in self._folders().folders if root in path.parents]
        written = self._provenance.marked_under(str(root)).values()
        return any(labels.private for labels in (*inner, *written))

    async def was_shown(self, path: Path, where: Conversation) -> bool:
        """Whether this very content was written there, or read there with the owner's tap."""
        content = await asyncio.to_thread(_digest, path)
        return bool(content and self._provenance.labels(f"{where.key} {content}"))

    async def shown(self, path: Path, where: Conversation) -> None:
        self._provenance.label(f"{where.key} {await asyncio.to_thread(_digest, path)}", CLEAN)

    def about_to_write(self, path: Path, labels: Labels) -> None:
        self._provenance.label(str(folded(path)), labels)

    async def wrote(self, path: Path) -> None:
        if content := await asyncio.to_thread(_digest, path):
            self._provenance.label(content, self._provenance.labels(str(folded(path))) or CLEAN)

    def _folders(self) -> Declared:
        return Declared(self._home, declared_folders(self._roster, self._settings))

    def _declared(self, *paths: Path) -> Labels:
        found = reduce(or_, map(self._folders().labels, paths), CLEAN)
        theirs = not all(path.is_relative_to(self._home.root) for path in paths)
        return found | OUTSIDE | PRIVATE if theirs and not all_declared(self._roster) else found
