"""Passing work to a colleague."""

from typing import Annotated, ClassVar

from pydantic import Field, StringConstraints

from neural_bridge.actions.base import Brief, Context, Request, Tap
from neural_bridge.errors import Fixable
from neural_bridge.markdown import as_id, literal, printable


class Handoff(Request):
    """Queue a colleague, who answers in this conversation. Give the whole brief."""

    tap: ClassVar[Tap] = Tap.NEVER

    to: str
    task: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    context: str = ""
    priority: Annotated[float, Field(ge=0, le=1, description="0 to 1")] = 0.5

    @property
    def aim(self) -> str:
        return f"hand off to {literal(as_id(self.to))}"

    async def run(self, context: Context) -> Brief:
        colleague = context.roster.get(as_id(self.to))
        if colleague.id == context.job.agent:
            raise Fixable("An agent cannot hand work to itself.")
        return Brief(colleague.id, printable(f"{self.task}\n\n{self.context}").strip(), self.priority)
