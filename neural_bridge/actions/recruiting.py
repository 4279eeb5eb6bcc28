"""Adding an agent to the team, and taking one off it."""

from typing import Annotated, Any, Self

import yaml
from pydantic import AfterValidator, Field, StringConstraints

from neural_bridge.actions.base import Context, Request
from neural_bridge.agents import Id, Tool
from neural_bridge.markdown import printable
from neural_bridge.model import Receipt
from neural_bridge.schema import Several

# It stands in bold on cards, and names a Discord role.
_Name = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\W_]([^\W_]|[ .'-]){0,39}$")]
_Line = Annotated[
    str, Field(pattern=r"\S", max_length=200), AfterValidator(lambda text: " ".join(text.split()))
]


class CreateAgent(Request):
    """Add an agent to the team."""

    agent_id: Id
    display_name: _Name
    description: _Line
    tools: Annotated[Several[Tool], Field(description="list")]
    body: Annotated[str, Field(pattern=r"\S", max_length=15_000), AfterValidator(printable)]
    model: str = "sonnet"
    effort: str = "medium"
    color: str = ""
    lookups: Several[str] = ()
    actions: Several[str] = ("handoff",)
    grants: Annotated[str, Field(repr=False, exclude=True)] = ""

    @property
    def aim(self) -> str:
        return f"recruit {self.display_name} as `{self.agent_id}`"

    @property
    def why_always(self) -> str:
        return "a new agent always does"

    @property
    def charter(self) -> str:
        keys = self.model_dump(mode="json", exclude={"action", "agent_id", "body"})
        # Claude Code gives every tool to an agent whose file does not say which.
        front = {key: value for key, value in keys.items() if value or key in ("tools", "actions")}
        text = yaml.safe_dump(
            {"name": self.agent_id, **front},
            sort_keys=False,
            allow_unicode=True,
            default_flow_style=None,
            width=999,
        )
        return f"---\n{text}---\n{self.body.strip()}\n"

    async def previewed(self, context: Context) -> Self:
        # As the roster will read it, since config.yaml may add to the grants of any id.
        agent = context.roster.candidate(self.agent_id, self.charter)
        granted = {
            "tools": agent.tools,
            "lookups": agent.lookups,
            "actions": agent.actions,
            "MCP servers": agent.mcp_servers,
            "folders": [str(folder.path) for folder in agent.folders],
        }
        lines = [f"- {kind}: {', '.join(names)}" for kind, names in granted.items() if names]
        return self.model_copy(
            update={"grants": "\n".join([*lines, "- nothing else"] if lines else ["none"])}
        )

    def particulars(self) -> dict[str, Any]:
        return {"grants": self.grants, "charter": self.charter.strip()}

    async def run(self, context: Context) -> Receipt:
        path = await context.roster.hire(self.agent_id, self.charter)
        name = self.display_name
        return Receipt(
            True,
            f"{name} has joined: say `@{self.agent_id}`. The charter is `agents/{path.name}` in the home.",
        )


class RetireAgent(Request):
    """Take an agent off the team. Nothing is deleted."""

    agent_id: Id

    @property
    def aim(self) -> str:
        return f"retire `{self.agent_id}`"

    @property
    def why_always(self) -> str:
        return "retiring an agent always does"

    async def previewed(self, context: Context) -> Self:
        context.roster.check_may_retire(self.agent_id)
        return self

    def particulars(self) -> dict[str, Any]:
        return {}

    async def run(self, context: Context) -> Receipt:
        return Receipt(True, await context.roster.retire(self.agent_id))
