"""Fits the best lines into a budget, under dated headers. Each is quoted, so none can pose as a header."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from neural_bridge.memory.recall.matches import Hit
from neural_bridge.memory.recall.terms import terms
from neural_bridge.model import CLEAN, Labels
from neural_bridge.redaction import redact
from neural_bridge.store.recall import labels_from

# After this many lines that are too long for what is left, the budget counts as spent.
_MISFITS = 8


@dataclass(frozen=True, slots=True)
class Recalled:
    text: str = ""
    labels: Labels = CLEAN
    """The worst of what is in the text."""
    keys: tuple[str, ...] = ()
    """A digest of each line shown."""
    withheld: int = 0
    """Good matches that were left out because they are outside."""


def pack(hits: Iterable[Hit], budget: int) -> Recalled:
    chosen: list[Hit] = []
    headers: set[str] = set()
    room, misfits = budget + 1, 0
    for hit in hits:
        header = _header(hit)
        # A title that repeats the file's name adds nothing to the header.
        if hit.line.is_heading and set(terms(hit.line.text)).issubset(terms(hit.source.title)):
            continue
        # As if it stood alone: sentences that join up again take less.
        cost = len(_opening(hit)) + len(redact(hit.line.text)) + 1
        cost += 0 if header in headers else len(header) + 1
        if cost <= room:
            room -= cost
            chosen.append(hit)
            headers.add(header)
        elif (misfits := misfits + 1) == _MISFITS:
            break
    # A heading of one word is worth showing only above something.
    said = (hit for hit in chosen if not hit.line.is_heading or len(terms(hit.line.text)) > 1)
    filled = {(hit.passage.source, hit.line.heading) for hit in said}
    chosen = [hit for hit in chosen if (hit.passage.source, hit.line.heading) in filled]
    chosen.sort(key=lambda hit: (hit.passage.day, hit.source.title, hit.line.order, hit.place))
    labels = 0
    for hit in chosen:
        labels |= hit.labels
    text = "\n".join(_section(header, list(group)) for header, group in groupby(chosen, _header))
    return Recalled(text, labels_from(labels), tuple(hit.key for hit in chosen))


def _header(hit: Hit) -> str:
    title, day = hit.source.title.removesuffix(".md"), hit.passage.day
    return f"# {title}" if title.endswith(day) else f"# {title} · {day}"


def _opening(hit: Hit) -> str:
    return f"> {hit.line.speaker}: " if hit.line.speaker else "> "


def _section(header: str, hits: list[Hit]) -> str:
    parts, last = [header], None
    for hit in hits:
        joins = last and (last.passage.source, last.line.order) == (hit.passage.source, hit.line.order)
        if last and joins:
            parts.append("" if hit.place == last.place + 1 else "… ")
        else:
            parts.append(f"\n{_opening(hit)}")
        # The process that indexed it may have known fewer secrets than this one.
        parts.append(redact(hit.line.text))
        last = hit
    return "".join(parts)
