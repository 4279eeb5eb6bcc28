"""Every chat command has a line here: one that answers at once from the store, or one that is a workflow."""

import pkgutil
from collections.abc import Awaitable, Callable

from neural_bridge.core import commands, council, schedules
from neural_bridge.core.commands import Command
from neural_bridge.core.flow import Flow, Workflow

_PM = "senior-pm"


def _lazily(name: str) -> Callable[[Flow], Awaitable[None]]:
    """Most commands need only the names."""
    return lambda flow: pkgutil.resolve_name(f"{__name__}.{name}")(flow)


# In the menus' order.
_TABLE: dict[str, Command | Workflow] = {
    "stop": Command("end the work that is running or waiting here", commands.stop),
    "new": Command("start this conversation afresh", commands.new),
    "inbox": Command("the cards that wait for your tap", commands.inbox),
    "agents": Command("who is on the team", commands.agents),
    council.NAME: Command("ask the advisors, one after another", commands.convene, "question"),
    "squad-discuss": Workflow(
        _lazily("squad:discuss"), "have several specialists work out a topic", "topic", host=_PM
    ),
    "pm-task": Workflow(_lazily("intake:start"), "turn a request into an issue", "request", host=_PM),
    "pm-task-more": Workflow(_lazily("intake:go_on"), takes="answer", host=_PM),
    "triage": Workflow(
        _lazily("backlog:triage"), "rank an issue and pick its specialist", "issue_number", host=_PM
    ),
    "pm-summary": Workflow(
        _lazily("backlog:summary"),
        "where the backlog stands",
        "repo",
        optional=True,
        host=_PM,
        task="Summary",
    ),
    "close": Workflow(_lazily("backlog:close"), "close an issue", "issue_number", host=_PM),
    "schedules": Command(
        "list reminders and tasks, or `cancel NUMBER`", schedules.list_or_cancel, "cancel", optional=True
    ),
    "snooze": Command("hear the last reminder again later", schedules.snooze_last, "minutes", optional=True),
    "recall": Workflow(_lazily("recalling:recall"), "what the team remembers", "query"),
    "remember": Workflow(_lazily("recalling:remember"), "share your exact words with the whole team", "text"),
    "forget": Workflow(_lazily("recalling:forget"), "remove the lines that hold these words", "words"),
    "status": Command("connections, and the work in hand", commands.status),
    "usage": Command("turns and tokens by day and agent", commands.usage),
    "help": Command("this list", commands.show_help),
    "check-in": Workflow(
        _lazily("check_in:check_in"), takes="when", optional=True, host="luna", task="Check-in"
    ),
    "flush": Workflow(_lazily("upkeep:flush"), task="Flush"),
    "compile": Workflow(_lazily("upkeep:compile_concepts"), task="Filing gate"),
    "lint": Workflow(_lazily("upkeep:lint_wiki"), task="Lint"),
    "digest": Workflow(_lazily("upkeep:digest"), task="Digest"),
    "honcho": Workflow(_lazily("upkeep:tell_honcho"), task="Honcho"),
    "voice-profile": Workflow(_lazily("upkeep:learn_voice"), task="Voice profile"),
    "prune": Workflow(_lazily("pruning:prune"), task="Pruning"),
}
WORKFLOWS = {name: each for name, each in _TABLE.items() if isinstance(each, Workflow)}
COMMANDS = {
    name: commands.starting(name, each) if isinstance(each, Workflow) else each
    for name, each in _TABLE.items()
}
MENU = {name: command for name, command in COMMANDS.items() if command.summary}
