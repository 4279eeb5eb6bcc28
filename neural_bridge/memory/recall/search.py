"""One search: the index gives the likeliest passages, whose lines are then ranked and packed."""

import math
from collections.abc import Collection, Mapping, Set
from dataclasses import replace
from typing import NamedTuple, Protocol

from neural_bridge.home import Home
from neural_bridge.memory.recall.matches import Found, Hit, Matches
from neural_bridge.memory.recall.packing import Recalled, pack
from neural_bridge.memory.recall.query import Query, parse
from neural_bridge.memory.recall.ranking import Ranking, seeds, with_sequels
from neural_bridge.memory.recall.sources import PARTLY, Rules, index_path, stamp_of
from neural_bridge.store.recall import OUTSIDE_BIT, PRIVATE_BIT, Failure, Index

# Past this many postings, the commoner words only help to rank what the rarer ones find.
_POSTINGS = 6_000
# A count this high is kept until that share of the index has changed.
_COMMON, _DRIFT = 500, 0.01
_CONSIDERED = 400
_CHARACTERS_A_PASSAGE = 100
_FEWEST_PASSAGES, _MOST_PASSAGES = 48, 400
_LINES_A_PASSAGE = 2
_NEWEST_PASSAGES = 6
_OUTSIDE_PASSAGES = 20
_SHORTEST_KIN = 6
# A word of the best line leads on to newer ones if no more passages than this have it.
_RARE = 40
_LATER_PASSAGES = 4


class Semantic(Protocol):
    """The model, in two steps, so that it works while the words are looked up."""

    def begin(self, message: str, hidden: int) -> bool:
        """Whether it has begun."""

    def likeness(self, ids: Collection[int]) -> Mapping[int, list[float]]:
        """How like the message each line is: of these passages, and of the others that are most like it."""


class _Counted(NamedTuple):
    """How many passages had each common term, when the index stood so."""

    generation: int
    serial: int
    total: int
    counts: dict[str, int]

    def drift(self, later: "_Counted") -> int:
        return later.serial - self.serial + abs(later.total - self.total)


class Searcher:
    """For use by one thread."""

    def __init__(self, home: Home) -> None:
        self._index = Index(index_path(home))
        self._common: dict[int, _Counted] = {}
        self.semantic: Semantic | None = None
        self.outdated: set[bytes] = set()
        """The files that the last search left out, because they have changed since they were indexed."""

    def search(
        self,
        rules: Rules,
        message: str,
        budget: int,
        *,
        private: bool,
        outside: bool = False,
        held: Set[str] = frozenset(),
    ) -> Recalled:
        self.outdated = set()
        query, index = parse(message, rules.agents), self._index
        if not query.terms:
            return Recalled()
        secret = 0 if private else PRIVATE_BIT
        hidden = secret if outside else secret | OUTSIDE_BIT
        with index.transaction():
            total = index.total(secret)
            counts = self._counts(query.terms, secret, total)
            kin = {term: other for term in counts if not counts[term] and (other := self._kin(term, secret))}
            counts |= {other: index.frequency(other, secret) for other in kin.values()}
            query = query.respelt(kin)
            weights, rare = _weigh(query, counts, total)
            wanted = min(max(budget // _CHARACTERS_A_PASSAGE, _FEWEST_PASSAGES), _MOST_PASSAGES)
            # The model makes much of a name, and would favour any line that has it over the subject.
            everywhere = {term for term, count in counts.items() if 2 * count > total}
            model = self.semantic if query.spaced else None
            if model and not model.begin(query.anonymous(everywhere), hidden):
                model = None
            # The model brings passages of its own.
            ids = self._likeliest(rare, hidden, wanted * 2 // 3 if model else wanted)
            found = self._load(rules, ids)
            if not outside and total > index.total(hidden):
                others = index.matching(rare, secret, OUTSIDE_BIT, _OUTSIDE_PASSAGES)
                found += self._load(rules, [row[0] for row in others])
            alike = model.likeness(ids) if model else {}
            found += self._load(rules, alike.keys() - ids)

        def ranking(labels: int) -> Ranking:
            among = (each for each in found if each.labels & hidden == labels)
            return Ranking(query, weights, Matches(weights.keys(), among, alike, held))

        hits = ranking(0).best_first(wanted * _LINES_A_PASSAGE)
        if hits and (words := seeds(query, hits[0])):
            hits = with_sequels(hits, self._later(rules, hits[0], words, hidden, held))
        return replace(pack(hits, budget), withheld=len(ranking(OUTSIDE_BIT).good()))

    def close(self) -> None:
        self._index.close()

    def _counts(self, terms: Collection[str], hidden: int, total: int) -> dict[str, int]:
        """Counting takes as long as a term is common, and a common one's weight hardly moves."""
        index, known = self._index, self._common.get(hidden)
        now = _Counted(index.generation, index.serial(), total, {})
        if not known or known.generation != now.generation or known.drift(now) > _DRIFT * total:
            known = self._common[hidden] = now
        counts = {term: known.counts.get(term) or index.frequency(term, hidden) for term in terms}
        known.counts.update({term: count for term, count in counts.items() if count >= _COMMON})
        return counts

    def _kin(self, term: str, hidden: int) -> str | None:
        """A known term with a letter or two more or less: the stemmer tells allergy from allergic."""
        if not (term.isalpha() and len(term) >= _SHORTEST_KIN):
            return None
        near = [
            other
            for other in self._index.starting_with(term[: max(len(term) - 2, _SHORTEST_KIN)])
            if term.startswith(other) or term in (other[:-1], other[:-2])
        ]
        return next((other for other in near if self._index.frequency(other, hidden)), None)

    def _likeliest(self, weights: Mapping[str, float], hidden: int, wanted: int) -> set[int]:
        """The best passages, those beside the very best, and the newest with a third of what the best has."""
        rows = self._index.matching(weights, hidden, 0, _CONSIDERED)
        best = [row[0] for row in rows[:wanted]]
        good = sorted(
            ((day, number) for number, weight, day in rows if 3 * weight >= rows[0][1]), reverse=True
        )
        return {
            *best,
            *self._index.beside(best[: wanted // 3]),
            *(number for _, number in good[:_NEWEST_PASSAGES]),
        }

    def _later(self, rules: Rules, best: Hit, words: list[str], hidden: int, held: Set[str]) -> Matches:
        """The latest passages that have a rare one of these words."""
        with self._index.transaction():
            latest = self._index.latest_with(words, hidden, _RARE, best.passage.day)
            found = self._load(rules, {number for ids in latest.values() for number in ids[:_LATER_PASSAGES]})
        return Matches(latest.keys(), (each for each in found if not each.labels & hidden), {}, held)

    def _load(self, rules: Rules, ids: Collection[int]) -> list[Found]:
        """The index may lag behind the files and the rules, so both are asked again."""
        passages = self._index.passages(ids)
        sources = self._index.sources({passage.source for passage in passages})
        declared = {}
        for number, source in sources.items():
            if source.stamp.removesuffix(PARTLY) != stamp_of(source.path) or not rules.is_searched(
                source.path
            ):
                self.outdated.add(source.path)
            elif rules.is_ours(source.path):
                declared[number] = 0
            else:
                declared[number] = rules.labels(source.path) if rules.complete else OUTSIDE_BIT | PRIVATE_BIT
        return [
            Found(each, sources[each.source], each.id & 3 | declared[each.source])
            for each in passages
            if each.source in declared
        ]


def _weigh(query: Query, counts: Mapping[str, int], total: int) -> tuple[dict[str, float], dict[str, float]]:
    """The weight of each term, and of those that are rare enough to look up."""
    weights = {
        term: math.sqrt(share) * math.log((total + 1) / (counts[term] + 0.5))
        for term, share in query.terms.items()
    }
    rare: dict[str, float] = {}
    read = 0
    for term in sorted(filter(counts.get, weights), key=counts.__getitem__):
        if (read := read + counts[term]) > _POSTINGS and len(rare) > 1:
            break
        rare[term] = weights[term]
    return weights, rare


def search_team(home: Home, query: str, budget: int) -> Recalled:
    """For the plugin's hook: the lines that are neither private nor outside, from the index as it stands."""
    searcher = Searcher(home)
    try:
        return searcher.search(Rules.saved(home) or Rules(home), query, budget, private=False)
    except Failure:
        # Whoever keeps the index will mend it.
        return Recalled()
    finally:
        searcher.close()
