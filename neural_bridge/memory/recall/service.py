"""Recall for the process that runs jobs. Searching and indexing have a thread each, so neither waits."""

import asyncio
import time
from collections.abc import Callable, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from neural_bridge.agents import Roster
from neural_bridge.config import Settings
from neural_bridge.errors import Fixable
from neural_bridge.home import Home
from neural_bridge.memory.recall.indexing import Indexer
from neural_bridge.memory.recall.lines import texts
from neural_bridge.memory.recall.packing import Recalled
from neural_bridge.memory.recall.query import worth_recalling
from neural_bridge.memory.recall.reading import read_rules
from neural_bridge.memory.recall.search import Searcher
from neural_bridge.memory.recall.sources import Rules, rules_stamp
from neural_bridge.memory.standing import standing
from neural_bridge.store.recall import Failure, Missing, is_damage

if TYPE_CHECKING:
    from neural_bridge.memory.recall.embedder import Embedder
    from neural_bridge.memory.recall.watching import Watcher

LOOK_SECONDS = 2.0
"""Between two looks for edits by hand. Where a look costs too much, the system is asked to tell of them."""
_IDLE_SHARE = 0.01
# For the looks that catch what the system has not told.
_WATCHED_SHARE = 0.001
# A look that takes less than this is made before every search.
_QUICK_LOOK = 0.003
CHANGE_SECONDS = 5.0
PATIENCE = 0.3
"""The longest that a search waits for the index to catch up."""

T = TypeVar("T")


class Recall:
    def __init__(self, home: Home, settings: Settings, roster: Roster) -> None:
        self._home = home
        self._read_rules = partial(read_rules, home, settings, roster)
        self._rules = Rules(home)
        self._searcher, self._indexer = Searcher(home), Indexer(home)
        self._reader = ThreadPoolExecutor(1, "recall-search")
        self._writer = ThreadPoolExecutor(1, "recall-index")
        self._round: asyncio.Task[str] | None = None
        self._embedder: Embedder | None = None
        self._damaged = False
        self._problems: list[str] = []
        self._looked_at = 0.0
        self._look_cost = 0.0
        self._watcher: Watcher | None = None
        self._surveyed: tuple[float, int] | None = None
        """When all files were last looked at, and for which index. None if what was found is not all in."""

    async def search(
        self,
        query: str,
        budget: int = 4000,
        *,
        private: bool,
        outside: bool = False,
        held: Set[str] = frozenset(),
        agent: str = "",
    ) -> Recalled:
        """`held` has the entry keys and line digests to leave out, besides the standing pages of `agent`."""
        if not worth_recalling(query):
            return Recalled()
        held = frozenset(held)

        def attempt() -> tuple[Recalled, list[bytes] | None]:
            """What was found, and the files that were out of date: None if the whole index is."""
            known = held | texts(standing(self._home, agent)) if agent else held
            try:
                rules = self._current_rules()
                found = self._searcher.search(
                    rules, query, budget, private=private, outside=outside, held=known
                )
            except Failure as failure:
                if not is_damage(failure):
                    raise Fixable(f"Cannot read recall's index: {failure}. Check the disk.") from failure
                self._damaged |= not isinstance(failure, Missing)
                return Recalled(), None
            return found, list(self._searcher.outdated)

        if not self._round or (self._round.done() and self._look_cost < _QUICK_LOOK):
            await asyncio.wait([self._catching_up()], timeout=PATIENCE)
        found, outdated = await _on(self._reader, attempt)
        if outdated is None:
            await asyncio.wait([self._catching_up()], timeout=PATIENCE)
        elif outdated:
            # The next round finds them too, and reports what goes wrong.
            with suppress(TimeoutError, Fixable):
                await asyncio.wait_for(self._work_off(outdated), PATIENCE)
        else:
            # With many files the rounds are far apart, and a message may well follow an edit.
            if time.monotonic() - self._looked_at > LOOK_SECONDS:
                self._catching_up()
            return found
        return (await _on(self._reader, attempt))[0]

    async def changed(self, *paths: Path) -> None:
        """These have just been written, appended to or removed. They are searchable on return."""
        # A command that was suspended while it held the index's lock must not stop the turns with it.
        with suppress(TimeoutError):
            await asyncio.wait_for(self._work_off([bytes(path) for path in paths]), CHANGE_SECONDS)

    async def keep_up(self, report: Callable[[str], None]) -> None:
        """Follow the files until cancelled. It reports each change in what is wrong, with "" for nothing."""
        reported = None
        while True:
            problem = await asyncio.shield(self._catching_up())
            problem = " ".join(filter(None, [problem, await _on(self._reader, self._tend_model)]))
            if problem != reported:
                report(reported := problem)
            polling = self._watcher and not (self._watcher.hears and self._surveyed)
            await asyncio.sleep(max(LOOK_SECONDS, self._look_cost / _IDLE_SHARE if polling else 0))

    async def purge(self) -> None:
        """Catch up, and leave no trace of removed text in the index's files."""
        await self._catch_up(thoroughly=True)
        await _on(self._writer, self._indexer.scrub)
        await self._catch_up()

    async def close(self) -> None:
        if self._round:
            self._round.cancel()
            await asyncio.wait([self._round])
        await _on(self._reader, self._drop_model)
        await _on(self._writer, self._drop_watcher)
        for thread, close in ((self._reader, self._searcher.close), (self._writer, self._indexer.close)):
            await _on(thread, close)
            thread.shutdown(wait=False)

    def _tend_model(self) -> str:
        if not self._current_rules().wants_model:
            self._drop_model()
            return ""
        if not self._embedder:
            from neural_bridge.memory.recall.embedder import Embedder

            self._embedder = self._searcher.semantic = Embedder(self._home)
        return self._embedder.tend()

    def _drop_model(self) -> None:
        if self._embedder:
            self._embedder.close()
        self._embedder = self._searcher.semantic = None

    def _current_rules(self) -> Rules:
        if self._rules.stamp != rules_stamp(self._home):
            self._rules = Rules.saved(self._home) or self._read_rules()
        return self._rules

    def _catching_up(self) -> asyncio.Task[str]:
        async def one_round() -> str:
            try:
                await self._catch_up()
            except Fixable as problem:
                return str(problem)
            return " ".join(self._problems[:3])

        if not self._round or self._round.done():
            self._round = asyncio.create_task(one_round())
        return self._round

    async def _catch_up(self, *, thoroughly: bool = False) -> None:
        def begin() -> tuple[Rules, list[bytes] | None, int]:
            if self._damaged:
                self._indexer.discard()
                self._damaged = False
            rules = self._current_rules()
            if rules.complete and not Rules.saved(self._home):
                with suppress(OSError):
                    rules.save()
            return rules, self._told(rules), self._indexer.generation

        # An index that is deleted or found damaged halfway is begun again, without what was done so far.
        try:
            while True:
                rules, stale, generation = await _on(self._writer, begin)
                if stale is None or thoroughly:
                    stale, generation = await self._survey(rules)
                self._looked_at = time.monotonic()
                await self._work_off(stale)
                if generation == self._indexer.generation:
                    return
        except BaseException:
            self._surveyed = None
            raise

    async def _survey(self, rules: Rules) -> tuple[list[bytes], int]:
        problems: list[str] = []
        # Not in the writer's thread, for which a turn's entry would wait.
        found, scanning = await asyncio.to_thread(_timed, lambda: rules.scan(problems))
        (stale, generation), comparing = await _on(
            self._writer,
            partial(_timed, lambda: (self._indexer.survey(rules, found), self._indexer.generation)),
        )
        self._problems, self._look_cost = problems, scanning + comparing
        self._surveyed = time.monotonic(), generation
        return stale, generation

    def _told(self, rules: Rules) -> list[bytes] | None:
        """The files that have changed, if that is known without a look at each."""
        if self._watcher and not self._watcher.suits(rules):
            self._drop_watcher()
        if not self._watcher:
            if self._look_cost > LOOK_SECONDS * _IDLE_SHARE:
                from neural_bridge.memory.recall.watching import Watcher

                self._watcher = Watcher(rules)
            return None
        if (news := self._watcher.take()) is None or not (surveyed := self._surveyed):
            return None
        news += self._indexer.relabel(rules)
        recent = time.monotonic() - surveyed[0] < self._look_cost / _WATCHED_SHARE
        return news if recent and surveyed[1] == self._indexer.generation else None

    def _drop_watcher(self) -> None:
        if self._watcher:
            self._watcher.close()
        self._watcher = None

    async def _work_off(self, paths: list[bytes]) -> None:
        while paths:
            await _on(self._writer, lambda: self._indexer.work_off(self._current_rules(), paths))


async def _on(thread: ThreadPoolExecutor, work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(thread, work)


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    began = time.thread_time()
    return work(), time.thread_time() - began
