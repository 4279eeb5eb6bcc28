"""Recall for a command, which catches up before it searches and shows how that is going on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from neural_bridge.errors import Retryable
from neural_bridge.memory.recall.indexing import Indexer, embedding
from neural_bridge.memory.recall.packing import Recalled
from neural_bridge.memory.recall.search import Searcher
from neural_bridge.memory.recall.sources import Rules
from neural_bridge.store.recall import Failure, Missing, is_damage

BAR_AFTER_SECONDS = 0.3


class Session:
    def __init__(self, rules: Rules, looking: Callable[[], AbstractContextManager[None]]) -> None:
        self._rules, self._looking = rules, looking
        self._indexer, self._searcher = Indexer(rules.home), Searcher(rules.home)
        for problem in self._catch_up():
            print(problem, file=sys.stderr)
        if rules.wants_model:
            try:
                self._load_model()
            except Retryable as problem:
                print(problem, file=sys.stderr)

    def search(self, query: str, budget: int) -> Recalled:
        try:
            found = self._searcher.search(self._rules, query, budget, private=True)
            if not self._searcher.outdated:
                return found
        except Failure as failure:
            if not is_damage(failure):
                raise
            if not isinstance(failure, Missing):
                self._indexer.discard()
        self._catch_up()
        return self._searcher.search(self._rules, query, budget, private=True)

    def _catch_up(self) -> list[str]:
        """Returns what is wrong with the files."""
        problems: list[str] = []
        with self._looking():
            stale = self._indexer.survey(self._rules, self._rules.scan(problems))
        generation = self._indexer.generation

        def steps() -> Iterator[int]:
            while before := len(stale):
                self._indexer.work_off(self._rules, stale)
                yield before - len(stale)

        _show("Indexing", len(stale), steps())
        return problems if generation == self._indexer.generation else self._catch_up()

    def _load_model(self) -> None:
        from neural_bridge.memory.recall.embedder import load_meanings

        meanings = load_meanings(self._rules.home)
        with embedding(self._rules.home) as alone:
            steps = iter(lambda: meanings.advance(embed=alone), None)
            _show("Embedding", meanings.unembedded(), steps)
        self._searcher.semantic = meanings


def _show(doing: str, total: int, steps: Iterator[int]) -> None:
    """Take the steps, with a bar once they turn out to be slow."""
    done, due = 0, time.monotonic() + BAR_AFTER_SECONDS
    for step in steps:
        done += step
        if step and time.monotonic() > due:
            from rich.console import Console
            from rich.progress import Progress

            with Progress(console=Console(stderr=True)) as progress:
                bar = progress.add_task(doing, total=total, completed=done)
                for later in steps:
                    progress.advance(bar, later)
                progress.update(bar, completed=total)
