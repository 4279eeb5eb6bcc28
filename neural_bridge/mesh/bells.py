"""On the SQLite bus, each process that waits has a named pipe, and a writer rings them all."""

import errno
import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Self

from neural_bridge.home import Home
from neural_bridge.mesh.waiting import Yielding


def _folder(home: Home) -> Path:
    return home.run / "mesh"


def ring(home: Home) -> None:
    with suppress(FileNotFoundError), os.scandir(_folder(home)) as pipes:
        for pipe in pipes:
            if not pipe.name.startswith("."):
                _ring(pipe.path)


def _ring(path: str) -> None:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(descriptor, b".")
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno == errno.ENXIO:
            # Its process is dead.
            Path(path).unlink(missing_ok=True)
        elif error.errno not in (errno.ENOENT, errno.EAGAIN, errno.EPIPE):
            raise


class Ear:
    """Open it before looking at the bus, and no change goes unheard."""

    def __init__(self, home: Home, waits: Yielding) -> None:
        self._waits = waits
        self._path = _folder(home) / secrets.token_hex(8)
        self._path.parent.mkdir(exist_ok=True)
        # Hidden until it is open, or a ringer would take it for a dead process's.
        hidden = self._path.with_name(f".{self._path.name}")
        os.mkfifo(hidden, 0o600)
        self._descriptor = os.open(hidden, os.O_RDWR | os.O_NONBLOCK)
        hidden.rename(self._path)

    async def wait(self, seconds: float) -> None:
        await self._waits.readable(self._descriptor, seconds)
        with suppress(BlockingIOError):
            os.read(self._descriptor, 1 << 16)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()
