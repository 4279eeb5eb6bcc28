"""Chat commands, the same on every transport. Any other text that starts with / is for the model."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from neural_bridge.agents import Roster
from neural_bridge.config import Settings
from neural_bridge.core import council
from neural_bridge.core.approvals import heading
from neural_bridge.core.flow import Workflow
from neural_bridge.core.status import Status, describe, describe_usage
from neural_bridge.markdown import as_id, literal
from neural_bridge.model import CardState, Conversation, Message, PostKind
from neural_bridge.store import Store

_COMMAND = re.compile(r"\s*(?:@[\w-]+\s+)?/([\w-]+)(?!\S)")
_CARDS_AT_ONCE = 10
_WAIT_SECONDS = 5 * 60


@dataclass(frozen=True, slots=True)
class Scene:
    """A command runs in the transaction that stores its message, whose text is what followed the command."""

    message: Message
    store: Store
    roster: Roster
    settings: Settings
    status: Status
    commands: Mapping[str, "Command"]

    @property
    def conversation(self) -> Conversation:
        return self.message.conversation

    def say(self, text: str) -> None:
        self.store.outbox.announce(self.conversation, PostKind.REPLY, text)


@dataclass(frozen=True, slots=True)
class Command:
    summary: str
    """Without one it is not listed."""
    run: Callable[[Scene], list[int] | None]
    """Returns the jobs that it has queued."""
    takes: str = ""
    """What must follow it, in one word."""
    optional: bool = False
    host: str = ""


def starting(name: str, workflow: Workflow) -> Command:
    def queue(scene: Scene) -> list[int] | None:
        given = scene.message.text or scene.store.attachments.came_with(scene.message)
        if workflow.takes and not (given or workflow.optional):
            _wait_for_more(scene, name)
            scene.say(f"Send the {workflow.takes.replace('_', ' ')} for /{name}.")
            return None
        job = scene.store.jobs.add(scene.message, workflow.host, workflow=name)
        return [job] if job else None

    return Command(workflow.summary, queue, workflow.takes, workflow.optional, workflow.host)


def _wait_for_more(scene: Scene, name: str) -> None:
    """A menu sends a command with nothing after it."""
    scene.store.conversations.wait_for(scene.conversation, name, scene.message.at + _WAIT_SECONDS)


def convene(scene: Scene) -> list[int] | None:
    seated = council.advisors(scene.settings.council.advisors, scene.roster)
    if scene.message.text and seated:
        return council.convene(scene.message, seated, (), scene.roster, scene.store)
    _wait_for_more(scene, council.NAME)
    scene.say(
        "What is your question for the Council?" if seated else "List some agents in `council.advisors`."
    )
    return None


def status(scene: Scene) -> None:
    scene.say(describe(scene.status.now()))


def usage(scene: Scene) -> None:
    scene.say(describe_usage(scene.status.usage()))


def stop(scene: Scene) -> None:
    scene.say("Stopped." if _end_work(scene) else "Nothing is running here.")


def _end_work(scene: Scene) -> bool:
    """Returns whether there was any."""
    store, (awaited, _) = scene.store, scene.store.conversations.awaited(scene.message)
    store.jobs.stop(jobs := store.jobs.open_in(scene.conversation))
    store.conversations.wait_for(scene.conversation, "", 0)
    return bool(jobs or awaited)


def new(scene: Scene) -> None:
    _end_work(scene)
    scene.store.conversations.start_afresh(scene.conversation)
    scene.say("Starting afresh. Agents keep only what the team remembers.")


def inbox(scene: Scene) -> None:
    waiting = scene.store.cards.having(CardState.WAITING)
    alone = scene.settings.owner_alone_reads(scene.conversation)
    shown = [card for card in waiting if alone or card.conversation == scene.conversation]
    words = {0: "No cards wait.", 1: "One card waits."}.get(len(waiting), f"{len(waiting)} cards wait.")
    if len(shown) < len(waiting):
        words += " To see those from other conversations, ask in a direct message."
    if len(shown) > _CARDS_AT_ONCE:
        words += f" Here are the newest {_CARDS_AT_ONCE}."
    scene.say(words)
    for card in shown[-_CARDS_AT_ONCE:]:
        scene.store.outbox.add_card(card, scene.conversation, heading(card))


def agents(scene: Scene) -> None:
    listed = [f"- **{agent.id}**: {literal(agent.description)}" for agent in scene.roster.agents()]
    scene.say("\n".join(listed + [f"\n⚠️ {problem}" for problem in scene.roster.problems()]))


def show_help(scene: Scene) -> None:
    listed = (
        f"- `/{name}`: {command.summary}" for name, command in scene.commands.items() if command.summary
    )
    scene.say("\n".join(["Address an agent with `@id`.\n", *listed]))


def command_in(text: str, commands: Mapping[str, Command]) -> tuple[Command | None, str]:
    """The command that the text gives and what follows it, or else no command and the whole text."""
    match = _COMMAND.match(text)
    # Telegram's commands cannot hold a hyphen.
    command = commands.get(as_id(match[1])) if match else None
    rest = text[match.end() :].strip() if match else ""
    return (command, rest) if command and (command.takes or not rest) else (None, text)
