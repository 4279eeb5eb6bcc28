"""`recall`."""

import json
import sys
import time
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from neural_bridge.home import Home
    from neural_bridge.memory.recall.sources import Rules


def recall(
    query: Annotated[
        list[str], typer.Argument(help="What to look for, or - for a query on each line of stdin.")
    ],
    budget: Annotated[
        int, typer.Option(min=1, metavar="CHARS", help="The most to print for a query.")
    ] = 4000,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each query.")] = False,
) -> None:
    """Search the team's memory, as a turn in the terminal would."""
    from neural_bridge.home import Home
    from neural_bridge.memory.recall.indexing import Indexer
    from neural_bridge.memory.recall.search import Searcher
    from neural_bridge.memory.recall.sources import Rules

    home = Home.open()
    rules = Rules.saved(home) or _read_rules(home)
    indexer, searcher = Indexer(home), Searcher(home)
    stale = indexer.survey(rules)
    while stale:
        indexer.work_off(rules, stale)
    for asked in (line.strip() for line in sys.stdin) if query == ["-"] else [" ".join(query)]:
        began = time.perf_counter()
        text = searcher.search(rules, asked, budget, private=True).text
        ms = round(1000 * (time.perf_counter() - began), 2)
        print(json.dumps({"query": asked, "text": text, "ms": ms}) if as_json else text, flush=True)


def _read_rules(home: "Home") -> "Rules":
    from neural_bridge.cli.opening import open_hub
    from neural_bridge.memory.recall.reading import read_rules

    hub = open_hub()
    return read_rules(home, hub.config.settings, hub.roster)
