"""What every action has: a schema that validates it and explains it to the model, and an effect."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import field_validator

from neural_bridge.agents import Roster
from neural_bridge.config import Settings
from neural_bridge.home import Home
from neural_bridge.model import Action, Agent, File, Job, Receipt
from neural_bridge.redaction import redact
from neural_bridge.schema import Schema
from neural_bridge.store import Store

if TYPE_CHECKING:
    from neural_bridge.children import Children
    from neural_bridge.github.client import Client
    from neural_bridge.memory.pipeline import Memory
    from neural_bridge.mesh.access import Mesh


@dataclass(frozen=True, slots=True)
class Brief:
    """Work for a colleague. The core queues it, within the turn budget, as the job completes."""

    to: str
    text: str
    priority: float


@dataclass(frozen=True, slots=True)
class Permit:
    """One use of a tool, with exactly these arguments, for a turn that the core queues."""

    call: str


@dataclass(frozen=True, slots=True)
class Upload:
    """A file for the conversation. The core posts it, if its labels allow."""

    path: Path
    file: File


@dataclass(frozen=True, slots=True)
class Errand:
    """Work for an address on the mesh or, with none, for a capability that runs here."""

    to: str
    text: str
    priority: float = 0.5
    invocation: dict[str, Any] | None = None


Effect = Receipt | Brief | Permit | Upload | Errand


class Tap(StrEnum):
    """When an action needs the owner's approval: its row of the trust table."""

    NEVER = "never"
    IF_OUTSIDE = "if outside"
    ALWAYS = "always"


@dataclass(frozen=True, slots=True)
class Services:
    """What actions and workflows work on."""

    home: Home
    settings: Settings
    roster: Roster
    store: Store
    children: Children
    github: Client
    memory: Memory
    mesh: Mesh


@dataclass(frozen=True, slots=True)
class Context(Services):
    job: Job
    action: Action

    @classmethod
    def of(cls, services: Services, job: Job, action: Action) -> Self:
        given = {field.name: getattr(services, field.name) for field in fields(services)}
        return cls(**given, job=job, action=action)

    def leave_labels_on(self, url: str) -> None:
        """So that what this job wrote there has its labels when it is read back."""
        self.store.provenance.label(url, self.job.labels)


class Request(Schema):
    """One item of an actions block. A subclass's docstring is its help text in the prompt."""

    action: str
    tap: ClassVar[Tap] = Tap.ALWAYS
    """Any but NEVER touches the world, and so is on disk as started before it runs."""

    @field_validator("*", mode="before")
    @classmethod
    def _without_secrets(cls, value: object) -> object:
        # Again, after the JSON's escapes are undone.
        if isinstance(value, list):
            return [cls._without_secrets(item) for item in value]
        return redact(value) if isinstance(value, str) else value

    @property
    def why_always(self) -> str:
        return "this kind of action always does"

    @property
    def repository(self) -> str:
        """The one that it writes to, once `pinned`."""
        return ""

    def pinned(self, github: Client) -> Self:
        """With its defaults filled in, so that what a card showed is what runs, even if config changes."""
        return self

    def refusal(self, agent: Agent) -> Receipt | None:
        if self.action in agent.actions:
            return None
        return Receipt(
            False, f"Could not {self.aim}. The charter of {agent.id} does not grant `{self.action}`."
        )

    async def previewed(self, context: Context) -> Self:
        """With all else that its card must show. It sets any field without `repr`, whatever a model said."""
        return self

    def particulars(self) -> dict[str, Any]:
        """What a card shows besides the aim. Long texts go last, or what follows would pass for their end."""
        given = self.model_dump(exclude_defaults=True, exclude={"action", "repo", "issue_number"})
        return dict(sorted(given.items(), key=lambda field: "\n" in str(field[1])))

    @property
    @abstractmethod
    def aim(self) -> str:
        """What it sets out to do, to follow "Could not"."""

    @abstractmethod
    async def run(self, context: Context) -> Effect:
        """Do it, or raise Fixable. It is run again after a crash, with `context.action.started_at` set."""

    @classmethod
    def usage(cls) -> str:
        listed = (
            name
            + ("" if field.is_required() else "?")
            + (f" ({field.description})" if field.description else "")
            for name, field in sorted(cls.model_fields.items(), key=lambda item: not item[1].is_required())
            if name != "action" and field.repr
        )
        return f"{', '.join(listed) or 'no fields'}. {cls.__doc__}"
