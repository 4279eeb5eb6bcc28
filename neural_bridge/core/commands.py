"""Chat commands, the same on every transport. Any other text that starts with / is for the model."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from neural_bridge.agents import Roster
from neural_bridge.markdown import literal
from neural_bridge.model import Conversation
from neural_bridge.store import Store

_COMMAND = re.compile(r"\s*(?:@[\w-]+\s+)?/([\w-]+)\s*")


@dataclass(frozen=True, slots=True)
class Command:
    summary: str
    run: Callable[[Conversation, Store, Roster], str]
    """Runs in the transaction that stores the message, and returns the answer."""


def _stop(conversation: Conversation, store: Store, _roster: Roster) -> str:
    store.jobs.stop(jobs := store.jobs.open_in(conversation))
    return "Stopped." if jobs else "Nothing is running here."


def _new(conversation: Conversation, store: Store, roster: Roster) -> str:
    _stop(conversation, store, roster)
    store.conversations.start_afresh(conversation)
    return "Starting afresh. No agent will see what was said here before."


def _agents(_conversation: Conversation, _store: Store, roster: Roster) -> str:
    listed = [f"- **{agent.id}**: {literal(agent.description)}" for agent in roster.agents()]
    return "\n".join(listed + [f"\n⚠️ {problem}" for problem in roster.problems()])


def _help(_conversation: Conversation, _store: Store, _roster: Roster) -> str:
    listed = (f"- `/{name}`: {command.summary}" for name, command in COMMANDS.items())
    return "\n".join(["Address an agent with `@id`.\n", *listed])


COMMANDS = {
    "agents": Command("who is on the team", _agents),
    "new": Command("start this conversation afresh", _new),
    "stop": Command("end the work that is running or waiting here", _stop),
    "help": Command("this list", _help),
}


def command_in(text: str) -> Command | None:
    match = _COMMAND.fullmatch(text)
    return COMMANDS.get(match[1].lower()) if match else None
