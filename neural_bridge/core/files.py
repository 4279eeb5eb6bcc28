"""The labels of files: what their folders declare, and what the turns that wrote them had seen."""

import asyncio
import hashlib
from functools import reduce
from operator import or_
from pathlib import Path

from neural_bridge.agents import Roster
from neural_bridge.config import Settings
from neural_bridge.home import Home, folded
from neural_bridge.model import CLEAN, Folder, Labels
from neural_bridge.store.provenance import Provenance

# No model writes a larger file.
_LARGEST_WRITTEN = 2_000_000


def _digest(path: Path) -> str:
    """A name for the file's content, by which it is known again after the owner moves or copies it."""
    try:
        if path.is_file() and 0 < path.stat().st_size <= _LARGEST_WRITTEN:
            return "sha256:" + hashlib.sha256(path.read_bytes()).hexdigest()
    except (OSError, ValueError):
        pass  # Not a file that a tool could have read.
    return ""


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

    async def labels_of_listed(self, folder: Path, listing: str) -> Labels:
        """The worst among the files that a search of that folder returned."""
        # Matching names loosely, because a line does not show where a name with a colon ends.
        spelt = str(folded(Path(listing)))
        marked = [labels for name, labels in self.marked_under(folder).items() if name in spelt]
        listed = {self._home.workspace / line.partition(":")[0] for line in listing.split("\n")}
        return reduce(or_, marked, await self.written(*listed) or CLEAN)

    def marked_under(self, folder: Path) -> dict[str, Labels]:
        """What lies below that folder and is not clean, by its folded path from there."""
        root = folded(folder)
        marked = {Path(name): labels for name, labels in self._provenance.marked_under(str(root)).items()}
        for inner, labels in self._folders():
            if root in inner.parents:
                marked[inner] = labels | marked.get(inner, CLEAN)
        return {str(path.relative_to(root)): labels for path, labels in marked.items()}

    def about_to_write(self, path: Path, labels: Labels) -> None:
        self._provenance.label(str(folded(path)), labels)

    async def wrote(self, path: Path) -> None:
        if content := await asyncio.to_thread(_digest, path):
            self._provenance.label(content, self._provenance.labels(str(folded(path))) or CLEAN)

    def _folders(self) -> list[tuple[Path, Labels]]:
        """What any agent's charter says of a folder holds for all of them."""
        declared = [folder for agent in self._roster.agents() for folder in agent.folders]
        declared += [Folder(entry.path, entry.labels) for entry in self._settings.memory.folders]
        return [(folded(folder.path), folder.labels) for folder in declared]

    def _declared(self, path: Path) -> Labels:
        if path.is_relative_to(self._home.root):
            return CLEAN
        around = [
            (folder, labels) for folder, labels in self._folders() if folded(path).is_relative_to(folder)
        ]
        innermost = max((len(folder.parts) for folder, _ in around), default=0)
        found = CLEAN
        for folder, labels in around:
            # A folder within a private one may be opened to the team. Nothing within an outside one is ours.
            found |= labels if len(folder.parts) == innermost else Labels(origin=labels.origin)
        return found
