"""`agents` and `login`."""

import json
from typing import Annotated

import typer


def agents(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """List the team. Exits with 1 if a charter or the config has a problem."""
    from dataclasses import asdict

    from neural_bridge.cli.opening import open_hub

    hub = open_hub()
    team = hub.roster.agents()
    if as_json:
        listed = [{key: value for key, value in asdict(agent).items() if key != "charter"} for agent in team]
        print(json.dumps(listed, indent=2, default=str))
    else:
        width = max((len(agent.id) for agent in team), default=0)
        for agent in team:
            print(f"{agent.id:<{width}}  {agent.model:<6}  {agent.description}")
    raise typer.Exit(1 if hub.problems() else 0)


def login() -> None:
    """Log in to Claude, with the bundled CLI."""
    from neural_bridge.engine.login import log_in

    raise typer.Exit(0 if log_in() else 1)
