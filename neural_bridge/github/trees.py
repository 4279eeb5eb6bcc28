"""A repository's files as they stand at one commit."""

from base64 import b64decode
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote

from neural_bridge.errors import Fixable
from neural_bridge.github.client import Client
from neural_bridge.github.writing import repeatable
from neural_bridge.markdown import literal

PLAIN_FILE = "100644"
_FILES = (PLAIN_FILE, "100755")
_MAX_BYTES = 500_000

Entry = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Snapshot:
    """It goes down a folder at a time: a whole tree may come truncated, and only trees give a file's mode."""

    client: Client
    repo: str
    branch: str
    commit: str
    tree: str
    _folders: dict[str, dict[str, Entry]] = field(default_factory=dict)

    @classmethod
    async def of_default_branch(cls, client: Client, repo: str) -> Self:
        branch = (await repeatable(client, "GET", f"repos/{repo}"))["default_branch"]
        head = (await repeatable(client, "GET", f"repos/{repo}/branches/{quote(branch)}"))["commit"]
        return cls(client, repo, branch, head["sha"], head["commit"]["tree"]["sha"])

    async def entry(self, path: str) -> Entry | None:
        entry: Entry | None = {"type": "tree", "sha": self.tree}
        for name in filter(None, path.split("/")):
            if entry and entry["type"] != "tree":
                raise Fixable(f"{literal(path)} lies below something that is not a folder.")
            entry = entry and (await self.listing(entry)).get(name)
        return entry

    async def listing(self, folder: Entry) -> dict[str, Entry]:
        if (sha := folder["sha"]) not in self._folders:
            found = await repeatable(self.client, "GET", f"repos/{self.repo}/git/trees/{sha}")
            self._folders[sha] = {entry["path"]: entry for entry in found["tree"]}
        return self._folders[sha]

    async def text(self, path: str, entry: Entry) -> str:
        if entry.get("mode") not in _FILES:
            raise Fixable(f"{literal(path)} is a folder, a link or a submodule.")
        if entry["size"] > _MAX_BYTES:
            raise Fixable(f"{literal(path)} is larger than {_MAX_BYTES:,} bytes.")
        blob = await repeatable(self.client, "GET", f"repos/{self.repo}/git/blobs/{entry['sha']}")
        try:
            return b64decode(blob["content"]).decode()
        except UnicodeDecodeError as error:
            raise Fixable(f"{literal(path)} is not UTF-8 text.") from error
