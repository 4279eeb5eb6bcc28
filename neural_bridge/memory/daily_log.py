"""The daily logs' format, which daily-logs/README.md describes.

Every line of an entry's text is quoted, so none can pose as a heading, a speaker or a label.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from neural_bridge.markdown import disarmed, rearmed, without_front_matter
from neural_bridge.model import CLEAN, OUTSIDE, PRIVATE, Audience, Labels, Origin

SCHEMA_VERSION = 1
_KEY = re.compile(rb"## [^\n]* \^([0-9a-f]+)")
_HEADING = re.compile(
    r"## (?P<time>\d\d:\d\d) · (?P<speaker>[\w -]+) · (?P<origin>owner|outside), (?P<audience>team|private)"
    r" · (?P<place>\S+) \^(?P<key>[0-9a-f]+)\s*"
)


@dataclass(frozen=True, slots=True)
class Entry:
    """One thing said, or one section of a flush. What was typed between entries has no key."""

    key: str
    time: str
    speaker: str
    labels: Labels
    place: str
    text: str

    def __str__(self) -> str:
        labels = f"{self.labels.origin}, {self.labels.audience}"
        quoted = "\n".join(f"> {line}".rstrip() for line in disarmed(self.text).split("\n"))
        return f"## {self.time} · {self.speaker} · {labels} · {self.place} ^{self.key}\n{quoted}\n"


def entries(text: str) -> Iterator[Entry]:
    """Those in a log, or in any end of one that starts at a heading.

    A quotation that has lost its heading has lost its labels, so it gets the worst.
    """
    lines, at, labels = without_front_matter(text.replace("\r\n", "\n")).split("\n"), 0, CLEAN
    while at < len(lines):
        heading = _HEADING.fullmatch(lines[at])
        start = at = at + bool(heading)
        # Formatters put a blank line below a heading.
        if heading and at < len(lines) and not lines[at].strip():
            start = at = at + 1
        while at < len(lines) and lines[at].startswith(">"):
            at += 1
        quoted = rearmed("\n".join(line[1:].removeprefix(" ") for line in lines[start:at]))
        if heading:
            labels = Labels(Origin(heading["origin"]), Audience(heading["audience"]))
            yield Entry(heading["key"], heading["time"], heading["speaker"], labels, heading["place"], quoted)
        elif at > start:
            yield Entry("", "", "", OUTSIDE | PRIVATE, "", quoted)
        else:
            if lines[at].strip():
                yield Entry("", "", "", labels, "", lines[at])
            at += 1


def is_heading(line: str) -> bool:
    return bool(_HEADING.fullmatch(line))


def tidied(text: str) -> str:
    """Without the headings that have nothing left below them."""
    blocks = re.split(r"^(?=## )", text, flags=re.MULTILINE)
    return "".join(block for block in blocks if not is_heading(block))


def read(path: Path) -> list[Entry]:
    return list(entries(path.read_text("utf-8-sig", "replace"))) if path.exists() else []


def _keys(path: Path, wanted: set[str]) -> set[str]:
    """Read by the line: each thread that held more of a busy day would keep that much memory."""
    with path.open("rb") as log:
        return wanted.intersection(key[1].decode() for key in map(_KEY.match, log) if key)


def append(path: Path, new: Sequence[Entry]) -> None:
    """Add those that `<agent>/<day>.md` does not hold yet, so that it is safe to repeat after a crash."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b", buffering=0) as log:
        size, logged = log.seek(0, os.SEEK_END), _keys(path, {entry.key for entry in new})
        front = (
            f"type: daily-log\nagent: {path.parent.name}\ndate: {path.stem}\nschema_version: {SCHEMA_VERSION}"
        )
        start = "\n" * (os.pread(log.fileno(), 1, size - 1) != b"\n") if size else f"---\n{front}\n---\n"
        rest = (start + "".join(f"\n{entry}" for entry in new if entry.key not in logged)).encode()
        try:
            while rest:
                rest = rest[log.write(rest) :]
            os.fsync(log)
        except OSError:
            # Half an entry would count as logged.
            log.truncate(size)
            raise
