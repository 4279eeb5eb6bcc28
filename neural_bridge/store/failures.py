"""The two ways in which the store as a whole can fail."""

import errno
import sqlite3
from pathlib import Path

from neural_bridge.errors import Fixable


class StoreFailure(Fixable):
    """Nothing more can be committed. What was committed before stands."""


class DiskFailed(StoreFailure):
    def __init__(self, folder: Path, reason: str) -> None:
        super().__init__(
            f"The disk that holds {folder} is full or failing ({reason}). Nothing is lost. Free some space."
        )


class Damaged(StoreFailure):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(
            f"{path} is damaged ({reason}), and was left as it is. Run `neural-bridge restore FILE` with a "
            f"backup, or move {path.name}* aside to start afresh. The wiki and the daily logs are not in it."
        )


def failure_of(error: BaseException, path: Path) -> StoreFailure | None:
    """What the error means for the store at that path, if it is more than one statement's."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DiskFailed(path.parent, str(error.strerror))
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        return DiskFailed(path.parent, str(error))
    return Damaged(path, str(error)) if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) else None
