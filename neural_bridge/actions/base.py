"""What every action has: a schema that validates it and explains it to the model, and an effect."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from neural_bridge.agents import Roster
from neural_bridge.github.client import Client
from neural_bridge.model import Action, Job, Receipt
from neural_bridge.schema import Schema


@dataclass(frozen=True, slots=True)
class Brief:
    """Work for a colleague. The core queues it, within the turn budget, as the job completes."""

    to: str
    text: str
    priority: float


Effect = Receipt | Brief


@dataclass(frozen=True, slots=True)
class Context:
    job: Job
    action: Action
    roster: Roster
    github: Client


class Request(Schema):
    """One item of an actions block. A subclass's docstring is its help text in the prompt."""

    action: str
    outward: ClassVar[bool] = True
    """Whether it acts on the world, and so must be on disk as started before it runs."""

    @property
    @abstractmethod
    def aim(self) -> str:
        """What it sets out to do, to follow "Could not"."""

    @abstractmethod
    async def run(self, context: Context) -> Effect:
        """Do it, or raise Fixable. It is run again after a crash, with `context.action.started_at` set."""

    @classmethod
    def usage(cls) -> str:
        fields = (
            name
            + ("" if field.is_required() else "?")
            + (f" ({field.description})" if field.description else "")
            for name, field in sorted(cls.model_fields.items(), key=lambda item: not item[1].is_required())
            if name != "action"
        )
        return f"{', '.join(fields)}. {cls.__doc__}"
