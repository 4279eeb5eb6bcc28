"""The snapshot's file, which only its owner may read. Every function blocks."""

import fcntl
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from neural_bridge.errors import Fixable
from neural_bridge.home import replacing
from neural_bridge.telemetry.snapshot import Listed, Snapshot, Writer, stamp

MAX_BYTES = 512 * 1024


def read_writers(path: Path) -> list[Writer]:
    with _holding(path):
        return _writers(path)


def write(path: Path, agents: list[Listed], writers: list[Writer] | None = None) -> None:
    """Without `writers`, those in the file are kept."""
    with _holding(path):
        kept, now = _writers(path), stamp(time.time())
        snapshot = Snapshot(
            schema_version=1,
            scope="model-subprocess",
            generated_at=now,
            registry_generated_at=now,
            agents=agents,
            writers=kept if writers is None else writers,
        )
        if len(data := snapshot.model_dump_json().encode() + b"\n") > MAX_BYTES:
            raise Fixable(f"The telemetry snapshot would be over {MAX_BYTES >> 10} KiB. Retire some agents.")
        with replacing(path, 0o600) as file:
            file.write(data)


def _writers(path: Path) -> list[Writer]:
    if not path.exists():
        return []
    found = path.stat()
    if not stat.S_ISREG(found.st_mode) or found.st_nlink > 1:
        raise Fixable(f"{path} is not a plain file with one name. Choose another path for telemetry.")
    with path.open("rb") as file:
        data = file.read(MAX_BYTES)
    try:
        return Snapshot.model_validate_json(data).writers if data else []
    except ValidationError as error:
        raise Fixable(
            f"{path} is not a version 1 telemetry snapshot, and was left as it is. Move it, or choose "
            "another path."
        ) from error


@contextmanager
def _holding(path: Path) -> Iterator[None]:
    """Check the place, and keep the daemon and an export from undoing each other's writes."""
    try:
        _check(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)
    except OSError as error:
        raise Fixable(f"Cannot write the telemetry snapshot to {path}: {error.strerror}.") from error


def _check(path: Path) -> None:
    if not path.is_absolute():
        raise Fixable(f"The telemetry path must be absolute, and {path} is not.")
    if (real := Path(os.path.realpath(path))) != path:
        raise Fixable(f"The telemetry path {path} goes through a link or `..`. It leads to {real}.")
    if checkout := next((folder for folder in path.parents if (folder / ".git").exists()), None):
        raise Fixable(f"{path} is in the Git checkout {checkout}. Choose a telemetry path outside any.")
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    found = path.parent.stat()
    if found.st_mode & 0o077 or found.st_uid != os.getuid():
        raise Fixable(
            f"Others can open {path.parent}. Give the telemetry snapshot a new folder, or one with mode 0700."
        )
