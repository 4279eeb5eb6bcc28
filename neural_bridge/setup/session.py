"""What the steps share: the owner at the keyboard, or a script's flags, and the config as it now stands."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import typer

from neural_bridge.actions import ACTIONS
from neural_bridge.agents import Roster
from neural_bridge.config import Config, Settings
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.home import Home
from neural_bridge.redaction import redact
from neural_bridge.setup import editing


@dataclass(frozen=True, slots=True)
class Flags:
    """None is a question left open: it is asked at a terminal, and in a script it changes nothing."""

    interactive: bool
    wait: float
    bots: Sequence[str]
    earlier: Path | None
    guild: int | None
    discord_owner: int | None
    telegram_owner: int | None
    owner_only: bool | None
    repos: Sequence[str]
    morning: str | None
    evening: str | None
    plugin: bool | None
    service: bool | None
    keyring: bool


class Session:
    def __init__(self, home: Home, flags: Flags) -> None:
        self.home = home
        self.flags = flags
        self.unfinished: list[str] = []
        self.changed = False
        """Whether a running daemon would have to restart."""
        self.server = "the Discord server"
        self.hints: dict[str, str] = {}
        """By platform, how to get a first answer."""
        config = Config.load(home.config)
        if config.problems:
            # A section that was left out would look empty, and be set up all over again.
            raise Fixable("\n".join(config.problems.values()))
        self.settings: Settings = config.settings
        self.roster = Roster(home.agents, config, actions=ACTIONS)

    def say(self, text: str) -> None:
        print(redact(text), flush=True)

    def ask(self, question: str, default: str = "", *, secret: bool = False) -> str:
        if not self.flags.interactive:
            return ""
        answer: str = typer.prompt(question, default, hide_input=secret, show_default=bool(default))
        return answer.strip()

    def ask_until(self, question: str, take: Callable[[str], object], *, secret: bool = False) -> bool:
        """Ask until an answer is taken, or none is given."""
        while answer := self.ask(question, secret=secret):
            try:
                take(answer)
            except (Fixable, Retryable) as problem:
                self.say(f"❌ {problem}")
            else:
                return True
        return False

    def confirm(self, question: str, given: bool | None = None, *, default: bool) -> bool:
        if given is not None:
            return given
        return self.flags.interactive and typer.confirm(question, default)

    def put(self, section: str, key: str, value: editing.Value) -> None:
        editing.put(self.home.config, section, key, value)
        before, self.settings = self.settings, Config.load(self.home.config).settings
        self.changed |= before.model_dump() != self.settings.model_dump()

    def add(self, section: str, key: str, item: int | str) -> None:
        held = getattr(getattr(self.settings, section), key)
        if str(item).lower() not in (str(each).lower() for each in held):
            self.put(section, key, [item])

    def is_set(self, section: str, key: str) -> bool:
        return key in getattr(self.settings, section).model_fields_set

    @contextmanager
    def step(self, name: str = "") -> Iterator[None]:
        """One that fails is listed at the end, and the others go on."""
        try:
            yield
        except (Fixable, Retryable) as problem:
            self.unfinished.append(f"{name}: {problem}" if name else str(problem))
            if self.flags.interactive:
                print(redact(f"❌ {self.unfinished[-1]}"), file=sys.stderr)
