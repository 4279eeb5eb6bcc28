"""Finds texts that share most of their wording, in time that grows with their number and not its square."""

import re
import string
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import pairwise
from zlib import crc32

_ALIKE = 0.55
"""The share of two texts' word pairs that both have. Changing one word in eight leaves 0.6."""
_FEWEST_PAIRS = 8
_SKETCH = 256
_BANDS = 16
# Pages from one template all meet in a few buckets. True copies meet in others too.
_COMPARED = 3
_NO_PUNCTUATION = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
# Chinese and Japanese put no spaces between words, so there each character counts as one.
_UNSPACED = re.compile("([\u3000-\u30ff\u3400-\u9fff\uff00-\uffef])")


class Duplicates:
    """MinHash: only texts that agree on both samples of some band are ever compared."""

    def __init__(self) -> None:
        self._sketches: dict[str, array[int]] = {}
        self._bands: dict[str, array[int]] = {}

    def add(self, name: str, text: str) -> None:
        text = text if text.isascii() else " ".join(_UNSPACED.split(text))
        words = text.casefold().encode(errors="replace").translate(_NO_PUNCTUATION).split()
        # Unlike a string's hash, that of a pair of numbers is the same in every run.
        pairs = sorted(set(map(hash, pairwise(map(crc32, words)))))
        if len(pairs) >= _FEWEST_PAIRS:
            starts = range(-(2**63), 2**63, 2**63 // _BANDS)
            samples = [pairs[bisect_left(pairs, start) % len(pairs)] for start in starts]
            self._bands[name] = array("q", map(hash, zip(samples[:_BANDS], samples[_BANDS:], strict=True)))
            self._sketches[name] = array("q", pairs[:_SKETCH])

    def groups(self) -> list[list[str]]:
        group = {name: [name] for name in self._bands}
        for band in range(_BANDS):
            buckets: dict[int, list[str]] = defaultdict(list)
            for name, bands in self._bands.items():
                bucket = buckets[bands[band]]
                for other in bucket[-_COMPARED:]:
                    if group[name] is not group[other] and self._alike(name, other):
                        small, large = sorted((group[name], group[other]), key=len)
                        large += small
                        group.update(dict.fromkeys(small, large))
                bucket.append(name)
        return sorted(sorted(names) for name, names in group.items() if len(names) > 1 and name == names[0])

    def _alike(self, *names: str) -> bool:
        sketches = [self._sketches[name] for name in names]
        # A long text's sketch stops early, and beyond that point nothing is known of it.
        end = min((sketch[-1] for sketch in sketches if len(sketch) == _SKETCH), default=2**63)
        one, other = (sketch[: bisect_right(sketch, end)] for sketch in sketches)
        shared = len(set(one).intersection(other))
        return shared >= _ALIKE * (len(one) + len(other) - shared)
