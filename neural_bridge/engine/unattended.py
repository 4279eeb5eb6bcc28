"""A model call that is nobody's turn: it has no charter, no tools and no reader."""

from pathlib import Path

from neural_bridge.errors import Fixable
from neural_bridge.model import Agent, Labels
from neural_bridge.model.turn import Reading, ToolUse

_TIMEOUT = 600


def agent(name: str, model: str) -> Agent:
    return Agent(
        id=f"memory.{name}",
        display_name=f"The {name} step",
        description="",
        charter="",
        model=model,
        effort="medium",
        tools=(),
        lookups=(),
        actions=(),
        folders=(),
        skills=(),
        timeout=_TIMEOUT,
        avatar="",
        path=Path(),
    )


class Nobody:
    """The watcher of such a call."""

    def waited(self) -> None:
        """Nobody can add to it."""

    def wrote(self, text: str) -> None:
        """Only the form counts."""

    def doing(self, progress: str) -> None:
        """No tool runs."""

    def saw(self, labels: Labels) -> None:
        """It sees only what the caller gave it."""

    def read(self, reading: Reading) -> None:
        """It has no lookups."""

    async def permit(self, use: ToolUse) -> None:
        raise Fixable("There are no tools here.")

    async def returned(self, use: ToolUse, text: str) -> None:
        """The form has no result."""
