"""Forgetting: every line that holds all the given words goes, wherever this home keeps it."""

import asyncio
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from neural_bridge.errors import Fixable
from neural_bridge.home import Home, replace_text
from neural_bridge.markdown import FRONT_MATTER
from neural_bridge.memory import daily_log
from neural_bridge.memory.capture import Capture
from neural_bridge.memory.recall import Recall
from neural_bridge.memory.recall.terms import plain, terms, tokens
from neural_bridge.memory.wiki import Wiki
from neural_bridge.model import CLEAN, OUTSIDE, PRIVATE, Labels
from neural_bridge.model.turn import Engine
from neural_bridge.store import Store, mesh_scrubbing, scrubbing

_MOST_WORDS = 100
_LONG_AS_A_KEY = 40


class Words:
    """In any order, letter case and form, and without the little ones: a flush rewords what it keeps."""

    def __init__(self, text: str) -> None:
        found = {token: _terms(token) for token in tokens(plain(text))}
        self._terms = {term for each in found.values() for term in each}
        if not 0 < len(self._terms) <= _MOST_WORDS:
            raise Fixable(f"Give from 1 to {_MOST_WORDS} telling words that the lines to forget hold.")
        self._signs = [(token, each[0][:-1] or each[0]) for token, each in found.items() if each]

    def lines_in(self, text: str) -> list[str]:
        # By line, since only one that is not ASCII is slow.
        bare = plain(text) if text.isascii() else "\n".join(map(plain, text.split("\n")))
        if not self._may_hold(bare):
            return []
        pairs = zip(text.split("\n"), bare.split("\n"), strict=True)
        return [line for line, plain_line in pairs if self._holds(plain_line)]

    def _may_hold(self, text: str) -> bool:
        """A quick look, which spares nearly all text from being stemmed."""
        return all(word in text or beginning in text for word, beginning in self._signs)

    def _holds(self, line: str) -> bool:
        return self._may_hold(line) and self._terms <= {
            term for token in tokens(line) for term in _terms(token)
        }


def _terms(token: str) -> list[str]:
    # Recall leaves out a word as long as a key, which is just what someone would want forgotten.
    return [token] if token.isascii() and len(token) > _LONG_AS_A_KEY else terms(token)


@dataclass(frozen=True, slots=True)
class Match:
    line: str
    where: str
    labels: Labels

    def __str__(self) -> str:
        return f"{self.line.strip()} ({self.where})"


class Forgetting:
    def __init__(
        self,
        home: Home,
        store: Store,
        capture: Capture,
        recall: Recall,
        engine: Engine,
        writing: asyncio.Lock,
    ) -> None:
        self._home = home
        self._store = store
        self._capture = capture
        self._recall = recall
        self._engine = engine
        self._writing = writing

    async def matches(self, text: str) -> list[Match]:
        """Each line once."""
        words = Words(text)
        await self._capture.run()

        def find() -> list[Match]:
            pages = _holding(self._files(), words)
            found = [match for path, text in pages for match in self._matches_in(path, text, words)]
            found += [Match(*each) for each in scrubbing.find(self._home.database, words.lines_in)]
            found += [Match(*each) for each in mesh_scrubbing.find(self._home.root, words.lines_in)]
            once = {match.line.strip(): match for match in reversed(found)}
            # What is ended as well as cut is always named.
            ended = [Match(*each) for each in scrubbing.find_ended(self._home.database, words.lines_in)]
            return [*reversed(once.values()), *ended]

        return await asyncio.to_thread(find)

    async def forget(self, text: str) -> None:
        """Safe to repeat. The store goes late, since it holds the request that a restart would resume."""
        words = Words(text)
        async with self._writing:
            await self._capture.run()
            async with self._capture.appending:
                await asyncio.to_thread(self._cut_from_files, words)
                await self._erase_transcripts(words)
                await asyncio.to_thread(mesh_scrubbing.scrub, self._home.root, words.lines_in)
                await asyncio.to_thread(scrubbing.scrub, self._home.database, words.lines_in)
            # A turn may have begun meanwhile.
            await self._erase_transcripts(words)
        # The slowest step comes once the logs are free. Recall shows nothing of a file that has changed.
        await self._recall.purge()

    async def finish(self) -> None:
        """For a crash after the store lost the words. Its write-ahead log and the index may hold them."""
        await asyncio.to_thread(scrubbing.scrub, self._home.database, lambda _: [])
        await self._recall.purge()

    async def _erase_transcripts(self, words: Words) -> None:
        self._store.transcripts.drop(await self._engine.erase(lambda text: bool(words.lines_in(text))))

    def _files(self, name: str = "*.md") -> Iterator[Path]:
        home = self._home
        yield from sorted(home.daily_logs.glob(f"*/{name}"), key=str)
        for folder in (home.knowledge, home.private, home.reports):
            yield from sorted(folder.rglob(name), key=str)

    def _matches_in(self, path: Path, text: str, words: Words) -> Iterator[Match]:
        home = self._home
        where = str(path.relative_to(home.root))
        if path.is_relative_to(home.daily_logs):
            for entry in daily_log.entries(text):
                yield from (Match(line, where, entry.labels) for line in words.lines_in(entry.text))
            return
        closed = path.is_relative_to(home.quarantine) or path.is_relative_to(home.reports)
        labels = OUTSIDE | PRIVATE if closed else PRIVATE if path.is_relative_to(home.private) else CLEAN
        if self._is_about(path, text, words):
            yield Match(f"The whole page {path.stem}", where, labels)
        else:
            yield from (Match(line, where, labels) for line in _doomed(text, words))

    def _is_about(self, path: Path, text: str, words: Words) -> bool:
        """Whether it is a concept, in any state, whose slug or title holds the words."""
        home = self._home
        name = path.parent.name if path.is_relative_to(home.history) else path.stem
        title = re.search(r"^# .*", text, re.MULTILINE)
        filed = any(map(path.is_relative_to, (home.concepts, home.history, home.quarantine)))
        return filed and bool(words.lines_in(f"{name}\n{title[0] if title else ''}"))

    def _cut_from_files(self, words: Words) -> None:
        home = self._home
        # What a kill left of a file's replacement.
        for path in self._files(".*.md.[0-9]*"):
            if words.lines_in(_read(path)):
                path.unlink()
        paths = [*self._files(), *home.run.glob("*.prompt"), *home.run.glob("chat-history")]
        for path, text in _holding(paths, words):
            if self._is_about(path, text, words):
                # The page goes last, since after a crash only it leads to its history.
                if path.parent == home.concepts and (home.history / path.stem).is_dir():
                    shutil.rmtree(home.history / path.stem)
                path.unlink()
            elif doomed := set(_doomed(text, words)):
                kept = "\n".join(line for line in text.split("\n") if line not in doomed)
                replace_text(path, daily_log.tidied(kept) if path.is_relative_to(home.daily_logs) else kept)
        if "<!-- concepts -->" in (_read(home.index) if home.index.exists() else ""):
            Wiki(home).list_concepts()


def _holding(paths: Iterable[Path], words: Words) -> Iterator[tuple[Path, str]]:
    """Those with the words in a line, in their name or in their folder's, each with its text."""
    for path in paths:
        try:
            text = _read(path)
        except FileNotFoundError:
            continue
        if words.lines_in(f"{path.parts[-2]}\n{path.stem}\n{text}"):
            yield path, text


def _read(path: Path) -> str:
    return path.read_text("utf-8-sig", "surrogateescape")


def _doomed(text: str, words: Words) -> list[str]:
    """Never what holds a file together: an entry's heading, or front matter other than a reason."""
    parts = FRONT_MATTER.match(text)
    frame = {line for line in parts[2].split("\n") if not line.startswith("reason:")} if parts else set()
    frame |= set(re.findall(r"<!-- /?\w+ -->", text))
    return [line for line in words.lines_in(text) if line not in frame and not daily_log.is_heading(line)]
