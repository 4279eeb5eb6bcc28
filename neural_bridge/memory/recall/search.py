"""One search: from a message to packed lines."""

import math
from collections.abc import Set
from dataclasses import replace

from neural_bridge.home import Home
from neural_bridge.memory.recall.packing import Recalled, pack
from neural_bridge.memory.recall.query import Query, parse
from neural_bridge.memory.recall.ranking import Hit, rank
from neural_bridge.memory.recall.sources import Rules, index_path, stamp_of
from neural_bridge.store.recall import OUTSIDE_BIT, PRIVATE_BIT, Failure, Index


class Searcher:
    """For use by one thread."""

    def __init__(self, home: Home) -> None:
        self._index = Index(index_path(home))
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
        query = parse(message)
        if not query.terms:
            return Recalled()
        with self._index.transaction():
            hits = self._hits(rules, query, 0 if private else PRIVATE_BIT)
        shown = [hit for hit in hits if outside or not hit.labels & OUTSIDE_BIT]
        return replace(pack(shown, budget, held), withheld=len(hits) - len(shown))

    def _hits(self, rules: Rules, query: Query, hidden: int) -> list[Hit]:
        index = self._index
        total = index.total(hidden)
        weights = {
            term: share * math.log(1 + total / (index.frequency(term, hidden) + 0.5))
            for term, share in query.terms.items()
        }
        passages = index.passages([row[0] for row in index.matching(weights, hidden, 0, 60)])
        sources = index.sources({passage.source for passage in passages})
        self.outdated |= {each.path for each in sources.values() if each.stamp != stamp_of(each.path)}
        found = []
        for passage in passages:
            source, labels = sources[passage.source], passage.id & 3
            if not rules.is_ours(source.path):
                labels |= rules.labels(source.path) if rules.complete else OUTSIDE_BIT | PRIVATE_BIT
            if rules.is_searched(source.path) and source.path not in self.outdated and not labels & hidden:
                found.append((passage, source, labels))
        return rank(found, weights)

    def close(self) -> None:
        self._index.close()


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
