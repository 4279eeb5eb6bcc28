"""The pattern matcher: which capabilities suit an intent, and which are used together."""

import hashlib
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

from neural_bridge.mesh.models import PATTERNS, Pattern, UniversalCapability, Uses
from neural_bridge.mesh.registry import Listing, Registry
from neural_bridge.store.mesh_file import MeshFile

RECURS = 3
_TOGETHER_SECONDS = 15 * 60
_LONGEST = 3
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")
_ENDING = re.compile(r"(?<=\w{3})(?:ings?|ed|ies|es|s|e|y)$")
_COMMON = {
    "a",
    "an",
    "and",
    "cap",
    "for",
    "from",
    "i",
    "in",
    "into",
    "it",
    "my",
    "of",
    "on",
    "the",
    "to",
    "with",
}


def _terms(text: str) -> set[str]:
    words = _WORD.findall(unicodedata.normalize("NFKC", _CAMEL.sub(" ", text)).casefold())
    # A rough stem, so that "transcribing" and "transcription" both find "transcribe".
    return {_ENDING.sub("", word)[:7] for word in words if word not in _COMMON}


def rank(listings: Sequence[Listing], intent: str, following: Collection[str] = ()) -> list[Listing]:
    """Those that share a word with the intent or are among `following`, best first. No words match all."""
    wanted = _terms(intent)
    matches = [
        (
            _terms(f"{each.capability.id} {each.capability.intent} {' '.join(each.capability.parameters)}")
            & wanted,
            _terms(each.capability.resonance.pattern) & wanted,
        )
        for each in listings
    ]
    having = Counter(term for text, pattern in matches for term in text | pattern)
    weight = {term: math.log(1 + len(listings) / count) for term, count in having.items()}
    scored = []
    for each, (text, pattern) in zip(listings, matches, strict=True):
        score = sum(weight[term] for term in text) + 0.7 * sum(weight[term] for term in pattern)
        score += (each.capability.id in following) + (not wanted and not following)
        if score:
            # Real use can add half. The frequency that it claims for itself only breaks a tie.
            score *= 1 + 0.5 * each.uses / (each.uses + 5)
            scored.append((score, each.signed, each.capability.resonance.frequency, each))
    return [entry[-1] for entry in sorted(scored, key=lambda entry: entry[:3], reverse=True)]


def note_use(file: MeshFile, id: str, setting: str = "") -> None:
    """Uses in one `setting`, such as a conversation, make a sequence."""
    with file.db.transaction():
        recent = file.add_use(id, setting, _TOGETHER_SECONDS)
        runs = (recent[-length:] for length in range(1, min(len(recent), _LONGEST) + 1))
        file.count(run for run in runs if len(set(run)) == len(run))


class Patterns(Registry):
    async def suggest(
        self, intent: str = "", limit: int = 5, *, after: str = ""
    ) -> list[UniversalCapability]:
        """Capabilities for an intent, best first. With `after`, also those that tend to follow that one."""
        following = {
            second
            for pattern in (await self.list_patterns() if after else ())
            for first, second in zip(pattern.sequence, pattern.sequence[1:], strict=False)
            if first == after
        }
        if after and not (intent or following):
            return []
        return [each.capability for each in rank(await self.catch_up(), intent, following)[:limit]]

    async def list_patterns(self) -> list[Pattern]:
        found = self._all_trusted(Pattern, PATTERNS, await self.bus.history(PATTERNS))
        return list({(pattern.id, pattern.source_instance): pattern for pattern in found}.values())

    async def share_uses(self) -> None:
        """Publish this hub's counts, and announce the sequences that recur. What fails now goes next time."""
        uses = Uses(id=self.instance, counts=self.file.counts())
        await self.bus.put("uses", self.instance, self.wire.seal("uses", uses.wire()))
        for ids, count in self.file.unannounced(RECURS):
            id = "pattern:" + hashlib.sha256("\n".join(ids).encode()).hexdigest()[:16]
            pattern = Pattern(id=id, sequence=tuple(ids), count=count, source_instance=self.instance)
            await self.announce(PATTERNS, pattern.wire(), once=f"{self.instance}:{id}:{count}")
            self.file.mark_announced(ids, count)
