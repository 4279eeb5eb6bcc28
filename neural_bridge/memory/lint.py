"""Checks the whole wiki in code, and reports to the owner. It changes no page."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum
from functools import cache
from pathlib import Path

from neural_bridge.home import Home, replace_text
from neural_bridge.markdown import as_id, literal, mentions
from neural_bridge.memory import daily_log, links
from neural_bridge.memory.duplicates import Duplicates
from neural_bridge.memory.imperatives import imperatives
from neural_bridge.memory.links import Graph, Note
from neural_bridge.memory.wiki import Verdict
from neural_bridge.model import OWNER, Audience, Origin

_STALE = timedelta(days=365)
_LISTED = 200
_CONCEPTS = "knowledge/concepts/"
_NOTES = ("knowledge/agents/", "private/agents/")
_REQUIRED = ("slug", "verdict", "compiled_at", "origin")


class Check(Enum):
    """Each with its title and its cure, the worst first."""

    IMPERATIVE = (
        "Orders aimed at an AI",
        "Agents read these pages as trusted. Remove each sentence, or quote it within one of your own.",
    )
    UNGATED = (
        "Concepts that skipped the gate",
        "Move each back to the quarantine. To vouch for one yourself, delete its front matter.",
    )
    FRONT_MATTER = ("Faulty front matter", "Mend it, or delete it to make the page your own.")
    LINK = ("Broken links", "Correct the link, or write the page.")
    SOURCE = ("Missing sources", "The evidence is gone. Check the concept, or forget it.")
    ROSTER = ("Roster drift", "These name an agent that is not on the team. Update or remove them.")
    DUPLICATE = ("Near-duplicates", "Merge each group into one page.")
    STALE = ("Stale sources", "Revise the concept or, if it still holds, set its `compiled_at` to today.")
    ORPHAN = ("Orphans", "No link leads to these, or from them to a concept. Recall still finds them.")


_SERIOUS = (Check.IMPERATIVE, Check.UNGATED)
_Finding = tuple[Check, str]


@dataclass(frozen=True, slots=True)
class Report:
    summary: str
    """Two lines. They quote no page, so they may be shown anywhere."""
    serious: bool
    path: Path


def lint(home: Home, agent_ids: Collection[str], now: datetime) -> Report:
    """It takes seconds on a large wiki, so the daemon calls it `apart`."""
    wiki = _Wiki(home, agent_ids, now if now.tzinfo else now.astimezone())
    found: dict[Check, list[str]] = {check: [] for check in Check}
    for check, text in wiki.findings():
        found[check].append(text)
    found = {check: texts for check, texts in found.items() if texts}
    total, serious = sum(map(len, found.values())), sum(len(found.get(check, ())) for check in _SERIOUS)
    headline = f"{_counted(len(wiki.pages), 'page')}, " + (
        f"{_counted(total, 'finding')}, {serious or 'none'} serious." if total else "nothing to mend."
    )
    page = [f"# Wiki lint, {now:%Y-%m-%d}", headline]
    for check, texts in found.items():
        title, cure = check.value
        listed = texts[:_LISTED] + [f"and {len(texts) - _LISTED:,} more"] * (len(texts) > _LISTED)
        page += [f"## {title}{' (serious)' * (check in _SERIOUS)}", cure, "- " + "\n- ".join(listed)]
    path = home.reports / f"lint-{now:%Y-%m-%d}.md"
    replace_text(path, "\n\n".join(page) + "\n")
    worst = "".join(f"{check.value[0]}: {len(texts):,}. " for check, texts in list(found.items())[:3])
    return Report(f"Wiki lint: {headline}\n{worst}See {path.relative_to(home.root)}.", bool(serious), path)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _page(name: str) -> str:
    """A link that opens it, unless its name cannot stand in one."""
    plain = literal(name) == name and not {"#", "^", "%"} & set(name)
    return f"[[{name[:-3]}]]" if plain else literal(name)


def _keys_in(log: Path) -> set[str]:
    """From the headings alone, since parsing every entry would be most of a lint."""
    headings = re.findall(r"\n(## .*)", "\n" + log.read_text("utf-8-sig", "replace"))
    return {line.rpartition("^")[2].strip() for line in headings if daily_log.is_heading(line)}


class _Wiki:
    def __init__(self, home: Home, agent_ids: Collection[str], now: datetime) -> None:
        self._home = home
        self._now = now
        self._agents = set(agent_ids)
        # An @name may be anyone's handle. It is an agent's only if one of that name has left something.
        left = {as_id(path.name) for top in (home.notes, home.daily_logs) for path in top.glob("*/")}
        self._gone = left - self._agents - {OWNER, "claude-code"}
        self._keys = cache(_keys_in)
        # Each by itself, since it may be a link into the owner's own vault.
        wiki = self._below(home.knowledge, home.quarantine, home.history)
        wiki += self._below(home.private)
        self.pages = list(filter(links.is_note, wiki))
        rest = self._below(home.daily_logs)
        rest += links.files_in(home.root, [home.knowledge, home.private, home.daily_logs])
        self._graph = Graph([*wiki, *self._below(home.history), *rest])

    def _below(self, folder: Path, *skip: Path) -> list[str]:
        top = folder.relative_to(self._home.root)
        return [f"{top}/{name}" for name in links.files_in(folder, skip)]

    def findings(self) -> Iterator[_Finding]:
        duplicates = Duplicates()
        for name in self.pages:
            note = links.read(self._home.root, name)
            self._graph.add(note)
            if name.startswith(_CONCEPTS):
                duplicates.add(name, note.body)
            yield from ((check, f"{_page(name)}: {text}") for check, text in self._of_page(note))
        concepts = {name: None for name in self.pages if name.startswith(_CONCEPTS)}
        yield from self._of_links(concepts)
        for group in _with_namesakes(duplicates.groups(), concepts):
            more = f" and {len(group) - 10:,} more" * (len(group) > 10)
            yield Check.DUPLICATE, ", ".join(map(_page, group[:10])) + more
        for notes in _NOTES:
            for folder in sorted((self._home.root / notes).glob("[!.]*/")):
                if folder.name not in self._agents:
                    yield Check.ROSTER, f"{literal(f'{notes}{folder.name}/')}: no agent reads these notes"

    def _of_links(self, concepts: Collection[str]) -> Iterator[_Finding]:
        found = self._graph.links()
        refused = {Path(name).stem.casefold() for name in links.files_in(self._home.quarantine)}
        for name, target in found.broken:
            where = "is in the quarantine" if target.casefold() in refused else "does not exist"
            yield Check.LINK, f"{_page(name)}: {literal(target)} {where}"
        # The index names only the newest, and links mostly point back in time. So most sound concepts have
        # none that leads to them, and only one that is cut off both ways is worth a look.
        for name in concepts:
            if not (found.incoming[name] or any(other in concepts for other in found.outgoing[name])):
                yield Check.ORPHAN, _page(name)

    def _of_page(self, note: Note) -> Iterator[_Finding]:
        path = self._home.root / note.name
        standing = path in (self._home.owner_card, self._home.index) or note.name.startswith(_NOTES)
        # The gate's reason may well repeat an order that it saw in the source.
        ours = note.name.startswith(_CONCEPTS) and not {"verdict", "compiled_at"}.isdisjoint(note.properties)
        for sentence in imperatives(note.body if ours else note.text, may_instruct=standing):
            yield Check.IMPERATIVE, literal(sentence, 200)
        if note.flaw:
            yield Check.FRONT_MATTER, note.flaw
        if self._gone and "@" in note.body:
            yield from (
                (Check.ROSTER, literal(f"@{name}")) for name in mentions(note.body) if name in self._gone
            )
        if ours:
            yield from self._of_filing(note, path.stem)

    def _of_filing(self, note: Note, stem: str) -> Iterator[_Finding]:
        given = {key: "".join(note.listed(key)[:1]) for key in (*_REQUIRED, "audience", "approved_by")}
        yield from ((Check.FRONT_MATTER, f"`{key}` is missing") for key in _REQUIRED if not given[key])
        if given["slug"] and given["slug"].casefold() != stem.casefold():
            yield Check.FRONT_MATTER, f"its `slug` is {literal(given['slug'])}, unlike its file's name"
        for key, choices in (("verdict", Verdict), ("origin", Origin), ("audience", Audience)):
            value = given[key].lower()
            if value and value not in map(str.lower, choices):
                yield Check.FRONT_MATTER, f"`{key}` should be one of {', '.join(choices)}"
            elif value in ("quarantine", "reject", "outside", "private") and not given["approved_by"]:
                yield Check.UNGATED, f"its `{key}` is {given[key]}, and you have not approved it"
        try:
            compiled = datetime.fromisoformat(given["compiled_at"])
            compiled = compiled if compiled.tzinfo else compiled.replace(tzinfo=self._now.tzinfo)
        except ValueError:
            compiled = self._now
            if given["compiled_at"]:
                yield Check.FRONT_MATTER, "`compiled_at` should be a date, such as 2027-03-01"
        if self._now - compiled > _STALE:
            yield Check.STALE, f"nothing has confirmed it since {compiled:%Y-%m-%d}"
        if not (sources := note.listed("sources")):
            yield Check.SOURCE, "it names none"
        for source in sources:
            yield from self._of_source(source, compiled)

    def _of_source(self, source: str, compiled: datetime) -> Iterator[_Finding]:
        name, _, key = source.partition("#^")
        path = self._home.root / name
        try:
            changed = path.stat().st_mtime
            if key and key not in self._keys(path):
                yield Check.SOURCE, f"the entry {literal(source)} is no longer in its log"
            # A log grows all day, so its time says nothing of one entry.
            elif not (key or name.startswith("daily-logs/")) and changed > compiled.timestamp() + 86_400:
                yield Check.STALE, f"{literal(source)} has changed since it was compiled"
        except (OSError, ValueError):
            yield Check.SOURCE, f"{literal(source)} does not exist, or cannot be read"


def _with_namesakes(groups: list[list[str]], concepts: Iterable[str]) -> list[list[str]]:
    """Two articles on one subject may share little wording, but their slugs then differ only in form."""
    named = defaultdict(list)
    for name in concepts:
        words = as_id(name.rpartition("/")[2][:-3]).split("-")
        # A date's or a version's numbers keep their order.
        numbers = tuple(word for word in words if word.isdigit())
        named[frozenset(word.removesuffix("s") for word in words), numbers].append(name)
    grouped = {name for group in groups for name in group}
    return groups + [names for names in named.values() if len(names) > 1 and not grouped.issuperset(names)]
