"""`recall`."""

import json
import sys
import time
from functools import partial
from typing import Annotated

import typer

from neural_bridge.cli.progress import working
from neural_bridge.redaction import redact


def recall(
    query: Annotated[list[str], typer.Argument(help="What to look for, or - for a query a line on stdin.")],
    budget: Annotated[int, typer.Option(min=1, metavar="CHARS", help="The most to show for a query.")] = 4000,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each query.")] = False,
) -> None:
    """Search the team's memory, as a turn in the terminal would."""
    from neural_bridge.home import Home
    from neural_bridge.memory.recall.session import Session
    from neural_bridge.memory.recall.sources import Rules

    home = Home.open()
    if not (rules := Rules.saved(home)):
        from neural_bridge.cli.opening import open_hub
        from neural_bridge.memory.recall.reading import read_rules

        hub = open_hub()
        rules = read_rules(home, hub.config.settings, hub.roster)
    session = Session(rules, partial(working, "Looking for edits"))
    for line in sys.stdin if query == ["-"] else [" ".join(query)]:
        asked, began = line.removeprefix("\ufeff").strip(), time.perf_counter()
        found = session.search(asked, budget)
        if as_json:
            ms = round(1000 * (time.perf_counter() - began), 2)
            print(
                json.dumps({"query": redact(asked), "text": found.text, "ms": ms, "withheld": found.withheld})
            )
        else:
            print(found.text, end="\n" if found.text else "")
            if found.withheld:
                print(f"Matches left out because they came from outside: {found.withheld}.", file=sys.stderr)
            elif not found.text:
                print("Nothing in memory fits that.", file=sys.stderr)
        sys.stdout.flush()
