"""A post as the messages of a chat platform: its text, its buttons and its file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from neural_bridge.core.routing import STOP
from neural_bridge.core.schedules import SNOOZES
from neural_bridge.markdown import literal
from neural_bridge.model import Choice, File, Post, PostKind
from neural_bridge.store.outbox import Outbox
from neural_bridge.transports.split import split

LONGEST_IN_CHAT = 12_000
_OPENING = 1_500
LABELS = {
    Choice.APPROVE: "Approve",
    Choice.REJECT: "Reject",
    Choice.MORE: "Allow more like this",
    STOP: "Stop",
    **dict(zip(SNOOZES, ("In 10 min", "In an hour", "Tomorrow"), strict=True)),
}


@dataclass(frozen=True, slots=True)
class Page:
    """One message. A button is known by what it does, since its message tells which post it is on."""

    text: str
    entities: Sequence[Any] = ()
    buttons: Sequence[str] = ()
    file: File | None = None
    silent: bool = False
    """Only a progress line. The answer replaces it, since an edit would not make the phone ring."""


def pages(post: Post, outbox: Outbox, render: Callable[[str, str], list[Page]]) -> list[Page]:
    """`render` makes a platform's messages from markdown and a progress line."""
    if file := outbox.file(post) if post.has_file else None:
        return [replace(render(post.text, "")[0], file=file)]
    text, progress = post.text, post.progress
    if post.card and post.card.details:
        file = File(f"card-{post.card.id}.txt", post.card.details.encode())
    elif len(text) > LONGEST_IN_CHAT:
        file = File(f"{post.agent or 'team'}-{post.id}.md", text.encode()) if post.final else None
        text, progress = (
            split(text[:LONGEST_IN_CHAT], _OPENING)[0],
            "" if post.final else progress or "Still writing",
        )
        text += "\n\n*The whole answer is in the file.*" if post.final else ""
    shown = render(text, progress)
    if shown:
        buttons: Sequence[str] = post.card.choices if post.card else (STOP,) if post.stoppable else ()
        if post.kind is PostKind.REMINDER:
            buttons = tuple(SNOOZES)
        shown[-1] = replace(shown[-1], buttons=buttons, silent=not text)
    return shown + ([replace(render(f"📎 {literal(file.name)}", "")[0], file=file)] if file else [])
