"""Hears from the system which files have changed, where there are too many to look at each."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import psutil
from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from neural_bridge.memory.recall.sources import Rules

# A network's or a virtual machine's share tells of no change that is made from its other side.
_LOCAL = {
    "apfs",
    "bcachefs",
    "btrfs",
    "ext2",
    "ext3",
    "ext4",
    "f2fs",
    "hfs",
    "overlay",
    "tmpfs",
    "xfs",
    "zfs",
}
_WANTED: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileModifiedEvent, events.FileAttribEvent),
    *(events.FileMovedEvent, events.FileDeletedEvent, events.EventsLostEvent),
    # Not a new folder, whose files are each reported too.
    *(events.DirAttribEvent, events.DirMovedEvent, events.DirDeletedEvent),
]
_MOST_NEWS = 10_000


class Watcher:
    """For use by one thread."""

    def __init__(self, rules: Rules) -> None:
        self._made_for = _situation(rules)
        self._news: deque[bytes | None] = deque(maxlen=_MOST_NEWS)
        """None stands for a change that may reach any file."""
        self._observer: BaseObserver | None = None
        try:
            self._start(rules)
        except OSError:
            # As when Linux has no watches left for this user.
            self.close()

    def _start(self, rules: Rules) -> None:
        folders = {root: root.resolve() for root in rules.roots if root.is_dir()}
        if _are_local(list(folders.values())):
            self._observer = Observer()
            self._observer.start()
            for root, real in folders.items():
                handler = _Handler(bytes(real), bytes(root), rules, self._news.append)
                self._observer.schedule(handler, real, recursive=True, event_filter=_WANTED)

    @property
    def hears(self) -> bool:
        return self._observer is not None

    def suits(self, rules: Rules) -> bool:
        # A watch ends with its folder, though one that is made anew may get the same inode.
        alive = not self._observer or all(each.is_alive() for each in self._observer.emitters)
        return alive and _situation(rules) == self._made_for

    def take(self) -> list[bytes] | None:
        """The files that have changed since the last call, or None if only a look at all can tell."""
        news = [self._news.popleft() for _ in range(len(self._news))]
        if not self.hears or None in news or len(news) == _MOST_NEWS:
            return None
        return list(dict.fromkeys(filter(None, news)))

    def close(self) -> None:
        if self._observer and self._observer.is_alive():
            self._observer.stop()
            self._observer.join()
        self._observer = None


class _Handler(events.FileSystemEventHandler):
    def __init__(self, real: bytes, root: bytes, rules: Rules, tell: Callable[[bytes | None], None]) -> None:
        self._depth, self._root, self._rules, self._tell = real.count(b"/"), root, rules, tell

    def dispatch(self, event: events.FileSystemEvent) -> None:
        for reported in map(os.fsencode, filter(None, (event.src_path, event.dest_path))):
            # By depth, since macOS spells the folder as the disk does, which may take more bytes.
            steps = [b"/" + name for name in reported.split(b"/")[self._depth + 1 :]]
            if self._rules.walks(self._root, below := b"".join(steps)):
                if event.is_directory or not below:
                    self._tell(None)
                elif below.lower().endswith(b".md") and not self._passes_a_link(steps[:-1]):
                    self._tell(self._root + below)

    def _passes_a_link(self, steps: list[bytes]) -> bool:
        """On macOS, a link that is moved in is reported with all the files behind it."""
        return any(os.path.islink(self._root + folder) for folder in accumulate(steps))  # noqa: PTH114


def _situation(rules: Rules) -> list[object]:
    """Changes with the rules, with a file that is named alone, and as a folder comes, goes or is replaced."""
    found: list[object] = [rules.stamp]
    for root in rules.roots:
        with suppress(OSError):
            status = root.stat()
            found += root, status.st_dev, status.st_ino, root.is_dir() or status.st_ctime_ns
            found.append(os.access(root, os.R_OK))
    return found


def _are_local(folders: Sequence[Path]) -> bool:
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    holding = [next((kinds[at] for at in (each, *each.parents) if at in kinds), "") for each in folders]
    within = [kind for at, kind in kinds.items() if any(map(at.is_relative_to, folders))]
    return _LOCAL.issuperset(holding + within)
