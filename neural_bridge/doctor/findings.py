"""What a check is given, and what it gives."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from neural_bridge.agents import Roster
from neural_bridge.children import Children
from neural_bridge.config import Config, Settings
from neural_bridge.home import Home
from neural_bridge.store import Store


class State(StrEnum):
    OK = "ok"
    OFF = "off"
    """Optional, and not set up."""
    WARN = "warn"
    FAIL = "fail"


Finding = tuple[State, str]
Findings = AsyncIterator[Finding]
Check = Callable[[], Findings]
"""It may also fail by raising Fixable or Retryable."""


@dataclass(frozen=True, slots=True)
class Patient:
    home: Home
    config: Config
    roster: Roster
    folder: Path
    store: Store
    """A scratch one in `folder`: the real one may be what is broken, and a daemon may be using it."""
    children: Children

    @property
    def settings(self) -> Settings:
        return self.config.settings
