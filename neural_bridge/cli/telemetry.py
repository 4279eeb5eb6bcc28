"""`telemetry`."""

from pathlib import Path
from typing import Annotated

import typer

from neural_bridge.telemetry import VARIABLE

app = typer.Typer(help="The private snapshot of the team.", rich_markup_mode=None, no_args_is_help=True)


@app.command()
def export_registry(
    path: Annotated[Path, typer.Option(envvar=VARIABLE, help="Absolute, and outside any Git checkout.")],
) -> None:
    """Write the team's list to the snapshot. It starts no bot, and keeps what a daemon has observed."""
    import asyncio

    from neural_bridge.cli.opening import open_hub
    from neural_bridge.telemetry import file, snapshot
    from neural_bridge.tokens import find_tokens

    roster = open_hub().roster
    tokens, _ = asyncio.run(find_tokens("discord", roster.ids()))
    file.write(path, agents := snapshot.registry(roster, tokens))
    print(f"Wrote {len(agents)} agents to {path}.")
