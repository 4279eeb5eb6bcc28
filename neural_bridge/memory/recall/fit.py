"""Whether a line has to do with a message at all. A rank cannot tell: something is always first."""

from enum import IntEnum
from functools import cache, partial

from neural_bridge.memory.recall.matches import Matches, is_confided
from neural_bridge.memory.recall.query import FRAGMENT, Query

# Two everyday words come to less than this, and a word of two Chinese characters to no less.
_ONE_WORD = 0.69
# Stray characters count only where this much matches in all.
_BEYOND_CHANCE = 1.3
# The cosine at which a line counts as a match, fits loosely and fits closely.
_SOME_LIKENESS, _LOOSE_LIKENESS, _CLOSE_LIKENESS = 0.2, 0.4, 0.55


class Fit(IntEnum):
    NONE = 0
    LOOSE = 1
    CLOSE = 2


def fits(query: Query, matches: Matches) -> dict[int, Fit]:
    """Of each line that matches at all, taken with its two neighbours."""
    fit, own = cache(partial(_by_words, query)), matches.own
    found = {
        number: fit(frozenset(matches.terms(number).union(own.get(number - 1, ()), own.get(number + 1, ()))))
        for number in own.keys() | matches.about.keys()
    }
    for number, likeness in matches.likeness.items():
        if likeness >= _SOME_LIKENESS:
            by_meaning = Fit((likeness >= _LOOSE_LIKENESS) + (likeness >= _CLOSE_LIKENESS))
            found[number] = max(found.get(number, Fit.NONE), by_meaning)
    if query.about_oneself and Fit.CLOSE not in found.values():
        # People speak of themselves in everyday words, so here half of a sentence's terms will do.
        for number, shared in own.items():
            half = any(2 * len(shared & sentence) >= len(sentence) for sentence, _ in query.sentences)
            if half and (line := matches.line(number)) and is_confided(line):
                found[number] = Fit.LOOSE
    return found


def _by_words(query: Query, terms: frozenset[str]) -> Fit:
    """Close is over half of one sentence's words, two that are a third of them, or three. Loose is a quarter,
    two, or a name."""
    fit = Fit.LOOSE if terms & query.names or query.terms.keys() <= terms else Fit.NONE
    if not query.spaced and sum([query.terms[term] for term in terms]) < _BEYOND_CHANCE:
        # Any few lines have some of a sentence's characters, each in another word.
        paired = "".join(term for term in terms if len(term) > 1)
        terms = frozenset(term for term in terms if term in paired or query.terms[term] > FRAGMENT)
    for sentence, size in query.sentences:
        if (words := sum([query.terms[term] for term in terms & sentence])) < _ONE_WORD:
            continue
        if words >= min(0.55 * size, max(2, size / 3), 3):
            return Fit.CLOSE
        if words >= min(size / 4, 2):
            fit = Fit.LOOSE
    return fit
