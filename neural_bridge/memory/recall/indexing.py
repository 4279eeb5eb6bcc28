"""Keeps the index as the files are. Any process may: each takes the lock for one short batch at a time."""

import fcntl
import hashlib
import json
import os
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import TypeVar

from neural_bridge.errors import Fixable
from neural_bridge.folders import content_name
from neural_bridge.home import Home, folded
from neural_bridge.markdown import printable
from neural_bridge.memory import daily_log
from neural_bridge.memory.recall import lines
from neural_bridge.memory.recall.sources import Rules, cache, index_path, stamp, stamp_of
from neural_bridge.memory.recall.terms import terms
from neural_bridge.store import recall as store
from neural_bridge.store.recall import Index, Passage, Source

_BATCH_SECONDS = 0.08
_LARGEST_PAGE = 10_000_000

T = TypeVar("T")


@contextmanager
def writing(home: Home) -> Iterator[None]:
    """SQLite's own waiting is by polling, and a writer with much to do would starve the rest."""
    cache(home).mkdir(exist_ok=True)
    with (cache(home) / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class Indexer:
    """For use by one thread."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._index = Index(index_path(home))
        self.problems: list[str] = []
        """Those of the last survey."""

    def survey(self, rules: Rules) -> list[bytes]:
        """The files that are not as the index has them, with the most pressing last."""
        problems: list[str] = []
        found = rules.scan(problems)

        def compare() -> dict[bytes, str]:
            self._relabel(rules)
            return self._index.stamps()

        known = self._write(compare)
        problems += [
            f"{os.fsdecode(path)} is over {_LARGEST_PAGE // 10**6} MB, so it is not searched. Split it."
            for path, at in found.items()
            if len(at) > 27 and int(at.split()[1]) > _LARGEST_PAGE and not rules.is_ours(path)
        ]
        self.problems = problems
        stale = [path for path, at in found.items() if known.get(path) != at]
        stale.sort(key=lambda path: (rules.is_ours(path), path), reverse=True)
        stale.sort(key=rules.is_ours)
        return stale + list(known.keys() - found.keys())

    def work_off(self, rules: Rules, paths: list[bytes]) -> None:
        """Take a batch from the end of `paths`."""

        def batch() -> int:
            deadline, marks = time.monotonic() + _BATCH_SECONDS, None
            for done, path in enumerate(reversed(paths), 1):
                if marks is None and not rules.is_ours(path):
                    marks = self._marks()
                self._update(rules, path, marks or {})
                if time.monotonic() > deadline:
                    return done
            return len(paths)

        del paths[len(paths) - self._write(batch) :]
        if paths:
            time.sleep(0.001)  # Whoever waits for the lock gets it now.

    def discard(self) -> None:
        """For an index in which a reader has found damage."""
        with self._explained(), writing(self._home):
            self._index.start_afresh()

    def scrub(self) -> None:
        with self._explained(), writing(self._home):
            try:
                if self._index.scrub():
                    return
            except store.Failure as failure:
                if not store.is_damage(failure):
                    raise
            self._index.start_afresh()

    def close(self) -> None:
        self._index.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, store.Failure) as error:
            raise Fixable(
                f"Cannot write recall's index: {error}. Check the disk, or delete {cache(self._home)}."
            ) from error

    def _write(self, work: Callable[[], T]) -> T:
        with self._explained(), writing(self._home):
            try:
                with self._index.transaction(write=True):
                    return work()
            except store.Failure as failure:
                if not store.is_damage(failure):
                    raise
            self._index.start_afresh()
            with self._index.transaction(write=True):
                return work()

    def _marks(self) -> dict[str, int]:
        try:
            return store.written(self._home.database)
        except store.Failure as failure:
            raise Fixable(f"Cannot read {self._home.database}: {failure}. Check the disk.") from failure

    def _relabel(self, rules: Rules) -> None:
        """Outdate the files whose labels have changed while they have not."""
        marks = self._marks() if rules.searched else {}
        by = hashlib.sha256(ascii((rules.stamp, sorted(marks.items()))).encode()).hexdigest()
        if by != self._index.labelled_by():
            sources = list(self._index.all_sources())
            self._index.outdate(
                [
                    each.path
                    for each in sources
                    if each.labels != _labels(rules, marks, each.path, each.content)
                ]
            )
            self._index.mark_labelled(by)

    def _update(self, rules: Rules, name: bytes, marks: dict[str, int]) -> None:
        index, path = self._index, Path(os.fsdecode(name))
        number, old = index.source(name) or (None, None)
        title = rules.title(path)
        if title and old and old.stamp == stamp_of(name):
            return
        read = _read(path, whole=rules.is_ours(name)) if title else None
        if not (title and read):
            if number:
                index.remove_source(number)
            return
        status, data = read
        is_log = rules.is_log(path)
        appended = old if is_log and old and _was_appended_to(old, data) else None
        if number and not appended:
            index.remove_source(number)
        content = "" if rules.is_ours(name) else content_name(data)
        labels = _labels(rules, marks, name, content)
        text = data[appended.size if appended else 0 :].decode("utf-8-sig", "replace").replace("\r\n", "\n")
        count = appended.lines if appended else 0
        threads = lines.of_log(text, count) if is_log else lines.of_page(text, labels)
        count = max((thread[-1].order + 1 for thread in threads.values() if thread), default=count)
        title = printable(" ".join(title.split()))
        source = Source(name, stamp(status), title, labels, content, len(data), zlib.crc32(data), count)
        number = index.put_source(number, source)
        dated = lines.written_on(path.stem, "" if is_log else text)
        day = str(dated or date.fromtimestamp(status.st_mtime))  # noqa: DTZ012 (the machine's zone)
        for (labels, place), new in threads.items():
            thread, first = f"{labels} {place}", 0
            if appended and (last := index.last_of(number, thread)):
                index.remove(last)
                first, new = last.number, [*map(lines.Line._make, json.loads(last.lines)), *new]
            for at, group in enumerate(lines.passages(new), first):
                digest = hashlib.sha256("\n".join(line.text for line in group).encode()).hexdigest()[:24]
                about = lines.about(printable(path.stem), dated, group)
                held = "\n".join(" ".join(terms(f"{line.speaker} {line.text}")) for line in group)
                packed = json.dumps(group, ensure_ascii=False, separators=(",", ":"))
                index.add(Passage(0, number, thread, at, day, digest, about, held, packed), labels)


def _labels(rules: Rules, marks: dict[str, int], path: bytes, content: str) -> int:
    if rules.is_ours(path):
        return 0
    by_path = marks.get(str(folded(Path(os.fsdecode(path)))), 0) if marks else 0
    return rules.labels(path) | by_path | marks.get(content, 0)


def _read(path: Path, *, whole: bool) -> tuple[os.stat_result, bytes] | None:
    """None if it is gone. A file that may not be read counts as empty until it changes."""
    try:
        status = path.lstat()
    except OSError:
        return None
    if path.is_symlink() or not path.is_file():
        return None
    try:
        return status, path.read_bytes() if whole or status.st_size <= _LARGEST_PAGE else b""
    except OSError:
        return status, b""


def _was_appended_to(old: Source, data: bytes) -> bool:
    """Whether whole entries have been added, and nothing else has changed."""
    if data[old.size - 1 : old.size + 4] != b"\n\n## " or zlib.crc32(data[: old.size]) != old.checksum:
        return False
    heading = data[old.size + 1 : old.size + 1000].partition(b"\n")[0].decode(errors="replace")
    return any(entry.key for entry in daily_log.entries(heading))
