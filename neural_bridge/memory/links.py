"""A folder of markdown notes and the links between them, read as Obsidian reads them."""

import os
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from neural_bridge.markdown import FRONT_MATTER, lines

_LONGEST_NOTE = 2_000_000
# The C parser is ten times as quick, but recurses without a limit.
_MOST_NESTING = 1_000
_CONTAINERS = re.compile(r"^(?:[ \t]*(?:>|[-*+] |\d+\. ))+ ?", re.MULTILINE)
_UNRENDERED = re.compile(
    r"``[^\n]{1,500}?``|`[^`\n]+`|<!--.*?(?:-->|\Z)|%%.*?(?:%%|\Z)|\$\$.*?\$\$|\\\[", re.DOTALL
)
_WIKILINK = re.compile(r"\[\[([^\[\]|#\n]++)[^\[\]\n]*+\]\](?!\()")
_MARKDOWN_LINK = re.compile(r"\]\((?:<([^<>\n]++)>|((?:[^\s()]|\([^\s()]*+\))++))(?: +\"[^\"\n]*\")?\)")
_ELSEWHERE = re.compile(r"[a-zA-Z][\w+.-]*:|//")


@dataclass(frozen=True, slots=True)
class Note:
    name: str
    """Its path below the root."""
    text: str
    body: str
    properties: dict[str, Any]
    """Its front matter, with keys in lower case and every value as text."""
    flaw: str
    """Why it, or its front matter, could not be read."""
    changed: float

    def listed(self, key: str) -> list[str]:
        """A property that may be one value or a list."""
        value = self.properties.get(key)
        values = value if isinstance(value, list) else [value]
        return [each.strip() for each in values if isinstance(each, str) and each.strip()]


def files_in(root: Path, skip: Collection[Path] = ()) -> list[str]:
    """Their paths below the root. Hidden ones are left out, and no link to a folder is followed."""
    found, skipped = [], {_key(str(path)) for path in skip}
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if name[0] != "." and _key(f"{folder}/{name}") not in skipped]
        below = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        found += [below + name for name in names if name[0] != "."]
    return sorted(found)


def is_note(name: str) -> bool:
    return name.lower().endswith(".md")


def read(root: Path, name: str) -> Note:
    path = f"{root}/{name}"
    try:
        if not os.path.isfile(path):  # noqa: PTH113 (a Path costs as much as the reading)
            return Note(name, "", "", {}, "it is not a file", 0)
        with open(path, encoding="utf-8-sig", errors="replace") as file:  # noqa: PTH123
            status = os.fstat(file.fileno())
            text = file.read(min(status.st_size, _LONGEST_NOTE))
    except OSError as error:
        return Note(name, "", "", {}, f"it cannot be read: {error.strerror}", 0)
    if not (parts := FRONT_MATTER.match(text)):
        unclosed = re.match(r"---\s*\n\w+:", text)
        return Note(
            name, text, text, {}, "its front matter is never closed" * bool(unclosed), status.st_mtime
        )
    return Note(name, text, parts[3], *_properties(parts[2]), status.st_mtime)


def _properties(front: str) -> tuple[dict[str, Any], str]:
    if sum(map(front.count, ("[", "{", "- -", "? "))) > _MOST_NESTING:
        return {}, "its front matter is too large"
    try:
        data = yaml.load(front, yaml.CBaseLoader)
    except yaml.YAMLError:
        return {}, "its front matter is not valid YAML"
    return ({key.lower(): value for key, value in data.items()} if isinstance(data, dict) else {}), ""


def targets(text: str) -> list[str]:
    """What a text links to or embeds, once each, without the heading, the block or the words shown."""
    if "[[" not in text and "](" not in text:
        return []
    if "```" in text or "~~~" in text:
        text = "\n".join(line.text for line in lines(_CONTAINERS.sub("", text)) if not line.fence)
    text = _UNRENDERED.sub(" ", text)
    # In a table, the bar before the words shown has a backslash.
    found = [target.removesuffix("\\") for target in _WIKILINK.findall(text)]
    addresses = (bracketed or bare for bracketed, bare in _MARKDOWN_LINK.findall(text))
    found += [unquote(each.partition("#")[0]) for each in addresses if not _ELSEWHERE.match(each)]
    return list(dict.fromkeys(filter(None, map(str.strip, found))))


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _endings(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.partition("/")[2]


@dataclass(frozen=True, slots=True)
class Links:
    incoming: Counter[str]
    """How many other notes link to each file."""
    outgoing: dict[str, set[str]]
    broken: list[tuple[str, str]]
    """A note, and a target of its that is not there."""


class Graph:
    """Takes notes one at a time, so that a large vault's text is never all in memory."""

    def __init__(self, files: Iterable[str]) -> None:
        """Where a link could mean several of these files, it means the one beside it, or else the first."""
        self._paths = {_key(name): name for name in files}
        self._endings: dict[str, str] = {}
        self._targets: dict[str, list[str]] = {}
        for key, name in self._paths.items():
            for ending in _endings(key):
                self._endings.setdefault(ending, name)

    def add(self, note: Note) -> None:
        self._targets[note.name] = targets(note.text)
        for alias in (*note.listed("aliases"), *note.listed("alias")):
            self._endings.setdefault(_key(alias), note.name)

    def resolve(self, source: str, target: str) -> str | None:
        key = _key(target)
        beside = posixpath.normpath(posixpath.join(_key(source.rpartition("/")[0]), key))
        key = key.lstrip("/")
        for table, name in ((self._paths, beside), (self._paths, key), (self._endings, key)):
            if found := table.get(f"{name}.md") or table.get(name):
                return found
        return None

    def links(self) -> Links:
        links = Links(Counter(), {}, [])
        for source, wanted in self._targets.items():
            found = {target: self.resolve(source, target) for target in wanted}
            links.outgoing[source] = {name for name in found.values() if name and name != source}
            links.incoming.update(links.outgoing[source])
            links.broken.extend((source, target) for target, name in found.items() if not name)
        return links
