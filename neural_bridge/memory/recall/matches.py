"""The lines of the likeliest passages, with what each has in common with a message."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from neural_bridge.memory.recall.lines import PASSAGE_LINES, Line, unpacked
from neural_bridge.memory.recall.query import FIRST_PERSON
from neural_bridge.memory.recall.terms import terms
from neural_bridge.model import OWNER
from neural_bridge.store.recall import Passage, Source

_NAMED = re.compile(r"([^\W\d][\w .-]{0,30})(?:: |\uff1a)")


class Found(NamedTuple):
    passage: Passage
    source: Source
    labels: int


class Hit(NamedTuple):
    line: Line
    place: int
    """In its thread."""
    passage: Passage
    source: Source
    labels: int

    @property
    def key(self) -> str:
        said = f"{self.passage.day} {self.line.speaker} {self.line.text}"
        return hashlib.sha256(said.encode()).hexdigest()[:12]

    @property
    def when(self) -> tuple[str, str]:
        return self.passage.day, self.line.time

    def follows(self, other: "Hit") -> bool:
        """Within one minute, only a log's own order tells."""
        if self.when == other.when and self.line.time and self.passage.source == other.passage.source:
            return self.line.order > other.line.order
        return self.when > other.when


class Matches:
    """Lines go by numbers that are one apart for neighbours, and far apart for those of different threads."""

    def __init__(
        self, wanted: Set[str], found: Iterable[Found], alike: Mapping[int, Sequence[float]], held: Set[str]
    ) -> None:
        self.own: dict[int, set[str]] = {}
        """The message's terms in the line itself."""
        self.about: dict[int, set[str]] = {}
        """Those in its title, headings and date."""
        self.likeness: dict[int, float] = {}
        """Of the line's meaning to the message's, where that is known."""
        self._held = held
        self._passages: dict[int, Found] = {}
        self._decoded: dict[int, list[Line]] = {}
        self._hits: dict[int, Hit | None] = {}
        asked, start = set(wanted), 0
        ordered = sorted(
            found, key=lambda each: (each.passage.source, each.passage.thread, each.passage.number)
        )
        for _, thread in groupby(ordered, lambda each: (each.passage.source, each.passage.thread)):
            for each in thread:
                self._passages[slot := start + each.passage.number] = each
                about = asked.intersection(each.passage.about.split())
                for number, line in enumerate(each.passage.terms.split("\n"), slot * PASSAGE_LINES):
                    if own := asked.intersection(line.split()):
                        self.own[number] = own
                    if about:
                        self.about[number] = about
                self.likeness.update(enumerate(alike.get(each.passage.id, ()), slot * PASSAGE_LINES))
            start = slot + 2
        # What the transcript has already must not count as a match, or every follow-up would fit closely.
        for number in self.own.keys() | self.about.keys() | self.likeness.keys() if held else ():
            if not self.hit(number):
                for known in (self.own, self.about, self.likeness):
                    known.pop(number, None)

    def terms(self, number: int) -> set[str]:
        return self.own.get(number, set()) | self.about.get(number, set())

    def words(self, number: int) -> list[str]:
        """All the terms of a line, whether the message has them or not."""
        slot, at = divmod(number, PASSAGE_LINES)
        return self._passages[slot].passage.terms.split("\n")[at].split()

    def line(self, number: int) -> Line | None:
        slot, at = divmod(number, PASSAGE_LINES)
        if slot not in self._passages:
            return None
        if slot not in self._decoded:
            self._decoded[slot] = unpacked(self._passages[slot].passage)
        return self._decoded[slot][at] if at < len(self._decoded[slot]) else None

    def hit(self, number: int) -> Hit | None:
        """None if there is no such line, or the model has it."""
        if number not in self._hits:
            self._hits[number] = self._hit(number)
        return self._hits[number]

    def _hit(self, number: int) -> Hit | None:
        if not (line := self.line(number)) or (line.key or line.text) in self._held:
            return None
        passage, source, labels = self._passages[number // PASSAGE_LINES]
        hit = Hit(line, passage.number * PASSAGE_LINES + number % PASSAGE_LINES, passage, source, labels)
        return None if self._held and hit.key in self._held else hit


def speaker(line: Line) -> frozenset[str]:
    """The terms of its entry's speaker in a log, and elsewhere of a name before a colon."""
    return _name(line.speaker or (named[1] if (named := _NAMED.match(line.text)) else ""))


def is_confided(line: Line) -> bool:
    """Whether the owner says something of themself in it, in a log or in a note."""
    theirs = line.speaker == OWNER or not speaker(line)
    return theirs and not line.asks and bool(FIRST_PERSON.search(line.text))


@lru_cache(maxsize=256)
def _name(text: str) -> frozenset[str]:
    return frozenset(terms(text))
