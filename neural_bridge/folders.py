"""What the config and the charters declare of the owner's folders. Light enough for the plugin's hook."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from neural_bridge.home import Home, folded
from neural_bridge.model import CLEAN, Folder, Labels

# No model writes a larger file.
LARGEST_WRITTEN = 2_000_000


def content_name(content: bytes) -> str:
    """By which a file is known again after the owner moves or copies it."""
    return "sha256:" + hashlib.sha256(content).hexdigest() if 0 < len(content) <= LARGEST_WRITTEN else ""


class Declared:
    def __init__(self, home: Home, folders: Iterable[Folder]) -> None:
        self._home = folded(home.root)
        self.folders = [(folded(folder.path), folder.labels) for folder in folders]

    def labels(self, path: Path) -> Labels:
        path, home, found = folded(path), self._home, CLEAN
        around = [(folder, labels) for folder, labels in self.folders if path.is_relative_to(folder)]
        if path.is_relative_to(home):
            around = [(folder, labels) for folder, labels in around if not home.is_relative_to(folder)]
        innermost = max((len(folder.parts) for folder, _ in around), default=0)
        for folder, labels in around:
            # A folder within a private one may be opened to the team. None within an outside one is ours.
            found |= labels if len(folder.parts) == innermost else Labels(origin=labels.origin)
        return found
