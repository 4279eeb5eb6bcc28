"""A post that is still being written."""

import asyncio
import time
from dataclasses import replace

from neural_bridge.core.reply import visible
from neural_bridge.markdown import printable
from neural_bridge.model import Job, Post, PostKind
from neural_bridge.redaction import before_a_secret

# A short answer needs no Stop button, and taking one off costs an edit.
STOP_BUTTON_AFTER = 1.5
THINKING_AFTER = 6.0


def unstored(job: Job) -> Post:
    """In place of the reply of a job that shows none."""
    return Post(0, job.conversation, job.agent, PostKind.REPLY, "", "", False, job.id, None)


class Draft:
    """The latest state of a post. Writing to it is cheap; only what gets shown is ever parsed."""

    def __init__(self, post: Post) -> None:
        self.post = post
        self.shown: Post | None = None
        self.changed = asyncio.Event()
        self.urgent = asyncio.Event()
        """Set by a change that should not wait for the transport's pace."""
        self.typing: asyncio.Task[None] | None = None
        self.followed_up = False
        self._opened_at = 0.0
        self._answer = ""

    @property
    def text(self) -> str:
        return self.post.text if self.post.final else visible(before_a_secret(printable(self._answer)))

    def now(self) -> Post:
        """As it should be shown."""
        if self.post.final:
            return self.post
        age, text = time.monotonic() - self._opened_at, self.text
        thinking = "Thinking" if self.typing and age >= THINKING_AFTER and not text else ""
        notes = [self.post.progress or thinking, "Your next message is queued" * self.followed_up]
        progress = ". ".join(filter(None, notes))
        return replace(
            self.post, text=text, progress=progress, stoppable=bool(progress) or age >= STOP_BUTTON_AFTER
        )

    def begin(self, typing: "asyncio.Task[None]") -> None:
        # A turn that begins again has the same draft.
        self.stop_typing()
        self.typing, self._opened_at = typing, time.monotonic()
        self.write("")
        for seconds in (STOP_BUTTON_AFTER, THINKING_AFTER):
            asyncio.get_running_loop().call_later(seconds + 0.01, self.changed.set)

    def write(self, answer: str) -> None:
        self._answer = answer
        self.report("")
        if not (self.shown and self.shown.text):
            self.urgent.set()

    def report(self, progress: str) -> None:
        if progress != self.post.progress:
            self.post = replace(self.post, progress=progress)
        self.changed.set()

    def pause(self, progress: str) -> None:
        """The job waits for another try."""
        self.stop_typing()
        self.typing = None
        self.report(progress)

    def finish(self, post: Post) -> None:
        self.post = post
        self.stop_typing()
        self.changed.set()
        self.urgent.set()

    def stop_typing(self) -> None:
        if self.typing:
            self.typing.cancel()
