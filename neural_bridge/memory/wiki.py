"""The wiki's pages: concepts with their history, the quarantine and the index."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path

import yaml

from neural_bridge.home import Home, replace_text
from neural_bridge.markdown import without_front_matter
from neural_bridge.model import Labels

SLUG = re.compile(r"(?=.{2,60}$)[^\W_]+(-[^\W_]+)*")
LINK = re.compile(r"\[\[([^\[\]|#\n]+)[^\[\]\n]*\]\]")
_LIST = re.compile(r"<!-- concepts -->.*?<!-- /concepts -->", re.DOTALL)
_LIST_CHARACTERS = 1_000


class Verdict(StrEnum):
    PROMOTE = "PROMOTE"
    QUARANTINE = "QUARANTINE"
    REJECT = "REJECT"


@dataclass(frozen=True, slots=True)
class Ruling:
    verdict: Verdict
    reason: str
    checks: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Filing:
    """An article with what the gate made of it. A source is a path in the home, with `#^key` for an entry."""

    slug: str
    article: str
    labels: Labels
    sources: Sequence[str]
    ruling: Ruling
    approved_by: str = ""

    def page(self, at: datetime) -> str:
        front = {
            "slug": self.slug,
            "verdict": self.ruling.verdict.value,
            "reason": self.ruling.reason,
            "checks_triggered": list(self.ruling.checks),
            "compiled_at": at.isoformat(timespec="seconds"),
            "origin": self.labels.origin.value,
            "audience": self.labels.audience.value,
            "sources": list(self.sources),
        } | ({"approved_by": self.approved_by} if self.approved_by else {})
        return f"---\n{yaml.safe_dump(front, sort_keys=False, allow_unicode=True, width=2**20)}---\n{self.article}\n"


def text_of(path: Path) -> str:
    """A page without its front matter, or nothing if there is no such page."""
    return without_front_matter(path.read_text("utf-8-sig", "replace")).strip() if path.is_file() else ""


class Wiki:
    def __init__(self, home: Home) -> None:
        self._home = home

    def slugs(self) -> list[str]:
        return sorted(path.stem for path in self._home.concepts.glob("*.md"))

    def article(self, slug: str) -> str:
        return text_of(self._home.concepts / f"{slug}.md") if SLUG.fullmatch(slug) else ""

    def promote(self, filing: Filing, at: datetime) -> None:
        """Safe to repeat."""
        path = self._home.concepts / f"{filing.slug}.md"
        if path.exists() and text_of(path) != filing.article:
            kept = _unused(self._home.history / filing.slug, f"{at:%Y-%m-%d-%H%M%S}")
            replace_text(kept, path.read_text("utf-8", "surrogateescape"))
        replace_text(path, filing.page(at))
        self.list_concepts()

    def set_aside(self, filing: Filing, at: datetime) -> None:
        """Safe to repeat. An earlier refusal under the same slug stays."""
        folder = self._home.quarantine / ("rejected" if filing.ruling.verdict is Verdict.REJECT else "")
        name = filing.slug if SLUG.fullmatch(filing.slug) else "unnamed"
        if not any(text_of(path) == filing.article for path in folder.glob(f"{name}*.md")):
            replace_text(_unused(folder, name), filing.page(at))

    def list_concepts(self) -> None:
        """Put the newest in the index, as many as keep it short. Recall finds the rest."""
        pages = sorted(self._home.concepts.glob("*.md"), key=lambda path: (-path.stat().st_mtime, path))
        lines, room = [], _LIST_CHARACTERS
        for path in pages:
            title = text_of(path).partition("\n")[0].lstrip("# ")[:80].replace("<!--", "")
            lines.append(f"- [[{path.stem}]] {title}")
            if (room := room - len(lines[-1]) - 1) < 0:
                lines[-1] = f"- and {len(pages) - len(lines) + 1} more in concepts/"
                break
        block = "\n".join(["<!-- concepts -->", *lines, "<!-- /concepts -->"])
        index = self._home.index
        old = index.read_text("utf-8", "surrogateescape") if index.exists() else ""
        new = _LIST.sub(lambda _: block, old) if _LIST.search(old) else f"{old.rstrip()}\n\n{block}\n"
        if new != old:
            replace_text(index, new)


def _unused(folder: Path, name: str) -> Path:
    path, number = folder / f"{name}.md", 1
    while path.exists():
        path = folder / f"{name}.{(number := number + 1)}.md"
    return path
