"""The lookup that opens a message which a prompt showed only as a stub."""

from collections.abc import Mapping
from typing import Any

from neural_bridge.errors import Fixable
from neural_bridge.model.turn import Lookup, Prompt, Reading
from neural_bridge.store import Store

NAME = "open_message"
_SCHEMA = {
    "type": "object",
    "properties": {"id": {"type": "string"}, "page": {"type": "integer", "minimum": 1}},
    "required": ["id"],
}


def lookup(store: Store) -> Lookup:
    async def read(turn: Prompt, arguments: Mapping[str, Any]) -> Reading:
        if not (message := store.conversations.get(turn.conversation, arguments["id"])):
            raise Fixable("There is no such message in this conversation.")
        return Reading(message.text, message.labels).page(arguments.get("page", 1))

    description = (
        "Open a <stub> or a cut message by id, if needed. Your actions may then need the owner's tap."
    )
    return Lookup(NAME, description, _SCHEMA, read, everyones=True)
