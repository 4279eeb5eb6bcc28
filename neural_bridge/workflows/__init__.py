"""A new workflow is an async function of a `Flow`, and a line here that makes it a command."""

from neural_bridge.core import commands, schedules
from neural_bridge.core.flow import Workflow
from neural_bridge.workflows import recalling, upkeep

WORKFLOWS = {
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
