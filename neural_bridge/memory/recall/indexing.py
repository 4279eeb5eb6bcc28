"""Keeps the index as the files are. Any process may: each takes the lock for one short batch at a time."""

import fcntl
import hashlib
import os
import stat
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import TypeVar

from neural_bridge.errors import Fixable
from neural_bridge.folders import content_name
from neural_bridge.home import Home, folded
from neural_bridge.markdown import printable
from neural_bridge.memory import daily_log
from neural_bridge.memory.recall import lines
from neural_bridge.memory.recall.sources import (
    LARGEST_PAGE,
    PARTLY,
    Rules,
    cache,
    index_path,
    stamp,
)
from neural_bridge.store import recall as store
from neural_bridge.store.recall import Index, Passage, Source

_BATCH_SECONDS = 0.08
_PART_BYTES = 100_000
_PIECE_BYTES = 16_384
_FRONT_MATTER_BYTES = 50_000

T = TypeVar("T")


@contextmanager
def writing(home: Home) -> Iterator[None]:
    """SQLite's own waiting is by polling, and a writer with much to do would starve the rest."""
    cache(home).mkdir(exist_ok=True)
    with (cache(home) / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def embedding(home: Home) -> Iterator[bool]:
    """Whether this process is the first to be embedding. It tells a command that it need not wait."""
    with (cache(home) / "embedding").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            first = False
        else:
            first = True
        yield first


class Indexer:
    """For use by one thread."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._index = Index(index_path(home))
        self._written = store.Written(home.database)

    @property
    def generation(self) -> int:
        """Changes when the index is made anew."""
        return self._index.generation

    def survey(self, rules: Rules, found: dict[bytes, str]) -> list[bytes]:
        """The files that are not as the index has them, by a scan, with the most pressing last."""

        def compare() -> list[bytes]:
            self._relabel(rules)
            stale, gone = found.copy(), []
            for path, at in self._index.stamps():
                if path not in found:
                    gone.append(path)
                elif found[path] == at:
                    del stale[path]
            theirs = sorted((path for path in stale if not rules.is_ours(path)), reverse=True)
            return theirs + sorted(filter(rules.is_ours, stale), reverse=True) + gone

        return self._write(compare)

    def relabel(self, rules: Rules) -> list[bytes]:
        """The files whose labels have changed while they have not."""
        return self._write(lambda: self._relabel(rules))

    def work_off(self, rules: Rules, paths: list[bytes]) -> None:
        """Take a batch from the end of `paths`."""

        def batch() -> int:
            deadline, done = time.monotonic() + _BATCH_SECONDS, 0
            while done < len(paths) and time.monotonic() < deadline:
                done += self._update(rules, paths[-1 - done])
            return done

        del paths[len(paths) - self._write(batch) :]
        if paths:
            time.sleep(0.001)  # Whoever waits for the lock gets it now.

    def discard(self) -> None:
        """For an index in which a reader has found damage."""
        with self._explained(), writing(self._home):
            self._index.start_afresh()

    def scrub(self) -> None:
        with self._explained(), writing(self._home):
            # As with no room for its copy. The words are gone elsewhere, so nobody could ask again.
            with suppress(store.Failure):
                if self._index.scrub():
                    return
            self._index.start_afresh()

    def close(self) -> None:
        self._index.close()
        self._written.close()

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

    def _relabel(self, rules: Rules) -> list[bytes]:
        marks = self._written.marked() if rules.searched else {}
        by = hashlib.sha256(ascii((rules.stamp, sorted(marks.items()))).encode()).hexdigest()
        if by == self._index.labelled_by():
            return []
        outdated = [
            source.path
            for source in self._index.all_sources()
            if source.labels != _labels(rules, marks, source.path, source.content)
        ]
        for path in outdated:
            self._index.outdate(path)
        self._index.mark_labelled(by)
        return outdated

    def _update(self, rules: Rules, name: bytes) -> bool:
        """Index the file, or the next part of a large one. Whether that was all of it."""
        index, path = self._index, Path(os.fsdecode(name))
        number, old = index.source(name) or (None, None)
        title, ours, is_log = rules.title(path), rules.is_ours(name), rules.is_log(path)
        added = _added_to(path, old) if is_log and old else None
        if not (title and (read := added or _read(path, whole=ours))):
            if number:
                index.remove_source(number)
            return True
        status, data = read
        content = "" if ours else content_name(data)
        # Asked after the reading, since a turn's labels are committed before it writes.
        marks = {} if ours else self._written.marked(_folded(name), content)
        labels = _labels(rules, marks, name, content)
        if not (old and old.labels == labels and (added or _is_unchanged(old, status, data))):
            if number:
                index.remove_source(number)
            old = Source(name, "", "", labels, "", 0, 0, 0)
        start = 0 if added else old.size
        end = min(_end_of_part(data, start + _PART_BYTES, is_log=is_log), len(data))
        part, whole = data[start:end], end == len(data)
        text = _decoded(part)
        threads = lines.of_log(text, old.lines) if is_log else lines.of_page(text, labels, old.lines)
        count = max((thread[-1].order + 1 for thread in threads.values()), default=old.lines)
        version = stamp(status) if whole else stamp(status) + PARTLY
        title = printable(" ".join(title.split()))
        size, checksum = old.size + len(part), zlib.crc32(part, old.checksum)
        number = index.put_source(
            number, Source(name, version, title, labels, content, size, checksum, count)
        )
        dated = lines.written_on(path.stem, "" if is_log else _decoded(data[:_FRONT_MATTER_BYTES]))
        day = str(dated or date.fromtimestamp(status.st_mtime))  # noqa: DTZ012 (the machine's zone)
        for (labels, place), new in threads.items():
            thread, first = f"{labels} {place}", 0
            # The last passage may have room.
            if old.size and (last := index.last_of(number, thread)):
                index.remove(last)
                first, new = last.number, lines.unpacked(last) + new
            for at, group in enumerate(lines.passages(new), first):
                about = lines.about(printable(path.stem), dated, group)
                index.add(Passage(0, number, thread, at, day, about, *lines.packed(group)), labels)
        return whole


def _end_of_part(data: bytes, least: int, *, is_log: bool) -> int:
    """A log is cut between entries. A page's line may be endless, as that of an embedded picture is."""
    if is_log:
        return data.find(b"\n\n## ", least) + 1 or len(data)
    most = least + _PART_BYTES
    end = data.find(b"\n", least, most) + 1 or (most < len(data) and data.find(b" ", least, most) + 1) or most
    # Not within a character, which has four bytes at most.
    return next((at for at in range(end, end + 3) if at >= len(data) or data[at] >> 6 != 0b10), end + 3)


def _decoded(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _folded(path: bytes) -> str:
    return str(folded(Path(os.fsdecode(path))))


def _labels(rules: Rules, marks: dict[str, int], path: bytes, content: str) -> int:
    if rules.is_ours(path):
        return 0
    written = marks.get(_folded(path), 0) | marks.get(content, 0) if marks else 0
    return rules.labels(path) | written


def _read(path: Path, *, whole: bool) -> tuple[os.stat_result, bytes] | None:
    """None if it is gone. A file that may not be read counts as empty until it changes."""
    try:
        status = path.lstat()
    except OSError:
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    try:
        return status, path.read_bytes() if whole or status.st_size <= LARGEST_PAGE else b""
    except OSError:
        return status, b""


def _is_unchanged(old: Source, status: os.stat_result, data: bytes) -> bool:
    return old.stamp == stamp(status) + PARTLY or (len(data), zlib.crc32(data)) == (old.size, old.checksum)


def _added_to(log: Path, old: Source) -> tuple[os.stat_result, bytes] | None:
    """The entries that follow what is indexed, or None if that no longer holds.

    The rest is checked in pieces, or a busy day's log would be held whole after every turn.
    """
    with suppress(OSError):
        if not stat.S_ISREG((status := log.lstat()).st_mode):
            return None
        with log.open("rb") as file:
            if old.stamp == stamp(status) + PARTLY:
                file.seek(old.size)
                return status, file.read()
            checksum, last = 0, b""
            while piece := file.read(min(_PIECE_BYTES, old.size - file.tell())):
                checksum, last = zlib.crc32(piece, checksum), piece[-1:]
            added = file.read()
        heading = _decoded(added[1:1000]).partition("\n")[0]
        is_next = last + added[:1] == b"\n\n" and any(entry.key for entry in daily_log.entries(heading))
        if checksum == old.checksum and (is_next or not added):
            return status, added
    return None
