"""The wiki's pages: concepts with their history, the quarantine and the index."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml

from neural_bridge.home import Home, replace_text
from neural_bridge.markdown import FRONT_MATTER, without_front_matter
from neural_bridge.model import Labels

SLUG = re.compile(r"(?=.{2,60}$)[^\W_]+(-[^\W_]+)*")
LINK = re.compile(r"\[\[([^\[\]|#\n]+)[^\[\]\n]*\]\]")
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
    """An article with what the gate made of it."""

    slug: str
    article: str
    labels: Labels
    evidence: tuple[tuple[str, str], ...]
    """Each quote with its source: a path in the home, with `#^key` for an entry."""
    ruling: Ruling
    approved_by: str = ""

    def page(self, at: datetime, replaced: str = "") -> str:
        """A revision keeps what the page that it replaces had come from."""
        old = _front_matter(replaced)
        sources = old["sources"] if isinstance(old.get("sources"), list) else []
        approved_by = self.approved_by or old.get("approved_by")
        front = {
            "slug": self.slug,
            "verdict": self.ruling.verdict.value,
            "reason": self.ruling.reason,
            "checks_triggered": list(self.ruling.checks),
            "compiled_at": at.isoformat(timespec="seconds"),
            "origin": "outside" if old.get("origin") == "outside" else self.labels.origin.value,
            "audience": "private" if old.get("audience") == "private" else self.labels.audience.value,
            "sources": list(
                dict.fromkeys([*map(str, sources), *(link for _, link in self.evidence if link)])
            ),
        } | ({"approved_by": approved_by} if approved_by else {})
        keys = yaml.safe_dump(front, sort_keys=False, allow_unicode=True, width=2**20)
        return f"---\n{keys}---\n{self.article}\n"


def _front_matter(page: str) -> dict[str, Any]:
    """Nothing, if a hand edit has spoilt it. Lint reports that, and the history keeps it."""
    try:
        keys = yaml.safe_load(parts[2]) if (parts := FRONT_MATTER.match(page.removeprefix("\ufeff"))) else {}
    except (yaml.YAMLError, ValueError):
        return {}
    return keys if isinstance(keys, dict) else {}


def text_of(path: Path) -> str:
    """A page without its front matter, or nothing if there is no such page."""
    return without_front_matter(path.read_text("utf-8-sig", "replace")).strip() if path.is_file() else ""


class Wiki:
    def __init__(self, home: Home) -> None:
        self._home = home

    def slugs(self) -> list[str]:
        return sorted(entry.name[:-3] for entry in self._pages())

    def _pages(self) -> list[os.DirEntry[str]]:
        """A Path for each would cost more than the listing."""
        if not self._home.concepts.is_dir():
            return []
        return [entry for entry in os.scandir(self._home.concepts) if entry.name.endswith(".md")]

    def article(self, slug: str) -> str:
        return text_of(self._home.concepts / f"{slug}.md") if SLUG.fullmatch(slug) else ""

    def related(self, text: str, most: int = 30) -> list[str]:
        """The concepts whose slugs share the most with the text."""
        text = text.casefold()
        found = cache(lambda word: len(word) > 2 - (not word.isascii()) and word in text)
        shares = {slug: fmean(map(found, slug.casefold().split("-"))) for slug in self.slugs()}
        return sorted((slug for slug in shares if shares[slug]), key=lambda slug: -shares[slug])[:most]

    def promote(self, filing: Filing, at: datetime) -> None:
        """Safe to repeat."""
        path = self._home.concepts / f"{filing.slug}.md"
        old = path.read_text("utf-8", "surrogateescape") if path.exists() else ""
        history = self._home.history / filing.slug
        kept = (each.read_text("utf-8", "surrogateescape") for each in history.glob("*.md"))
        if old and text_of(path) != filing.article and old not in kept:
            replace_text(_unused(history, f"{at:%Y-%m-%d-%H%M%S}"), old)
        replace_text(path, filing.page(at, old))
        self.list_concepts()

    def set_aside(self, filing: Filing, at: datetime) -> None:
        """Safe to repeat. An earlier refusal under the same slug stays."""
        folder = self._home.quarantine / ("rejected" if filing.ruling.verdict is Verdict.REJECT else "")
        name = filing.slug if SLUG.fullmatch(filing.slug) else "unnamed"
        if not any(text_of(path) == filing.article for path in folder.glob(f"{name}*.md")):
            replace_text(_unused(folder, name), filing.page(at))

    def has_refused(self, slug: str, article: str, sources: Sequence[str]) -> bool:
        """Whether this very article, from these sources, is set aside."""
        return any(
            text_of(path) == article
            and _front_matter(path.read_text("utf-8", "replace")).get("sources") == [*dict.fromkeys(sources)]
            for path in self._home.quarantine.rglob(f"{slug}*.md")
        )

    def list_concepts(self) -> None:
        """Put the newest in the index, as many as keep it short. Recall finds the rest."""
        pages = sorted((-entry.stat().st_mtime, entry.path) for entry in self._pages())
        lines, room = [], _LIST_CHARACTERS
        for path in (Path(name) for _, name in pages):
            title = text_of(path).partition("\n")[0].lstrip("# ")[:80].replace("<!--", "")
            lines.append(f"- [[{path.stem}]] {title}")
            if (room := room - len(lines[-1]) - 1) < 0:
                lines[-1] = f"- and {len(pages) - len(lines) + 1} more in concepts/"
                break
        between_markers(self._home.index, "concepts", lines, "# Team wiki")


def between_markers(path: Path, name: str, lines: Sequence[str], title: str) -> None:
    """Replace our part of a page, and leave the rest as the owner wrote it."""
    block = "\n".join([f"<!-- {name} -->", *lines, f"<!-- /{name} -->"])
    old = path.read_text("utf-8", "surrogateescape") if path.exists() else title
    # Never from an opening marker whose closing one the owner has deleted.
    ours = f"<!-- {name} -->(?:(?!<!-- {name} -->).)*?<!-- /{name} -->"
    new, found = re.subn(ours, lambda _: block, old, flags=re.DOTALL)
    if new != old or not found:
        replace_text(path, new if found else f"{old.rstrip()}\n\n{block}\n")


def _unused(folder: Path, name: str) -> Path:
    path, number = folder / f"{name}.md", 1
    while path.exists():
        path = folder / f"{name}.{(number := number + 1)}.md"
    return path
