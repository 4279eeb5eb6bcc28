"""The issue that `/pm-task` ends on."""

from typing import Any

from neural_bridge.actions.base import Context
from neural_bridge.actions.issues import CreateIssue
from neural_bridge.model import Receipt


class FileTask(CreateIssue):
    binds: bool
    """Whether the conversation is a thread of its own, which is about this issue from now on."""

    def particulars(self) -> dict[str, Any]:
        return {name: value for name, value in super().particulars().items() if name != "binds"}

    async def run(self, context: Context) -> Receipt:
        receipt = await super().run(context)
        if self.binds:
            context.store.conversations.bind(context.job.conversation, receipt.text.split("\n")[1])
        return receipt
