"""Cuts a file into the lines that are ranked, and gathers those into passages."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from neural_bridge.markdown import FRONT_MATTER, printable
from neural_bridge.memory import daily_log
from neural_bridge.memory.recall.terms import MONTHS, terms
from neural_bridge.store.recall import Failure, Passage, bits

_LONGEST_LINE = 480
_SHORTEST_PART = 120
PASSAGE_LINES = 6
PROPOSALS = "Proposed concepts"
"""The speaker of a flush's list of them. They are not searched: the gate has yet to judge them."""
_SENTENCE = re.compile(
    rf"(?s).{{{_SHORTEST_PART},{_LONGEST_LINE}}}?(?:[.!?][\"')\]]* |[。\uff01\uff1f]|$)"
    rf"|.{{1,{_LONGEST_LINE}}}(?: |$)|.{{1,{_LONGEST_LINE}}}"
)
_DAY = re.compile(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)")
_DATED = re.compile(r"^(?:compiled_at|date):\W*(\S+)", re.MULTILINE | re.IGNORECASE)
_HEADING = re.compile(r"#{1,6} (.*)")
_WORD = re.compile(r"[^\W_]")


class Line(NamedTuple):
    """A line of a file, or some sentences of a long one."""

    text: str
    order: int
    """Which line of the file, among those with words."""
    speaker: str = ""
    key: str = ""
    time: str = ""
    heading: str = ""

    @property
    def asks(self) -> bool:
        return self.text.rstrip(' ")*').endswith(("?", "\uff1f"))

    @property
    def is_heading(self) -> bool:
        return bool(self.heading and _HEADING.match(self.text))


Threads = dict[tuple[int, str], list[Line]]
"""By labels and conversation. Lines are neighbours only within a thread, so none shapes another's rank
across a label."""


def of_page(text: str, labels: int, first: int) -> Threads:
    found: list[Line] = []
    heading = ""
    body = parts[3] if not first and (parts := FRONT_MATTER.match(text)) else text
    for order, line in enumerate(_worded(re.sub(r"(?ms)^<!--(?:(?!<!--).)*?-->", "", body)), first):
        if titled := _HEADING.match(line):
            heading = titled[1][:100]
        found += (Line(part, order, heading=heading) for part in _cut(line))
    return {(labels, ""): found} if found else {}


def of_log(text: str, order: int) -> Threads:
    threads: Threads = {}
    for entry in daily_log.entries(text):
        for line in _worded(entry.text) if entry.speaker != PROPOSALS else ():
            thread = threads.setdefault((bits(entry.labels), entry.place), [])
            thread += (Line(part, order, entry.speaker, entry.key, entry.time) for part in _cut(line))
            order += 1
    return threads


def texts(page: str) -> set[str]:
    """Those of its lines, as the index has them."""
    return {part for line in _worded(page) for part in _cut(line)}


def _worded(text: str) -> Iterator[str]:
    return (printable(" ".join(line.split())) for line in text.splitlines() if _WORD.search(line))


def _cut(line: str) -> Iterable[str]:
    """The parts keep their spaces, so that they join up again."""
    return [line] if len(line) <= _LONGEST_LINE else (found[0] for found in _SENTENCE.finditer(line))


def passages(lines: list[Line]) -> Iterator[list[Line]]:
    return (lines[at : at + PASSAGE_LINES] for at in range(0, len(lines), PASSAGE_LINES))


def packed(lines: list[Line]) -> tuple[str, str, str]:
    """A passage's digest, terms and lines."""
    digest = hashlib.sha256("\n".join(line.text for line in lines).encode()).hexdigest()[:24]
    held = "\n".join(" ".join(terms(line.text)) for line in lines)
    return digest, held, json.dumps(lines, ensure_ascii=False, separators=(",", ":"))


def unpacked(passage: Passage) -> list[Line]:
    try:
        return list(map(Line._make, json.loads(passage.lines)))
    except (ValueError, TypeError) as error:
        raise Failure("a passage is garbled") from error


def written_on(name: str, text: str) -> date | None:
    """By the file's front matter, or else its name."""
    front = parts[2] if (parts := FRONT_MATTER.match(text)) else ""
    for found in _DAY.findall(" ".join([*_DATED.findall(front), name])):
        with suppress(ValueError):
            return date.fromisoformat(found)
    return None


def about(name: str, day: date | None, lines: list[Line]) -> str:
    """The terms that hold for a whole passage: those of the file's name, its date and the headings above."""
    words = [_DAY.sub("", name), *dict.fromkeys(line.heading for line in lines)]
    words += [f"{day.month}m{day.day} {MONTHS[day.month - 1]} {day.year}"] if day else []
    return " ".join(dict.fromkeys(terms(" ".join(words))))
