"""Short pages of dated lines, which stay within what a model is always given: notes and the owner card."""

import re
from collections.abc import Collection, Iterable
from datetime import date
from pathlib import Path

from neural_bridge.home import replace_text
from neural_bridge.markdown import disarmed
from neural_bridge.memory.standing import MAX_CHARACTERS

LONGEST_LINE = 240
_OURS = re.compile(r"- (.*) \(\d{4}-\d\d-\d\d\)\s*")


def one_line(text: str) -> str:
    return disarmed(" ".join(text.split()))


def _read(path: Path) -> list[str]:
    return path.read_text("utf-8-sig", "surrogateescape").rstrip("\n").split("\n") if path.exists() else []


def dated(path: Path) -> list[str]:
    """The lines that are ours to replace. Any other is the owner's, and stays."""
    return [found[1] for line in _read(path) if (found := _OURS.fullmatch(line))]


def revise(path: Path, new: Iterable[str], outdated: Collection[str], day: date) -> None:
    """Safe to repeat. The oldest lines make room: the daily logs still have them."""
    old, new = _read(path), list(dict.fromkeys(one_line(text[:LONGEST_LINE]) for text in new))
    kept = [line for line in old if not ((found := _OURS.fullmatch(line)) and found[1] in (*outdated, *new))]
    lines = [*(kept or ["# Notes", ""]), *(f"- {text} ({day})" for text in new)]
    for line in [line for line in lines if _OURS.fullmatch(line)]:
        if len("\n".join(lines)) > MAX_CHARACTERS:
            lines.remove(line)
    if lines != old and (old or new):
        replace_text(path, "\n".join(lines) + "\n")


def append(path: Path, text: str) -> None:
    """Safe to repeat."""
    if (line := f"- {one_line(text)}") not in (lines := _read(path)):
        replace_text(path, "\n".join([*lines, line, ""]))
