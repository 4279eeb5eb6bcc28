"""Posts as markdown that streams into a terminal."""

from collections.abc import Sequence
from typing import Self

from markdown_it import MarkdownIt
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import Segment, Segments
from rich.spinner import Spinner
from rich.text import Text

from neural_bridge.agents import Roster
from neural_bridge.model import Post, PostKind

# Rich would drop anything that looks like HTML, such as List<int>.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


def _markdown(text: str, style: str = "none") -> Markdown:
    # A link's address is written out, so that its words cannot hide where it leads.
    rendered = Markdown("", hyperlinks=False, style=style)
    rendered.parsed = _PARSER.parse(text)
    for token in rendered.parsed:
        for child in token.children or ():
            if child.type == "softbreak":
                child.type = "hardbreak"
    return rendered


class RichScreen:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._console = Console()
        self._spinner = Spinner("dots", style="dim")
        self._typed = Text()
        self._foot = Group(self._spinner, self._typed)
        self._live = Live(self._foot, console=self._console, transient=True, refresh_per_second=10)
        self._speaker: str | None = None
        self._previewed: tuple[Sequence[Post], str] = ((), "")

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self._live.stop()

    def show_typed(self, line: str) -> None:
        self._typed.plain = f"> {line}" if line else ""

    def print(self, post: Post) -> None:
        self._live.update(self._foot, refresh=True)
        self._previewed = ((), "")
        self._console.print(self._render(post))
        if post.card and post.card.details:
            self._console.print(Text(f"\n{post.card.details}"))
        self._speaker = post.agent

    def preview(self, drafts: Sequence[Post], waiting: str) -> None:
        if (drafts, waiting) == self._previewed:
            return
        first_words = not any(post.text for post in self._previewed[0])
        self._previewed = (drafts, waiting)
        doing = (
            f"{self._roster.name(post.agent or '')}: {post.progress}" for post in drafts if post.progress
        )
        self._spinner.text = Text(waiting or " · ".join(doing), style="dim")
        written = [post for post in drafts if post.text]
        height = max(2, (self._console.height - 4) // max(1, len(written)))
        self._live.update(
            Group(*(self._tail(post, height) for post in written), self._foot), refresh=first_words
        )

    def _tail(self, post: Post, height: int) -> RenderableType:
        """A live region cannot scroll, so a long draft shows only its end until it is finished."""
        rows = self._console.render_lines(self._render(post), pad=False)[-height:]
        return Segments([segment for row in rows for segment in (*row, Segment.line())])

    def _render(self, post: Post) -> RenderableType:
        body = _markdown(post.text, "yellow" if post.kind is PostKind.NOTICE else "none")
        if post.agent and post.agent != self._speaker:
            return Group(Text(), Text(self._roster.name(post.agent), style="bold cyan"), body)
        return Group(Text(), body)
