"""A new workflow is an async function of a `Flow`, and a line here that makes it a command."""

import pkgutil
from collections.abc import Awaitable, Callable

from neural_bridge.core import commands, schedules
from neural_bridge.core.flow import Flow, Workflow

_PM = "senior-pm"


def _lazily(name: str) -> Callable[[Flow], Awaitable[None]]:
    """Most commands need only the names."""
    return lambda flow: pkgutil.resolve_name(f"{__name__}.{name}")(flow)


WORKFLOWS = {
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
    "squad-discuss": Workflow(
        _lazily("squad:discuss"), "have several specialists work out a topic", "topic", host=_PM
    ),
    "check-in": Workflow(
        _lazily("check_in:check_in"), takes="when", optional=True, host="luna", task="Check-in"
    ),
    "recall": Workflow(_lazily("recalling:recall"), "what the team remembers", "query"),
    "remember": Workflow(_lazily("recalling:remember"), "share your exact words with the whole team", "text"),
    "forget": Workflow(_lazily("recalling:forget"), "remove the lines that hold these words", "words"),
    "flush": Workflow(_lazily("upkeep:flush"), task="Flush"),
    "compile": Workflow(_lazily("upkeep:compile_concepts"), task="Filing gate"),
    "lint": Workflow(_lazily("upkeep:lint_wiki"), task="Lint"),
    "digest": Workflow(_lazily("upkeep:digest"), task="Digest"),
    "honcho": Workflow(_lazily("upkeep:tell_honcho"), task="Honcho"),
    "voice-profile": Workflow(_lazily("upkeep:learn_voice"), task="Voice profile"),
    "prune": Workflow(_lazily("pruning:prune"), task="Pruning"),
}
COMMANDS = {name: commands.starting(name, workflow) for name, workflow in WORKFLOWS.items()}
COMMANDS |= schedules.COMMANDS | commands.COMMANDS
MENU = {name: command for name, command in COMMANDS.items() if command.summary}
