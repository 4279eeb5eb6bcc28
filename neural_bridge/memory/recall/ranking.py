"""Puts the lines that match in order. Every weight is here."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice

from neural_bridge.memory.recall.fit import Fit, fits
from neural_bridge.memory.recall.lines import Line
from neural_bridge.memory.recall.matches import Hit, Matches, is_confided, speaker
from neural_bridge.memory.recall.query import ADDRESS, COMMON, FIRST_PERSON, Query
from neural_bridge.memory.recall.terms import terms
from neural_bridge.model import OWNER

# A word counts 1 in its own line. It counts in part in the next and the one before, and fades from there.
_AFTER, _BEFORE, _FADING = 0.7, 0.5, 0.65
_SATURATION = 0.8
# The best line has 1 for its words, or this much where the likeness of meaning is added to it.
_WORDS_BESIDE_MEANING = 0.7
# These are added too.
_SPEAKER = 0.22
_TELLING = 0.1
_BREVITY = 0.2

_SPREAD = [
    (step, (_AFTER if step > 0 else _BEFORE) * _FADING ** (abs(step) - 1) if step else 1)
    for step in range(-5, 6)
]
_SHORT_LINE = 40
_FEW = 4
_NEWEST = 2
_SEEDS = 5
_SAME_MATTER = 0.45
_TIMES = """
yesterday today tonight tomorrow last next ago since recently lately week weekend month year
monday tuesday wednesday thursday friday saturday sunday
"""
_WHEN = frozenset(terms(_TIMES))
_QUESTION = re.compile("[?\uff1f]")
_FIGURE = re.compile(r"\d")
_PROPER_NAME = re.compile(r' (?<=[a-z,] )"?([A-Z]\w+)')


class Ranking:
    def __init__(self, query: Query, weights: Mapping[str, float], matches: Matches) -> None:
        self._query, self._weights, self._matches = query, weights, matches
        self._fits = fits(query, matches)

    def best_first(self, most: int) -> list[Hit]:
        """Nothing if no line fits, and only a few if none fits closely."""
        if not any(self._fits.values()):
            return []
        scores, matching = self._scores(), self._fits.keys()
        near = (
            number
            for number in sorted(scores, key=scores.__getitem__, reverse=True)
            if number in matching or number - 1 in matching or number + 1 in matching
        )
        hits = {number: hit for number in islice(near, most) if (hit := self._matches.hit(number))}
        speakers = {term for hit in hits.values() for term in speaker(hit.line)}
        named = [term for term in self._query.terms if term in speakers]
        if Fit.CLOSE in self._fits.values() or self._names_a_speaker(hits.values()):
            for number, hit in hits.items():
                scores[number] += self._standing(hit.line, named) + self._substance(
                    number, hit.line, speakers
                )
            order = sorted(hits, key=lambda number: (scores[number], hits[number].when), reverse=True)
        else:
            order, most = [number for number in hits if number in matching], _FEW
            if self._query.about_oneself:
                order.sort(key=lambda number: not (self._fits[number] and is_confided(hits[number].line)))
        if not order:
            return []
        best, *rest = _once_each(hits[number] for number in order)[:most]
        return _once_each([best, *self._newer(order[0], hits[order[0]], named), *rest])

    def good(self) -> list[Hit]:
        """Those that fit by themselves, of the closest fit that there is."""
        best = max(self._fits.values(), default=Fit.NONE)
        numbers = (number for number, fit in self._fits.items() if fit and fit == best)
        return _once_each(filter(None, map(self._matches.hit, numbers)))

    def _names_a_speaker(self, hits: Iterable[Hit]) -> bool:
        """Someone who speaks in a note is a subject in their own right. An agent is only being addressed."""
        return any(speaker(hit.line) & self._query.names for hit in hits if not hit.line.speaker)

    def _scores(self) -> dict[int, float]:
        """BM25, in which the words of the lines around count in part, and then the likeness of meaning."""
        counts: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for number, own in self._matches.own.items():
            for term in own:
                count = counts[term]
                for step, part in _SPREAD:
                    count[number + step] += part
        for number, about in self._matches.about.items():
            for term in about:
                counts[term][number] += 1
        sums: dict[int, float] = defaultdict(float)
        for term in sorted(counts):
            weight = self._weights[term]
            for number, times in counts[term].items():
                sums[number] += weight * times / (times + _SATURATION)
        best, likeness = max(sums.values(), default=1), self._matches.likeness
        scale, of = (_WORDS_BESIDE_MEANING if likeness else 1) / best, likeness.get
        scores = {number: score * scale for number, score in sums.items()}
        for at, alike in likeness.items():
            around = max(of(at - 2, 0), of(at - 1, 0), alike, of(at + 1, 0), of(at + 2, 0))
            scores[at] = scores.get(at, 0) + alike + around
        return scores

    def _standing(self, line: Line, named: list[str]) -> float:
        """Who says it: the first whom the message names above all, or the owner who asks about themself."""
        who = speaker(line)
        asked = [not who.isdisjoint(named), not who.isdisjoint(named[:1])]
        return _SPEAKER * (sum(asked) + (line.speaker == OWNER and self._query.first_person))

    def _substance(self, number: int, line: Line, speakers: set[str]) -> float:
        """The signs that it states a fact, against the room that it takes."""
        text = line.text
        proper = _PROPER_NAME.findall(text)
        signs = [
            line.order < 2,  # News comes first.
            not line.asks,
            not _QUESTION.search(text),
            FIRST_PERSON.search(text),
            proper and not speakers.issuperset(terms(" ".join(proper))),
            _WHEN.intersection(self._matches.words(number)) or _FIGURE.search(text),
        ]
        return _TELLING * sum(map(bool, signs)) - _BREVITY * math.log(max(len(text), _SHORT_LINE))

    def _newer(self, number: int, best: Hit, named: list[str]) -> list[Hit]:
        """The latest statements on the same matter, since any of them may overrule the best."""
        matter = self._matches.terms(number).difference(named)
        enough = _SAME_MATTER * sum(self._weights[term] for term in matter)
        same = (
            self._matches.hit(other)
            for other, own in self._matches.own.items()
            if own & matter & self._query.names
            or sum([self._weights[term] for term in own & matter]) > enough
        )
        newer = [hit for hit in same if hit and hit.when > best.when and not hit.line.asks]
        theirs = [hit for hit in newer if not named or speaker(hit.line) == speaker(best.line)]
        return sorted(theirs, key=lambda hit: (hit.when, hit.place), reverse=True)[:_NEWEST]


def seeds(query: Query, best: Hit) -> list[str]:
    """The words by which to find what became of something that the owner said of themself, names first."""
    if not (query.first_person and is_confided(best.line)):
        return []
    words = dict.fromkeys([*_names(best.line), *terms(ADDRESS.sub(" ", best.line.text))])
    telling = (word for word in words if len(word) > 1 and word not in COMMON and word not in _WHEN)
    return [word for word in telling if word not in query.terms and not word.isdigit()][:_SEEDS]


def with_sequels(hits: list[Hit], later: Matches) -> list[Hit]:
    """The owner's latest words on the first hit go next to it, though they have none of the message's."""
    best, *rest = hits
    names = set(_names(best.line))
    sequels = [
        (bool(own & names), hit.when, hit.place, number, hit)
        for number, own in later.own.items()
        if (hit := later.hit(number)) and hit.follows(best)
        if is_confided(hit.line) or (own & names and hit.line.speaker == OWNER and not hit.line.asks)
        # One word in common is chance, unless it is a name or much of what the line says.
        if own & names or len(own) > 1 or len(later.words(number)) <= _FEW
    ]
    return _once_each([best, *(each[-1] for each in sorted(sequels, reverse=True)[:_NEWEST]), *rest])


def _names(line: Line) -> list[str]:
    return terms(" ".join(_PROPER_NAME.findall(line.text)))


def _once_each(ranked: Iterable[Hit]) -> list[Hit]:
    """What was said several times stands at its best rank, with its latest date."""
    latest: dict[tuple[str, str], Hit] = {}
    for hit in ranked:
        said = hit.line.speaker, hit.line.text
        if said not in latest or hit.when > latest[said].when:
            latest[said] = hit
    return list(latest.values())
