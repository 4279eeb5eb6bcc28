"""Takes a model's answer apart: what the owner reads, its actions block, and its handoff lines."""

import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Self

from neural_bridge import actions
from neural_bridge.actions.base import Request
from neural_bridge.errors import Fixable
from neural_bridge.markdown import MENTION, Fence, as_id, lines

_TAG = "actions"
_TAGGED = re.compile(rf"(?:json\s+)?{_TAG}(?![\w.-])(.*)", re.IGNORECASE)
_STRAY = f"```{_TAG}"
_STRAY_END = re.compile(r"\s*\[.*\]\s*```", re.DOTALL)
_OPENING = re.compile(r" {0,3}(?:`{1,2}|~{1,2}|(?:`{3,}|~{3,})\s*(.*))")


def _tagged(fence: Fence | None) -> re.Match[str] | None:
    # Deeper than three spaces, markdown makes it a quoted example.
    return _TAGGED.match(fence.info) if fence and len(fence.indent.expandtabs(4)) < 4 else None


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    blocks: tuple[str, ...]
    stray: bool
    """It ends in what was meant for a block, but is not one. That is hidden, and never run."""

    @classmethod
    def parse(cls, answer: str) -> Self:
        shown: list[str] = []
        blocks: list[list[str]] = []
        for line in lines(answer):
            if not (tagged := _tagged(line.fence)):
                shown.append(line.text)
            elif line.opens:
                blocks.append([tagged[1]])
            elif not line.closes:
                blocks[-1].append(line.text)
        text = "\n".join(shown).strip("\n").rstrip()
        before, found, after = text.rpartition(_STRAY)
        indented = before.rpartition("\n")[2].isspace()
        stray = bool(found and not blocks and not indented and _STRAY_END.fullmatch(after))
        return cls(before.rstrip() if stray else text, tuple(map("\n".join, blocks)), stray)

    def requests(self) -> list[Request]:
        if self.stray:
            raise Fixable("it must start a line of its own, outside any other fence.")
        if len(self.blocks) > 1:
            raise Fixable("a reply may hold only one actions block.")
        return actions.parse_block(self.blocks[0]) if self.blocks else []

    def handoffs(self, agent_ids: Container[str]) -> dict[str, str]:
        """The brief for each agent whose `@id` starts a line: all from there to the next such line."""
        briefs: dict[str, list[str]] = {}
        current: list[str] = []
        for line in lines(self.text):
            named = None if line.fence else MENTION.match(line.text)
            if named and as_id(named[1]) in agent_ids:
                current = briefs.setdefault(as_id(named[1]), [])
            current.append(line.text)
        return {agent_id: "\n".join(brief).strip() for agent_id, brief in briefs.items()}


def visible(unfinished: str) -> str:
    """What may be shown of an answer so far. A last line that could become the block's fence is held back."""
    before, _, last = unfinished.rpartition("\n")
    if opening := _OPENING.fullmatch(last):
        info = " ".join((opening[1] or "").lower().split())
        if _TAG.startswith(info) or f"json {_TAG}".startswith(info):
            unfinished = before
    # Only the end will tell a stray block from a quoted one.
    return Reply.parse(unfinished).text.partition(_STRAY)[0].rstrip()
