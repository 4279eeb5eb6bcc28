"""Follows the messages of one turn and puts its answer together."""

from collections.abc import Callable

from claude_agent_sdk import (
    AssistantMessage,
    Message,
    RateLimitEvent,
    StreamEvent,
    SystemMessage,
    TextBlock,
    ToolUseBlock,
    UserMessage,
)

from neural_bridge.errors import Fixable
from neural_bridge.model.turn import Watcher

_CONTEXT_TOKENS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Stream:
    """Deltas are only a preview. The answer is the text blocks that the CLI kept."""

    def __init__(self, watcher: Watcher, strays: Callable[[set[str]], set[str]]) -> None:
        self._watcher = watcher
        self._strays = strays
        self._kept = ""
        self._gap = ""
        self._preview = ""
        self.last_message = ""
        self.tokens = 0
        self.error_kind: str | None = None
        self.resets_at: float | None = None

    @property
    def text(self) -> str:
        return self._kept + self._gap + self._preview if self._preview else self._kept

    def feed(self, message: Message) -> None:
        # A skill may run in a context of its own, whose words are not the answer.
        if getattr(message, "parent_tool_use_id", None):
            return
        match message:
            case StreamEvent(event={"delta": {"type": "text_delta", "text": delta}}):
                self._preview += delta
                self._watcher.wrote(self.text)
            case StreamEvent(event={"type": "message_start"}) | SystemMessage(subtype="api_retry"):
                if self._preview:
                    self._preview = ""
                    self._watcher.wrote(self.text)
            case AssistantMessage(model="<synthetic>"):
                # The CLI's own error text, which is not the agent's to say.
                self.error_kind = message.error
            case AssistantMessage():
                self._keep(message)
            case UserMessage(uuid=str(uuid)):
                self.last_message = uuid
            case RateLimitEvent(rate_limit_info=limit):
                self.resets_at = limit.resets_at if limit.status == "rejected" else None
            case SystemMessage(subtype="init") if strays := self._strays(set(message.data["tools"])):
                odd = ", ".join(sorted(strays))
                raise Fixable(
                    f"`claude` started with other tools than the charter grants ({odd}), so the turn was "
                    "stopped. Check the CLAUDE_* variables and Claude Code's managed settings."
                )

    def _keep(self, message: AssistantMessage) -> None:
        self.last_message = message.uuid or self.last_message
        self.tokens = sum((message.usage or {}).get(key) or 0 for key in _CONTEXT_TOKENS) or self.tokens
        for block in message.content:
            if isinstance(block, TextBlock):
                self._preview = block.text
                self._kept, self._gap, self._preview = self.text, "", ""
                self._watcher.wrote(self.text)
            elif isinstance(block, ToolUseBlock) and self._kept:
                # Otherwise the next block goes on from this one, as after a stop at the output limit.
                self._gap = "\n\n"
