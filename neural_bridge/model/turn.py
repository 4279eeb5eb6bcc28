"""What passes between the core and the engine in a turn."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from neural_bridge.model import CLEAN, Agent, Conversation, Labels, Media

TEAM_SERVER = "team"
"""The MCP server of the daemon's own lookups."""

# The CLI refuses a tool result of more than 25,000 tokens.
_CHARACTERS_A_PAGE = 24_000


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """The end of a transcript's last whole turn. Whatever follows it is dropped on resuming."""

    session: str
    message: str
    tokens: int


@dataclass(frozen=True, slots=True)
class Prompt:
    conversation: Conversation
    agent: Agent
    system: str
    text: str
    checkpoint: Checkpoint | None
    media: tuple[Media, ...] = ()
    form: str = ""
    """The JSON schema of the answer, if it is to be data."""
    lookups: tuple[Lookup, ...] = ()
    """The tools of the agent's MCP servers."""
    connectors: tuple[Connector, ...] = ()


@dataclass(frozen=True, slots=True)
class Tokens:
    input: int
    cached: int
    output: int


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    checkpoint: Checkpoint
    out_of_steps: bool
    tokens: Tokens
    data: Any = None
    """The form, if the model filled it in."""


@dataclass(frozen=True, slots=True)
class Reading:
    """What a lookup found, and the labels that a turn takes on by reading it."""

    text: str
    labels: Labels
    verbatim: str = ""
    """The part of it that no model of ours wrote."""

    def page(self, number: int) -> Reading:
        end = number * _CHARACTERS_A_PAGE
        more = f"\n\n[There is more: ask for page {number + 1}.]" if len(self.text) > end else ""
        return replace(self, text=(self.text[end - _CHARACTERS_A_PAGE : end] or "Nothing found.") + more)


@dataclass(frozen=True, slots=True)
class Lookup:
    """An in-process tool. One that `changes` takes a card. A charter grants it, unless it is everyone's."""

    name: str
    description: str
    schema: dict[str, Any]
    read: Callable[[Prompt, Mapping[str, Any]], Awaitable[Reading]]
    everyones: bool = False
    server: str = TEAM_SERVER
    labels: Labels = CLEAN
    """What every result carries. If that is private, it runs only where the owner alone reads."""
    changes: bool = False


@dataclass(frozen=True, slots=True)
class Connector:
    """One of the owner's claude.ai connectors, which `claude` reaches by itself."""

    name: str
    labels: Labels
    reads: tuple[str, ...]
    writes: tuple[str, ...] | None
    offered: Callable[[bool], None]
    """Told at each turn whether `claude` has it."""


@dataclass(frozen=True, slots=True)
class ToolUse:
    """A call that is within the charter. `path` is real, and `owners` if it lies in the owner's folders."""

    tool: str
    arguments: Mapping[str, Any]
    path: Path | None = None
    owners: bool = False
    labels: Labels = CLEAN
    changes: bool = False
    failed: bool = False

    @property
    def writes(self) -> bool:
        return self.tool in ("Write", "Edit")


class Watcher(Protocol):
    """The daemon's side of a running turn."""

    def waited(self) -> None:
        """A process had to be started, and the model has not been asked yet. This may raise Overtaken."""

    def wrote(self, text: str) -> None:
        """The whole answer so far. It shrinks when the model has to start a passage again."""

    def doing(self, progress: str) -> None:
        """A tool is about to run."""

    def saw(self, labels: Labels) -> None:
        """Commit these labels: the model is about to be given text that carries them."""

    def read(self, reading: Reading) -> None:
        """The same, for a lookup's result."""

    async def permit(self, use: ToolUse) -> None:
        """Commit the labels that the call earns, or raise Fixable if the turn's own labels forbid it."""

    async def returned(self, use: ToolUse, text: str) -> None:
        """A tool has run, and the model has not yet seen its result."""


class Engine(Protocol):
    async def answer(self, prompt: Prompt, watcher: Watcher) -> Answer:
        """Run one turn, or raise one of the errors in `errors`."""

    async def prepare(self, prompt: Prompt) -> None:
        """Get ready for a turn like this one, without calling the model."""

    async def extract(self, name: str, system: str, text: str, form: str) -> Answer:
        """Have a form filled in by a model with no tools, which keeps no transcript."""

    async def erase(self, holds: Callable[[str], bool]) -> set[str]:
        """Delete each transcript in which some text passes the test, and return their sessions."""
