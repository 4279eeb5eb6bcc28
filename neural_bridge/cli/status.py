"""`status` and `usage`."""

import json
from typing import Annotated

import typer

_Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def status(as_json: _Json = False) -> None:
    """Show each bot's connection, the work in hand and the background jobs."""
    from neural_bridge.cli.opening import open_hub
    from neural_bridge.core.status import describe

    report = open_hub().status.now()
    print(json.dumps(report, indent=2) if as_json else describe(report))


def usage(days: Annotated[int, typer.Option(min=1, max=3660)] = 7, as_json: _Json = False) -> None:
    """Show turns and tokens by day and agent."""
    from neural_bridge.cli.opening import open_hub
    from neural_bridge.core.status import describe_usage

    report = open_hub().status.usage(days)
    print(json.dumps(report, indent=2) if as_json else describe_usage(report))
