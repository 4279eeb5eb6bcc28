"""Ranks the lines of some passages. Every weight is here."""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property, lru_cache
from itertools import groupby, islice
from typing import NamedTuple

from neural_bridge.memory.recall.lines import PASSAGE_LINES, Line, unpacked
from neural_bridge.memory.recall.query import FIRST_PERSON, Query
from neural_bridge.memory.recall.terms import terms
from neural_bridge.model import OWNER
from neural_bridge.store.recall import Passage, Source

# A word counts in its own line, and less and less in those that follow and in those before.
_SPREAD = {0: 1.0, 1: 0.5, 2: 0.35, 3: 0.25, 4: 0.15, -1: 0.35, -2: 0.25, -3: 0.15, -4: 0.1}
_SATURATION = 0.5
# These are added to the words' score, of which the best line has 1.
_SPEAKER = 0.18
_TELLING = 0.06
_BREVITY = 0.1
_MEANING = 0.7
_CONTENDERS = 150
_SHORT_LINE = 40

GOOD = 1 / 3
"""A match is good if it has this much of what the best has."""
_NEWEST = 2
# The share of a sentence's words that must stand together for a line to fit loosely, and closely.
_LOOSE_SHARE, _CLOSE_SHARE = 0.25, 0.55
_LOOSE_LIKENESS, _CLOSE_LIKENESS = 0.4, 0.55
_ONE_WORD = 0.69
_FEW = 4

_WHEN = re.compile(r"\b(?:[Yy]esterday|[Tt]omorrow|[Ll]ast|[Nn]ext|ago|[Rr]ecently)\b")
_NAMED = re.compile(r"([^\W\d][\w .-]{0,30})(?:: |\uff1a)")


class Fit(IntEnum):
    NONE = 0
    LOOSE = 1
    CLOSE = 2


class Found(NamedTuple):
    passage: Passage
    source: Source
    labels: int
    likeness: Sequence[float] = ()
    """Of each line's meaning to the message's, if it is known."""


@dataclass(frozen=True, slots=True)
class Hit:
    line: Line
    place: int
    """In its thread."""
    passage: Passage
    source: Source
    labels: int

    @property
    def key(self) -> str:
        return hashlib.sha256(
            f"{self.passage.day} {self.line.speaker} {self.line.text}".encode()
        ).hexdigest()[:12]

    @property
    def when(self) -> tuple[str, str, int]:
        return self.passage.day, self.line.time, self.passage.id * PASSAGE_LINES + self.place % PASSAGE_LINES


class Ranking:
    """Lines have numbers that are one apart for neighbours, and far apart otherwise."""

    def __init__(
        self, query: Query, weights: Mapping[str, float], found: Sequence[Found], held: Set[str]
    ) -> None:
        self._query, self._weights = query, weights
        self._passages: dict[int, Found] = {}
        self._decoded: dict[int, list[Line]] = {}
        self._own: dict[int, set[str]] = {}
        self._about: dict[int, set[str]] = {}
        self._likeness: dict[int, float] = {}
        wanted, start = set(weights), 0
        ordered = sorted(found, key=lambda each: each.passage[1:4])
        for _, thread in groupby(ordered, lambda each: each.passage[1:3]):
            for each in thread:
                self._passages[slot := start + each.passage.number] = each
                about = wanted.intersection(each.passage.about.split())
                for number, line in enumerate(each.passage.terms.split("\n"), slot * PASSAGE_LINES):
                    if own := wanted.intersection(line.split()):
                        self._own[number] = own
                    if about:
                        self._about[number] = about
                self._likeness.update(enumerate(each.likeness, slot * PASSAGE_LINES))
            start = slot + 2
        # What the transcript has already must not make a fit either, or every follow-up would fit closely.
        self._held = held - {""}
        for number in self._own.keys() | self._about.keys() | self._likeness.keys() if held else ():
            if not self._hit(number):
                for known in (self._own, self._about, self._likeness):
                    known.pop(number, None)

    def best_first(self) -> list[Hit]:
        """Nothing if no line fits, and only a few if none fits closely."""
        if not any(self._fits.values()):
            return []
        scores = self._by_words()
        for number, likeness in self._likeness.items():
            around = max([self._likeness.get(number + step, 0) for step in (-2, -1, 0, 1, 2)])
            scores[number] = scores.get(number, 0) + _MEANING * (likeness + around)
        numbers = sorted(scores, key=scores.__getitem__, reverse=True)
        best = list(islice(filter(self._bears, numbers), _CONTENDERS))
        speakers = {number: self._speaker(number) for number in best}
        named = [term for term in self._query.terms if any(term in each for each in speakers.values())]
        # Whoever is named in a transcript is a subject in their own right. An agent is only being addressed.
        close = Fit.CLOSE in self._fits.values() or any(
            self._own.get(number, set()).intersection(speaker) for number, speaker in speakers.items()
        )
        if not close:
            best = [number for number in numbers if number in self._fits][:_FEW]
        hits = {number: hit for number in best if (hit := self._hit(number))}
        totals = {
            number: scores[number] + self._merit(number, hit.line, named) for number, hit in hits.items()
        }
        order = sorted(hits, key=lambda number: (totals[number], hits[number].when), reverse=True)
        return _once_each([hits[order[0]], *self._newer(order[0]), *(hits[number] for number in order)])

    def good(self) -> list[Hit]:
        """Those that fit by themselves, of the closest fit that there is."""
        best = max(self._fits.values(), default=Fit.NONE)
        return _once_each(
            hit for number, fit in self._fits.items() if fit and fit == best and (hit := self._hit(number))
        )

    def _terms(self, number: int) -> set[str]:
        return self._own.get(number, set()) | self._about.get(number, set())

    @cached_property
    def _fits(self) -> dict[int, Fit]:
        """Of each line that matches at all, taken with its two neighbours."""
        fit, own = cache(self._fit), self._own
        fits = {
            number: fit(
                frozenset(self._terms(number).union(own.get(number - 1, ()), own.get(number + 1, ())))
            )
            for number in own.keys() | self._about.keys()
        }
        for number, likeness in self._likeness.items():
            by_meaning = Fit((likeness >= _LOOSE_LIKENESS) + (likeness >= _CLOSE_LIKENESS))
            if likeness >= _LOOSE_LIKENESS / 2:
                fits[number] = max(fits.get(number, Fit.NONE), by_meaning)
        return fits

    def _fit(self, held: frozenset[str]) -> Fit:
        """By the sentence of the message that these terms cover best."""
        fit = Fit.LOOSE if held & self._query.names or self._query.terms.keys() <= held else Fit.NONE
        for sentence, size in self._query.sentences:
            words = sum([self._query.terms[term] for term in held & sentence])
            if words >= max(_ONE_WORD, min(_CLOSE_SHARE * size, max(2, size / 3), 3)):
                return Fit.CLOSE
            if words >= max(_ONE_WORD, min(_LOOSE_SHARE * size, 2)):
                fit = Fit.LOOSE
        return fit

    def _bears(self, number: int) -> bool:
        """Whether it matches, or stands beside a line that does."""
        fits = self._fits
        return number in fits or number - 1 in fits or number + 1 in fits

    def _by_words(self) -> dict[int, float]:
        """BM25, in which the words of the lines around count in part."""
        counts: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for number, own in self._own.items():
            for term in own:
                count = counts[term]
                for step, part in _SPREAD.items():
                    count[number + step] += part
        for number, about in self._about.items():
            for term in about:
                counts[term][number] += 1
        scores: dict[int, float] = defaultdict(float)
        for term, count in sorted(counts.items()):
            weight = self._weights[term]
            for number, times in count.items():
                scores[number] += weight * times / (times + _SATURATION)
        best = max(scores.values(), default=1)
        return {number: score / best for number, score in sorted(scores.items())}

    def _speaker(self, number: int) -> tuple[str, ...]:
        """In a log its entry's, and elsewhere the name before a colon, as transcripts have it."""
        if not (line := self._line(number)):
            return ()
        return _name(line.speaker or (named[1] if (named := _NAMED.match(line.text)) else ""))

    def _merit(self, number: int, line: Line, named: list[str]) -> float:
        """The speakers whom the message names, the first above all, and what tells most for its length."""
        speaker, before = self._speaker(number), self._line(number - 1)
        asked = any(name in speaker for name in named) + any(name in speaker for name in named[:1])
        asked += line.speaker == OWNER and self._query.first_person
        answers = bool(before and _asks(before))
        tells = (
            bool(FIRST_PERSON.search(line.text))
            + answers
            - _asks(line)
            + (line.order < 2)
            + bool(_WHEN.search(line.text))
        )
        return _SPEAKER * asked + _TELLING * tells - _BREVITY * math.log(max(len(line.text), _SHORT_LINE))

    def _newer(self, best: int) -> list[Hit]:
        """The latest good statements on the same matter, since any of them may overrule the best."""
        shared, first = self._terms(best), self._hit(best)
        enough = GOOD * sum(self._weights[term] for term in shared)
        good = [
            hit
            for number, own in self._own.items()
            if sum([self._weights[term] for term in own & shared]) > enough and (hit := self._hit(number))
        ]
        newer = [hit for hit in good if first and hit.when[:2] > first.when[:2] and not _asks(hit.line)]
        return sorted(newer, key=lambda hit: hit.when, reverse=True)[:_NEWEST]

    def _line(self, number: int) -> Line | None:
        slot, at = divmod(number, PASSAGE_LINES)
        if slot not in self._passages:
            return None
        if slot not in self._decoded:
            self._decoded[slot] = unpacked(self._passages[slot].passage)
        return self._decoded[slot][at] if at < len(self._decoded[slot]) else None

    def _hit(self, number: int) -> Hit | None:
        """None if there is no such line, or the transcript has it."""
        if not (line := self._line(number)) or line.key in self._held:
            return None
        passage, source, labels, _ = self._passages[number // PASSAGE_LINES]
        hit = Hit(line, passage.number * PASSAGE_LINES + number % PASSAGE_LINES, passage, source, labels)
        return None if self._held and hit.key in self._held else hit


@lru_cache(maxsize=256)
def _name(speaker: str) -> tuple[str, ...]:
    return tuple(terms(speaker))


def _asks(line: Line) -> bool:
    return line.text.rstrip(' ")*').endswith(("?", "\uff1f"))


def _once_each(ranked: Iterable[Hit]) -> list[Hit]:
    """What was said several times stands at its best rank, with its latest date."""
    latest: dict[tuple[str, str], Hit] = {}
    for hit in ranked:
        said = hit.line.speaker, hit.line.text
        if said not in latest or hit.when[:2] > latest[said].when[:2]:
            latest[said] = hit
    return list(latest.values())
