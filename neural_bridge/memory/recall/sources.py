"""Which files are searched, and under which labels."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Self

from neural_bridge.folders import Declared
from neural_bridge.home import BUNDLED_CHARTERS, Home, folded, replace_text
from neural_bridge.markdown import literal
from neural_bridge.model import Folder
from neural_bridge.store.recall import bits, labels_from

LARGEST_PAGE = 30_000_000
PARTLY = "+"
"""Follows the stamp of a large file that is not yet indexed to its end."""


def cache(home: Home) -> Path:
    return home.root / ".index"


def index_path(home: Home) -> Path:
    return cache(home) / "recall.db"


def stamp(status: os.stat_result) -> str:
    # Sync tools put the modification time back. Nothing can do that to the change time.
    return f"{status.st_ctime_ns} {status.st_size} {status.st_ino}"


def stamp_of(path: bytes | str | Path) -> str | None:
    try:
        return stamp(os.stat(path))  # noqa: PTH116 (a Path costs more than the call)
    except OSError:
        return None


def rules_stamp(home: Home) -> str:
    """Changes with the config and with any charter."""
    paths = [str(home.config)]
    for folder in (home.agents, BUNDLED_CHARTERS):
        with suppress(OSError):
            paths += sorted(entry.path for entry in os.scandir(folder))
    return hashlib.sha256(ascii([(path, stamp_of(path)) for path in paths]).encode()).hexdigest()


@dataclass(frozen=True)
class Rules:
    """What the config and the charters say. A copy lies beside the index, for those with no time to parse."""

    home: Home
    stamp: str = ""
    searched: tuple[Path, ...] = ()
    declared: tuple[Folder, ...] = ()
    complete: bool = False
    """If not, any file of the owner's folders may be outside and private."""
    semantic: bool = False
    agents: Sequence[str] = ()
    """Their ids and display names, in lower case."""

    @classmethod
    def saved(cls, home: Home) -> Self | None:
        """The copy, if it is still true."""
        with suppress(OSError, ValueError, TypeError):
            made, searched, declared, *rest = json.loads((cache(home) / "rules.json").read_bytes())
            if made == rules_stamp(home):
                folders = tuple(Folder(Path(path), labels_from(labels)) for path, labels in declared)
                return cls(home, made, tuple(map(Path, searched)), folders, *rest)
        return None

    def save(self) -> None:
        declared = [(folder.path, bits(folder.labels)) for folder in self.declared]
        fields = [self.stamp, self.searched, declared, self.complete, self.semantic, self.agents]
        replace_text(cache(self.home) / "rules.json", json.dumps(fields, default=str))

    @property
    def wants_model(self) -> bool:
        """Other extras bring the model's runtime too. Only `semantic` brings numkong."""
        return self.semantic and find_spec("numkong") is not None

    @cached_property
    def _declared(self) -> Declared:
        return Declared(self.home, self.declared)

    @cached_property
    def _labels_by_folder(self) -> dict[bytes, int]:
        return {}

    @cached_property
    def _single_files(self) -> frozenset[bytes]:
        return frozenset(bytes(each.path).lower() for each in self.declared if each.path.suffix)

    @cached_property
    def _home_prefix(self) -> bytes:
        return bytes(self.home.root) + b"/"

    @cached_property
    def _our_prefixes(self) -> tuple[bytes, ...]:
        return bytes(self.home.knowledge) + b"/", bytes(self.home.daily_logs) + b"/"

    @cached_property
    def _searched_prefixes(self) -> tuple[bytes, ...]:
        return tuple(bytes(root).rstrip(b"/") + b"/" for root in self._outer_folders)

    @cached_property
    def _closed(self) -> list[Path]:
        """Never searched as the owner's folders, wherever they may have been linked to."""
        home = self.home
        inner = (home.knowledge, home.daily_logs, home.workspace, home.agents, home.reports, home.logs)
        return [folder.resolve() for folder in (*inner, home.private)]

    @cached_property
    def _outer_folders(self) -> list[Path]:
        closed = [folded(folder) for folder in self._closed]
        return sorted(
            path
            for path in set(self.searched)
            if folded(path) != folded(self.home.root) and not any(map(folded(path).is_relative_to, closed))
        )

    def is_ours(self, path: bytes) -> bool:
        return path.startswith(self._our_prefixes)

    def is_searched(self, path: bytes) -> bool:
        return self.is_ours(path) or (path + b"/").startswith(self._searched_prefixes)

    def labels(self, path: bytes) -> int:
        """As declared for a file of the owner's folders."""
        name = path if path.lower() in self._single_files else path.rpartition(b"/")[0]
        if name not in self._labels_by_folder:
            self._labels_by_folder[name] = bits(self._declared.labels(Path(os.fsdecode(name))))
        return self._labels_by_folder[name]

    def title(self, path: Path) -> str | None:
        """What a header calls the file. None if it is not one to search."""
        home = self.home
        if path.suffix.lower() != ".md":
            return None
        if self.is_ours(bytes(path)):
            inner = path.relative_to(home.root)
            kept_out = (bytes(path).lower() + b"/").startswith(self._kept_out)
            wanted = self.is_log(path) or (path.is_relative_to(home.knowledge) and not kept_out)
            return str(inner) if wanted and not any(part[0] == "." for part in inner.parts) else None
        name = bytes(path)
        for prefix in self._searched_prefixes:
            # A folder that holds the home does not lead into it.
            leaves = name.startswith(self._home_prefix) and not prefix.startswith(self._home_prefix)
            if (name + b"/").startswith(prefix) and not leaves:
                return os.fsdecode(name[prefix.rfind(b"/", 0, -1) + 1 :])
        return None

    def is_log(self, path: Path) -> bool:
        return path.parent.parent == self.home.daily_logs

    @cached_property
    def _kept_out(self) -> tuple[bytes, ...]:
        home = self.home
        return tuple(bytes(path).lower() + b"/" for path in (home.quarantine, home.history, home.index))

    @cached_property
    def _skipped(self) -> set[bytes]:
        closed = {bytes(path).lower() for path in (*self._closed, self.home.root)}
        return closed | {prefix[:-1] for prefix in self._kept_out}

    @property
    def roots(self) -> list[Path]:
        """Where a scan begins."""
        return [self.home.daily_logs, self.home.knowledge, *self._outer_folders]

    def walks(self, root: bytes, below: bytes) -> bool:
        """Whether a scan that begins at the root comes to the path that is the two joined."""
        steps = accumulate(below.lower().split(b"/")[1:], lambda *two: b"/".join(two), initial=root.lower())
        return b"/." not in below and self._skipped.isdisjoint(islice(steps, 1, None))

    def scan(self, problems: list[str]) -> dict[bytes, str]:
        """Each file to search, with its stamp."""
        home, skipped = self.home, self._skipped
        depth = bytes(home.daily_logs).count(b"/") + 2
        ours = [each for each in _walk(bytes(home.daily_logs), skipped) if each[0].count(b"/") == depth]
        found = {path: stamp(status) for path, status in chain(ours, _walk(bytes(home.knowledge), skipped))}
        for root in self._outer_folders:
            if not os.access(root, os.R_OK):
                problems.append(f"Cannot read the folder {root}. Mend or remove it in `memory.folders`.")
            elif not root.is_dir() and self.title(root):
                found[bytes(root)] = stamp_of(root) or ""
            for path, status in _walk(bytes(root), skipped):
                found[path] = stamp(status)
                if status.st_size > LARGEST_PAGE:
                    name = literal(os.fsdecode(path))
                    problems.append(
                        f"{name} is over {LARGEST_PAGE // 10**6} MB, so it is not searched. Split it."
                    )
        return found


def _walk(root: bytes, skipped: set[bytes]) -> Iterator[tuple[bytes, os.stat_result]]:
    """No link is followed: one that stays in the folder leads to what is found anyway."""
    folders = [root]
    while folders:
        # What vanishes or may not be read is as good as absent.
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                lowered = entry.path.lower()
                if entry.name.startswith(b".") or lowered in skipped:
                    continue
                if lowered.endswith(b".md") and entry.is_file(follow_symlinks=False):
                    try:
                        yield entry.path, entry.stat()
                    except FileNotFoundError:
                        continue
                elif entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
