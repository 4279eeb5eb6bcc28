"""`backup` and `restore`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from neural_bridge.cli.progress import working
from neural_bridge.errors import Fixable
from neural_bridge.markdown import printable


def backup(file: Annotated[Path, typer.Argument(help="A zip file to write, outside the home.")]) -> None:
    """Copy the whole home into one private file. The daemon may be running."""
    from neural_bridge.backups.saving import save
    from neural_bridge.home import Home

    with working("Saving"):
        count, left_out = save(Home.open(), file.expanduser().resolve())
    for name in left_out:
        print(f"Left out, since it is a link or no plain file: {printable(name)}", file=sys.stderr)
    print(f"Saved {count} files to {file}. Keep it private: it holds your chats and any secrets in the home.")


def restore(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)]) -> None:
    """Put a backup in the home's place. The daemon must be stopped. The present home is kept beside it."""
    from neural_bridge.actions import ACTIONS
    from neural_bridge.agents import Roster
    from neural_bridge.backups.restoring import bring_back
    from neural_bridge.config import Config
    from neural_bridge.home import Home

    home, folders = Home.open(), set()
    # A config that cannot be read may be the reason for the restore.
    with suppress(Fixable):
        roster = Roster(home.agents, Config.load(home.config), actions=ACTIONS)
        folders = {folder.path for folder in roster.folders()}
    with working("Restoring"):
        report = bring_back(home, file.resolve(), folders)
    print(report)
