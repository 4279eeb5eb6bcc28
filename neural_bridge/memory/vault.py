"""The owner's own folders of notes: what is amiss in one, and its INDEX. No note is moved or changed."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from neural_bridge.errors import Fixable
from neural_bridge.home import Home, folded, replace_text
from neural_bridge.markdown import literal
from neural_bridge.memory import links
from neural_bridge.memory.duplicates import Duplicates
from neural_bridge.memory.links import Graph, Links
from neural_bridge.model import Agent

_START, _END = "<!-- notes -->", "<!-- /notes -->"
# From the last start before the end, so that a stray marker takes in nothing of the owner's.
_BLOCK = re.compile(rf"{_START}((?:(?!{_START}).)*?){_END}", re.DOTALL)
_OUR_LINE = re.compile(r"- \[\[(?:.*/)?([^/]+)\|\1\]\]|### .*/|Not listed: [\d,]+ more\.")
_UNLINKABLE = re.compile(r"[\[\]|#^<>`\\\x00-\x1f\ud800-\udfff]|%%|\$\$")
# These are reached by date or by a command, are alike by design, and are meant to grow old.
_ROUTINE = re.compile(r"(^|/)(\d{4}-(\d\d-\d\d|W\d\d)\.md$|[\d_ .-]*(templates?|archived?)/)", re.IGNORECASE)
# As Syncthing, Dropbox, Nextcloud and Obsidian Sync name one.
_CONFLICT = re.compile(
    r"\.sync-conflict-[\w-]+(?=\.md$)| \([^()/]*conflicted copy[^/]*\)(?=\.md$)", re.IGNORECASE
)


def _ours(home: Home) -> list[Path]:
    """Any of these may be a link into a granted folder, which opens none of it."""
    return [path.resolve() for path in (home.root, home.knowledge, home.daily_logs, home.agents, home.logs)]


def folders_of(agent: Agent, home: Home, named: str = "") -> list[Path]:
    """The agent's folders, or the one that is `named` by its path or its last part."""
    ours = list(map(folded, _ours(home)))
    granted = [each.path for each in agent.folders if not any(map(folded(each.path).is_relative_to, ours))]
    if not granted:
        raise Fixable(
            f"No folder of notes is granted. Add `agents: {{{agent.id}: {{folders: [~/Notes]}}}}` to "
            "config.yaml in the home, and restart."
        )
    wanted = folded(Path(os.path.expanduser(named)))  # noqa: PTH111 (this one never raises)
    if chosen := [path for path in granted if not named or wanted in (folded(path), folded(Path(path.name)))]:
        return list(dict.fromkeys(chosen))
    raise Fixable(f"{literal(named)} is not a granted folder. Use one of: {', '.join(map(str, granted))}.")


def outermost(folders: Sequence[Path]) -> list[Path]:
    """A folder within another is part of the same vault, and its links may lead out of it."""
    return [path for path in folders if not any(other in path.parents for other in folders)]


@dataclass(frozen=True, slots=True)
class Finding:
    notes: Sequence[str]
    remark: str = ""


class Vault:
    """One reading of a folder. It takes seconds for a large one, so make it `apart`."""

    def __init__(self, root: Path, home: Home, *, compare: bool) -> None:
        if not os.access(root, os.R_OK | os.X_OK) or not root.is_dir():
            raise Fixable(f"{root} is not a folder that can be read. Check the agent's `folders`.")
        self.root = root
        files = links.files_in(root, _ours(home))
        # A link may lead to a file that no agent may read.
        notes = [name for name in files if links.is_note(name) and not os.path.islink(f"{root}/{name}")]  # noqa: PTH114
        self.index = next((name for name in files if name.lower() == "index.md"), "INDEX.md")
        self.changed: dict[str, float] = {}
        self._flaws: list[Finding] = []
        self._duplicates, graph = Duplicates(), Graph(sorted(files, key=lambda name: name.count("/")))
        for name in notes:
            note = links.read(root, name)
            if name == self.index:
                # Our own list would hide every orphan.
                note = replace(note, text="".join(_around_block(note.text)))
            graph.add(note)
            self.changed[name] = note.changed
            self._flaws += [Finding([name], note.flaw)] if note.flaw else []
            if compare and not _ROUTINE.search(name):
                self._duplicates.add(name, note.body)
        self._links: Links = graph.links()
        self._subjects = [name for name in notes if name != self.index and not _ROUTINE.search(name)]

    def audit(self, stale_before: float) -> dict[str, list[Finding]]:
        """In order of harm."""
        conflicts = [name for name in self.changed if _CONFLICT.search(name)]
        stale = sorted((self.changed[name], name) for name in self._subjects if self.changed[name])
        return {
            "conflicts": [Finding([name]) for name in conflicts],
            "broken_links": [
                Finding([name], f"links to {literal(target, 100)}")
                for name, target in self._links.broken
                # A template's links are filled in when it is used.
                if "{{" not in target and "<%" not in target
            ],
            "duplicates": [
                Finding(group[:5], f"and {len(group) - 5:,} more" * (len(group) > 5))
                for group in self._duplicates.groups()
            ],
            "unreadable": self._flaws,
            "orphans": [Finding([name]) for name in self._subjects if not self._links.incoming[name]],
            "stale": [Finding([name]) for changed, name in stale if changed < stale_before],
        }

    def index_page(self) -> "IndexPage":
        own = self._links.outgoing.get(self.index, set())
        names = (name for name in self._subjects if not (_UNLINKABLE.search(name) or _CONFLICT.search(name)))
        ranked = sorted(
            set(names) - own, key=lambda name: (-self._links.incoming[name], -self.changed[name], name)
        )
        return IndexPage(self.root / self.index, ranked, len(self.changed.keys() - {self.index} - own))


@dataclass(frozen=True, slots=True)
class IndexPage:
    path: Path
    starting_points: list[str]
    """What it could list, the most linked-to and then the newest first."""
    unlinked: int
    """How many notes the owner's part of it does not lead to."""

    def write(self, names: Sequence[str]) -> None:
        """With these of the starting points. Safe to repeat. Every line that the owner wrote stays."""
        path, others = self.path, self.unlinked - len(names)
        if path.is_symlink():
            raise Fixable(f"{path.name} is a link to another file. Make it a file of its own.")
        try:
            old = path.read_bytes().decode(errors="surrogateescape") if path.exists() else ""
            before, after = _around_block(old or "# Index\n")
            block = [
                _START,
                *_listing(names),
                *["", f"Not listed: {others:,} more."] * bool(others),
                _END,
            ]
            new = before + _newline(old).join(block) + after
            if new != old:
                mode = path.stat().st_mode if old else None
                replace_text(path, new)
                if mode:
                    path.chmod(mode)
        except OSError as error:
            raise Fixable(f"{path.name} cannot be written: {error.strerror}.") from error


@dataclass(frozen=True, slots=True)
class Excerpt:
    notes: int
    checks: dict[str, tuple[int, list[Finding]]]
    """How many findings each has, and those that were asked for."""


def excerpt(root: Path, home: Home, check: str | None, stale_before: float, part: slice) -> Excerpt:
    """Of one check, or of all."""
    vault = Vault(root, home, compare=check in (None, "duplicates"))
    found = vault.audit(stale_before)
    checks = {name: (len(each), each[part]) for name, each in found.items() if check in (None, name)}
    return Excerpt(len(vault.changed), checks)


def index_page(root: Path, home: Home) -> IndexPage:
    return Vault(root, home, compare=False).index_page()


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _around_block(index: str) -> tuple[str, str]:
    """The owner's text before our list and after it. What they wrote within it moves to just above."""
    newline = _newline(index)
    if not (block := _BLOCK.search(index)):
        return index + newline * (2 - index.endswith("\n")), newline
    added = [
        line for line in block[1].splitlines() if line.strip() and not _OUR_LINE.fullmatch(line.rstrip())
    ]
    return index[: block.start()] + newline.join([*added, "", ""] if added else []), index[block.end() :]


def _listing(names: Iterable[str]) -> list[str]:
    folders = defaultdict(list)
    for name in sorted(names, key=str.casefold):
        folders[name[: name.find("/") + 1]].append(f"- [[{name[:-3]}|{name[:-3].rpartition('/')[2]}]]")
    top = folders.pop("", [])
    return top + [line for folder, listed in folders.items() for line in ("", f"### {folder}", *listed)]
