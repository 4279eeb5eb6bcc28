"""A new workflow is an async function of a `Flow`, and a line here that makes it a command."""

from neural_bridge.core import commands, schedules
from neural_bridge.core.flow import Workflow
from neural_bridge.workflows import backlog, check_in, intake, recalling, squad, upkeep

_PM = "senior-pm"

WORKFLOWS = {
    "pm-task": Workflow(intake.start, "turn a request into an issue", "request", host=_PM),
    intake.MORE: Workflow(intake.go_on, takes="answer", host=_PM),
    "triage": Workflow(backlog.triage, "rank an issue and pick its specialist", "issue_number", host=_PM),
    "pm-summary": Workflow(
        backlog.summary, "where the backlog stands", "repo", optional=True, host=_PM, task="Summary"
    ),
    "close": Workflow(backlog.close, "close an issue", "issue_number", host=_PM),
    "squad-discuss": Workflow(squad.discuss, "have several specialists work out a topic", "topic", host=_PM),
    "check-in": Workflow(check_in.check_in, host="luna", task="Check-in"),
    "recall": Workflow(recalling.recall, "what the team remembers", "query"),
    "remember": Workflow(recalling.remember, "share your exact words with the whole team", "text"),
    "forget": Workflow(recalling.forget, "remove the lines that hold these words", "words"),
    "flush": Workflow(upkeep.flush, task="Flush"),
    "compile": Workflow(upkeep.compile_concepts, task="Filing gate"),
    "lint": Workflow(upkeep.lint_wiki, task="Lint"),
    "digest": Workflow(upkeep.digest, task="Digest"),
    "honcho": Workflow(upkeep.tell_honcho, task="Honcho"),
    "voice-profile": Workflow(upkeep.learn_voice, task="Voice profile"),
}
COMMANDS = {name: commands.starting(name, workflow) for name, workflow in WORKFLOWS.items()}
COMMANDS |= schedules.COMMANDS | commands.COMMANDS
MENU = {name: command for name, command in COMMANDS.items() if command.summary}
