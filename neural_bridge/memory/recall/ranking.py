"""Ranks the lines of some passages."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from neural_bridge.memory.recall.lines import PASSAGE_LINES, Line
from neural_bridge.store.recall import Passage, Source


@dataclass(slots=True)
class Hit:
    line: Line
    place: int
    """In its thread."""
    passage: Passage
    source: Source
    labels: int
    score: float = 0


def rank(found: Sequence[tuple[Passage, Source, int]], weights: Mapping[str, float]) -> list[Hit]:
    hits = []
    for passage, source, labels in found:
        for at, (line, held) in enumerate(
            zip(json.loads(passage.lines), passage.terms.split("\n"), strict=True)
        ):
            if score := sum(weights[term] for term in weights.keys() & f"{held} {passage.about}".split()):
                hits.append(
                    Hit(Line._make(line), passage.number * PASSAGE_LINES + at, passage, source, labels, score)
                )
    hits.sort(key=lambda hit: (hit.score, hit.passage.day), reverse=True)
    return list({(hit.line.speaker, hit.line.text): hit for hit in hits}.values())
