"""Posts as plain text, for a pipe or a file."""

import sys
from collections.abc import Sequence
from typing import TextIO

from neural_bridge.model import Post, PostKind


class PlainScreen:
    """Prints only finished posts, since what goes down a pipe cannot be taken back."""

    def __init__(self, out: TextIO, asked: str | None = None) -> None:
        self._out = out
        self._speaker = asked
        self._gap = ""
        self._noticed = ""

    def print(self, post: Post) -> None:
        if post.kind is PostKind.NOTICE:
            self._notice(post.text)
            return
        heading = f"[{post.agent}]\n" if post.agent and post.agent != self._speaker else ""
        details = f"\n\n{post.card.details}" if post.card and post.card.details else ""
        print(f"{self._gap}{heading}{post.text}{details}", file=self._out, flush=True)
        self._speaker, self._gap = post.agent, "\n"

    def show_typed(self, line: str) -> None:
        """Nobody types into a pipe."""

    def preview(self, drafts: Sequence[Post], waiting: str) -> None:
        if waiting:
            self._notice(waiting)

    def _notice(self, text: str) -> None:
        if text != self._noticed:
            print(text, file=sys.stderr, flush=True)
        self._noticed = text
