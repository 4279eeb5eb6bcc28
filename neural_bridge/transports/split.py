"""Splits markdown into messages of a limited size, each with its code fences balanced."""

import re
from collections.abc import Iterator

from neural_bridge.markdown import Fence, lines

_LANGUAGE = re.compile(r"[\w+#.-]{0,20}")
# A longer fence than this is not worth repeating in every part.
_LONGEST_FENCE = 60


def size(text: str) -> int:
    """In UTF-16 units, which is never less than a platform's own count."""
    return len(text.encode("utf-16-le")) // 2


def split(text: str, limit: int) -> list[str]:
    """Cuts fall between lines where they can, and do not move as the text grows at its end."""
    parts: list[str] = []
    held: list[str] = []
    used = 0
    # The fence that is open at the end of `held`, and whether `held` ends with the line that opens it.
    inside: Fence | None = None
    just_opened = False

    def cut() -> None:
        nonlocal held, used
        carried = [held.pop()] if just_opened else [_reopening(inside)] if inside else []
        if inside and not just_opened:
            held.append(_closing(inside))
        if (part := "\n".join(held)).strip():
            parts.append(part.strip("\n"))
        held, used = carried, sum(size(line) + 1 for line in carried)

    for line in lines(text):
        fence = line.fence
        if fence and size(fence.indent + fence.marker + fence.info) > _LONGEST_FENCE:
            fence = None
        if fence and line.closes:
            # Room for it was kept all along.
            held.append(_closing(fence))
            used, inside, just_opened = used + size(held[-1]) + 1, None, False
            continue
        closing = size(_closing(fence)) + 1 if fence else 0
        room = limit - (closing + _LONGEST_FENCE + 2 if fence else 0)
        whole = line.text.rstrip() if fence and line.opens else line.text
        for number, piece in enumerate(_pieces(whole, room)):
            if held and (number or used + size(piece) + closing > limit):
                cut()
            held.append(piece)
            used, inside, just_opened = used + size(piece) + 1, fence, bool(fence and line.opens)
    cut()
    return parts


def _closing(fence: Fence) -> str:
    return fence.indent + fence.marker


def _reopening(fence: Fence) -> str:
    language = _LANGUAGE.match(fence.info)
    return _closing(fence) + (language[0] if language else "")


def _pieces(line: str, room: int) -> Iterator[str]:
    """A line that is too long for any message, cut after a space where there is one."""
    start = 0
    while size(piece := line[start : start + room + 1]) > room:
        while (excess := size(piece) - room) > 0:
            piece = piece[: -max(1, excess // 2)]
        piece = piece[: piece.rfind(" ", len(piece) // 2) + 1 or None]
        yield piece
        start += len(piece)
    yield line[start:]
