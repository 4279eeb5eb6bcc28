"""What travels between hubs. Fields are snake_case here and camelCase on the wire."""

import hashlib
import json
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from neural_bridge.errors import Fixable

CAPABILITIES = "channel:capabilities:new"
PATTERNS = "channel:patterns:discovered"
MISSIONS = "channel:missions:update"
HANDOFFS = "channel:agent:handoff"
RESULTS = "channel:agent:result"
CHANNELS = (CAPABILITIES, PATTERNS, MISSIONS, HANDOFFS, RESULTS)

Status = Literal["pending", "accepted", "completed", "rejected"]
Id = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\p{C}]+$")]
Name = Annotated[str, Field(max_length=200, pattern=r"^[^\p{C}]*$")]
_Address = Annotated[str, Field(max_length=401, pattern=r"^[^\p{C}]*$")]
"""A name, or a name @ a hub's."""
Share = Annotated[float, Field(ge=0, le=1)]
Percent = Annotated[float, Field(ge=0, le=100)]
# With room for the parameters, this fits in one argument of a command.
_Code = Annotated[str, Field(max_length=30_000)]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def as_text(result: object) -> str:
    if result is None or isinstance(result, str):
        return result or ""
    return json.dumps(result, ensure_ascii=False)


class Model(BaseModel):
    """Fields that another program adds are kept."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="allow",
        frozen=True,
        defer_build=True,
    )

    @classmethod
    def of(cls, given: Self | Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as invalid:
            problems = (
                f"`{'.'.join(map(str, error['loc'])) or 'it'}`: "
                + ("Remove its control characters" if "pattern" in error["type"] else error["msg"])
                for error in invalid.errors()[:5]
            )
            raise Fixable(f"That is not a valid {cls.__name__}. {'. '.join(problems)}.") from invalid

    def wire(self) -> dict[str, Any]:
        try:
            return self.model_dump(mode="json", exclude_none=True)
        except ValueError as error:
            raise Fixable(f"That {type(self).__name__} cannot be written as JSON: {error}.") from error


class Implementation(Model):
    bash: _Code | None = None
    api: _Code | None = None
    tushell: _Code | None = None
    memory: _Code | None = None
    chat: _Code | None = None


class Resonance(Model):
    pattern: Annotated[str, Field(max_length=500)] = ""
    frequency: Share = 0


class UniversalCapability(Model):
    id: Id
    intent: Annotated[str, Field(max_length=2_000)] = ""
    source_instance: Name = ""
    implementation: Implementation = Field(default_factory=Implementation)
    parameters: Annotated[tuple[Id, ...], Field(max_length=50)] = ()
    resonance: Resonance = Field(default_factory=Resonance)
    last_update: Name = ""
    version: Annotated[int, Field(ge=1, le=2**31)] = 1

    @property
    def kind(self) -> str:
        """The implementation that runs: the first that it has. Empty if it has none."""
        return next((kind for kind in Implementation.model_fields if getattr(self.implementation, kind)), "")

    @property
    def code(self) -> str:
        return getattr(self.implementation, self.kind) if self.kind else ""

    @property
    def content_hash(self) -> str:
        """Of all that decides what runs and where. An approval is of one such hash."""
        content = [self.id, self.intent, self.source_instance, self.implementation.wire(), self.parameters]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


class Task(Model):
    description: str = ""
    context: Any = None
    priority: Share = 0.5


class State(Model):
    status: Status = "pending"
    progress: Percent = 0
    result: Any = None


class AgentHandoff(Model):
    id: Id = Field(default_factory=lambda: secrets.token_hex(12))
    source_agent: Name = ""
    target_agent: _Address = ""
    task: Task = Field(default_factory=Task)
    state: State = Field(default_factory=State)
    timestamp: Name = Field(default_factory=now)
    source_instance: Name = ""
    budget: Annotated[int, Field(ge=0, le=100)] | None = None
    """How many further handoffs its work may make."""
    spent: Annotated[int, Field(ge=0, le=100)] | None = None
    """In a result, how many of those it made."""
    attempt: Annotated[int, Field(exclude=True)] = 0
    """How often it has been accepted. Above 1, whoever had it before did not finish."""

    @property
    def ended(self) -> bool:
        return self.state.status in ("completed", "rejected")


class Mission(Model):
    id: Id
    status: Name = "running"
    progress: Percent = 0
    agents: tuple[Name, ...] = ()
    source_instance: Name = ""
    timestamp: Name = Field(default_factory=now)


class Pattern(Model):
    """Capabilities that were used one after another, `count` times."""

    id: Id
    sequence: tuple[Id, ...] = ()
    count: int = 0
    source_instance: Name = ""
    timestamp: Name = Field(default_factory=now)


class Presence(Model):
    """A hub, and the agents that take its handoffs, each with its description."""

    id: Id
    agents: dict[Id, str] = Field(default_factory=dict)
    timestamp: Name = Field(default_factory=now)


class Uses(Model):
    """How often one hub has used each capability."""

    id: Id
    counts: dict[Id, Annotated[int, Field(ge=0, le=2**40)]]


class Invocation(Model):
    """The context of a handoff that asks a hub to run a capability."""

    capability: Id
    content_hash: str
    parameters: dict[str, Any] = Field(default_factory=dict)
