"""The little that every layer needs to know about markdown: code fences, mentions and literal text."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from neural_bridge.redaction import redact

_FENCE = re.compile(r"([ \t]*)(`{3,}+|~{3,}+)(.*)")
# As chat apps read it: a fence may open or close in the middle of a line.
_QUOTED = re.compile(r"```(?s:.*?)```|``.{1,500}?``|`[^`\n]+`|^> .*", re.MULTILINE)
_MARKUP = re.compile(r"[\\*_~`|<>\[\]@&]|://")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# Besides control and format characters: Unicode's other ignorable ones, line separators and blank braille.
_BLANK = re.compile(
    "[\\u034f\\u115f\\u1160\\u17b4\\u17b5\\u180b-\\u180f\\u2028\\u2029\\u2800\\u3164\\ufe00-\\ufe0f\\uffa0"
    "\\U000e0100-\\U000e01ef]"
)
# Obsidian fetches a picture, or an HTML tag's source, as soon as its note is opened.
_LOADS = r"(!\[|<(?=[a-zA-Z]))"
FRONT_MATTER = re.compile(r"(\s*)---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
# Not the middle of an address, nor the start of a path, a domain or a package scope.
MENTION = re.compile(r"(?<![\w@/.\\])@([a-z0-9]++(?:[-_][a-z0-9]++)*+)(?!/|\.\w)", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True, slots=True, eq=False)
class Fence:
    indent: str
    marker: str
    info: str


@dataclass(frozen=True, slots=True)
class Line:
    """A line, with the fence that it opens, lies in or closes."""

    text: str
    fence: Fence | None = None
    opens: bool = False
    closes: bool = False


def lines(text: str) -> Iterator[Line]:
    fence: Fence | None = None
    for line in text.split("\n"):
        match = _FENCE.match(line)
        found = Fence(match[1], match[2], match[3].strip()) if match else None
        if fence is None:
            if found and not (found.marker[0] == "`" and "`" in found.info):
                fence = found
            yield Line(line, fence, opens=fence is not None)
        elif (
            found
            and not found.info
            and found.marker.startswith(fence.marker)
            and len(found.indent) < len(fence.indent) + 4
        ):
            yield Line(line, fence, closes=True)
            fence = None
        else:
            yield Line(line, fence)


def mentions(text: str) -> list[str]:
    """Each `@name` outside code and quotations, once, in order, spelt as an agent's id is."""
    return list(dict.fromkeys(map(as_id, MENTION.findall(_QUOTED.sub(" ", text)))))


def as_id(name: str) -> str:
    return name.strip().removeprefix("@").lower().replace("_", "-").replace(" ", "-")


def literal(text: str, limit: int = 300) -> str:
    """Someone else's words for use inside one line of ours, where they cannot act as markup."""
    text = " ".join(printable(text).split())
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    return "`" + text.replace("`", "'") + "`" if _MARKUP.search(text) else text


def fenced(text: str) -> str:
    """Someone else's lines, where they cannot act as markup. Chat apps know no longer fence."""
    return "```\n" + text.replace("```", "'''") + "\n```"


def without_front_matter(text: str) -> str:
    return parts[3] if (parts := FRONT_MATTER.match(text)) else text


def disarmed(text: str) -> str:
    """Someone else's words for a note of ours, where they cannot load anything. `rearmed` undoes it."""
    return re.sub(rf"(?<!\\)(\\*+){_LOADS}", r"\1\1\\\2", text)


def rearmed(text: str) -> str:
    return re.sub(rf"(?<!\\)(\\++){_LOADS}", lambda found: found[1][: len(found[1]) // 2] + found[2], text)


def printable(text: str) -> str:
    """Fit to store and show: no secrets, and no control characters that would drive a terminal."""
    return redact(_CONTROL.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n").replace("\r", "\n")))


def written_out(text: str) -> str:
    """With a name in place of each character that draws nothing or reorders its neighbours."""

    def shown(found: re.Match[str]) -> str:
        character, before = found[0], text[found.start() - 1]
        emoji_style = character == "\ufe0f" and unicodedata.category(before) == "So"
        hidden = unicodedata.category(character)[0] == "C" or _BLANK.match(character)
        return f"<U+{ord(character):04X}>" if hidden and not emoji_style else character

    return re.sub(r"[^\n\t -~]", shown, text)
