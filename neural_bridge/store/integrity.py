"""Whether the store's pages are sound."""

from contextlib import closing, suppress
from pathlib import Path
from threading import Event

from neural_bridge.store.database import Database
from neural_bridge.store.failures import Damaged, StoreFailure

CHECK_AFTER = 60.0


def damage(path: Path, enough: Event | None = None) -> str:
    """SQLite's first complaint, if it has any."""
    with closing(Database(path)) as database:
        if enough:
            database.give_up_when(enough.is_set)
        verdict: str = database.value("PRAGMA quick_check(1)")
    return "" if verdict == "ok" else " ".join(verdict.split())


class Seal:
    """Spares a start the reading of every page, if the file is just as a daemon that stopped cleanly left it.

    Going on with such a file risks no more than never having stopped.
    """

    def __init__(self, database: Database, note: Path) -> None:
        self._db = database
        self._note = note
        self._unread = False

    def open(self) -> None:
        """Before the first write. After a crash, a power cut or any change, this reads every page."""
        with suppress(OSError):
            noted = self._note.read_bytes()
            self._note.unlink()
            self._unread = noted == self._stamp()
        if not self._unread:
            self._db.check()

    async def check_later(self) -> None:
        """For a disk that decays without a write."""
        import asyncio  # The plugin's hook imports this package, and has no time for it.

        if not self._unread:
            return
        await asyncio.sleep(CHECK_AFTER)
        enough = Event()
        try:
            if await asyncio.to_thread(damage, self._db.path, enough):
                raise Damaged(self._db.path, "it fails its check")
        except StoreFailure as failure:
            self._db.fail(failure)
        finally:
            enough.set()

    def close(self) -> None:
        """After the last write. A store that has failed gets no seal."""
        with suppress(OSError, StoreFailure):
            if self._db.empty_log(patience=0):
                self._note.write_bytes(self._stamp())

    def _stamp(self) -> bytes:
        # What a killed terminal session wrote is only in the log.
        status, log = self._db.path.stat(), Path(f"{self._db.path}-wal").stat()
        return f"{status.st_ctime_ns} {status.st_size} {status.st_ino} {log.st_size}".encode()
