"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys

import typer

from neural_bridge.cli import daemon, talk, team
from neural_bridge.errors import Fixable

# sysexits.h: a service manager can be told that restarting will not mend it.
_CONFIG_ERROR = 78

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(talk.chat)
app.command(context_settings={"ignore_unknown_options": True})(talk.ask)
app.command()(daemon.run)
app.command()(team.agents)
app.command()(team.login)


@app.callback(invoke_without_command=True)
def _default(context: typer.Context) -> None:
    """A personal AI team. With no command, chat with it here."""
    if context.invoked_subcommand is None:
        talk.chat()


def main() -> None:
    try:
        app(prog_name="neural-bridge")
    except* Fixable as problems:
        print(*_leaves(problems), sep="\n", file=sys.stderr)
    sys.exit(_CONFIG_ERROR)


def _leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _leaves(inner)]
    return [error]
