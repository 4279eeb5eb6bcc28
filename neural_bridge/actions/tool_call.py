"""A tool call that the guard held back. Only the daemon writes this request, so it is not in ACTIONS."""

import json
from typing import Any

from neural_bridge.actions.base import Context, Permit, Request
from neural_bridge.markdown import literal

NAME = "use_tool"


def spelt(tool: str, arguments: object) -> str:
    """One spelling for each call, so that a grant matches exactly these arguments."""
    # A prompt would alter what looks like one of its own tags.
    return f"{tool} {json.dumps(arguments, sort_keys=True, ensure_ascii=False)}".replace("<", "\\u003c")


class ToolCall(Request):
    tool: str
    arguments: dict[str, Any]
    why: str
    replaces: bool

    @property
    def aim(self) -> str:
        if self.tool.startswith("mcp__"):
            _, server, name = self.tool.split("__", 2)
            return f"call {literal(name)} on {literal(server)}"
        target = next(
            (self.arguments[key] for key in ("url", "file_path", "path") if key in self.arguments), ""
        )
        verb = {"WebFetch": "fetch", "Glob": "search", "Grep": "search"}.get(self.tool, self.tool.lower())
        verb = "replace all that is now in" if self.replaces else verb
        return f"{verb} {literal(target, 150)}".strip()

    @property
    def why_always(self) -> str:
        return self.why

    def particulars(self) -> dict[str, Any]:
        # A list or an object is shown as JSON, in which no value can pass for two.
        return {
            name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for name, value in self.arguments.items()
        }

    async def run(self, context: Context) -> Permit:
        return Permit(spelt(self.tool, self.arguments))
