"""`setup`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from neural_bridge.cli import daemon

_PATIENT_SECONDS = 600


def setup(
    bot: Annotated[
        list[str] | None,
        typer.Option(metavar="AGENT", help="Give it a bot. A script pipes in one token a line, in order."),
    ] = None,
    earlier: Annotated[
        Path | None, typer.Option("--import", exists=True, dir_okay=False, help="An earlier agents.json.")
    ] = None,
    guild: Annotated[int | None, typer.Option(min=1, metavar="ID", help="The Discord server.")] = None,
    discord_owner: Annotated[
        int | None, typer.Option(min=1, metavar="ID", help="Whom to obey. By default, the bot's owner.")
    ] = None,
    telegram_owner: Annotated[
        int | None, typer.Option(min=1, metavar="ID", help="Whom to obey, in place of pairing.")
    ] = None,
    owner_only: Annotated[bool | None, typer.Option(help="Nobody else reads the Discord server.")] = None,
    repo: Annotated[list[str] | None, typer.Option(metavar="OWNER/NAME", help="A GitHub repository.")] = None,
    morning: Annotated[str | None, typer.Option(metavar="TIME", help="Luna's morning check-in.")] = None,
    evening: Annotated[str | None, typer.Option(metavar="TIME", help="Luna's evening check-in.")] = None,
    plugin: Annotated[bool | None, typer.Option(help="Install the Claude Code plugin.")] = None,
    service: Annotated[bool | None, typer.Option(help="Install and start the service.")] = None,
    keyring: Annotated[bool, typer.Option(help="Store tokens there, and not in secrets.env.")] = True,
    no_input: Annotated[bool, typer.Option("--no-input", help="Ask nothing, as in a pipe.")] = False,
    wait: Annotated[
        int | None,
        typer.Option(min=0, metavar="SECONDS", help="For an invite or a pairing: 600, or 0 in a script."),
    ] = None,
) -> None:
    """Connect Discord, Telegram and GitHub, and start the team. It is safe to run again."""
    from neural_bridge.home import Home
    from neural_bridge.setup import wizard
    from neural_bridge.setup.session import Flags

    interactive = sys.stdin.isatty() and not no_input
    flags = Flags(
        interactive=interactive,
        wait=_PATIENT_SECONDS * interactive if wait is None else wait,
        bots=bot or (),
        earlier=earlier,
        guild=guild,
        discord_owner=discord_owner,
        telegram_owner=telegram_owner,
        owner_only=owner_only,
        repos=repo or (),
        morning=morning,
        evening=evening,
        plugin=plugin,
        service=service,
        keyring=keyring,
    )
    if wizard.run(Home.open(), flags):
        # After a full disk the daemon starts over with this process's arguments.
        sys.orig_argv[-len(sys.argv[1:]) :] = ["run"]
        daemon.run()
