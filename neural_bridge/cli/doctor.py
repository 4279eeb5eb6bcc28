"""`doctor`."""

import json
from typing import Annotated

import typer

from neural_bridge.cli.progress import working


def doctor(
    live: Annotated[bool, typer.Option("--live", help="Also run one real turn, which uses tokens.")] = False,
    here: Annotated[bool, typer.Option("--here", help="Check this shell, and not the service.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check all that the team needs, and give the cure for what is wrong. Exits with 1 on a failure."""
    from neural_bridge.doctor import report

    with working("Checking"):
        found = report.examine(live=live, here=here)
    print(json.dumps(found, indent=2) if as_json else report.describe(found))
    raise typer.Exit(0 if found["ok"] else 1)
