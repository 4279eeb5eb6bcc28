"""How the processes of one home keep out of each other's way. The system frees a dead process's locks."""

import asyncio
import errno
import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class Lock:
    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def take(self) -> bool:
        """Become the only holder, unless there is another."""
        if not self._try(fcntl.LOCK_EX):
            return False
        # The id is a courtesy, for which a full disk has no room.
        with suppress(OSError):
            os.pwrite(self._descriptor, f"{os.getpid():<12}".encode(), 0)
        return True

    def share(self) -> bool:
        """Become one of several holders, unless someone has taken it."""
        return self._try(fcntl.LOCK_SH)

    def release(self) -> None:
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def taken(self) -> bool:
        """Whether another process has taken it. Only for a lock that this one does not hold."""
        if not self.share():
            return True
        self.release()
        return False

    def holder(self) -> str:
        """The id of the process that took it last."""
        return os.pread(self._descriptor, 12, 0).decode().strip()

    def _try(self, mode: int) -> bool:
        try:
            fcntl.flock(self._descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


class Bell:
    """Tells the process that runs jobs to look at the store, so that it never has to poll."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._listener: Callable[[], None] | None = None
        with suppress(FileExistsError):
            os.mkfifo(path, 0o600)

    def ring(self) -> None:
        if self._listener:
            self._listener()
            return
        try:
            with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as pipe:
                pipe.write(b".")
        except OSError as error:
            # Nobody listens. Whoever starts listening looks at the store first.
            if error.errno not in (errno.ENXIO, errno.EPIPE):
                raise

    @contextmanager
    def listening(self, listener: Callable[[], None]) -> Iterator[None]:
        # Opened for writing too, or the pipe would read as ended whenever no ringer has it open.
        descriptor = os.open(self._path, os.O_RDWR | os.O_NONBLOCK)

        def rung() -> None:
            os.read(descriptor, 4096)
            listener()

        loop = asyncio.get_running_loop()
        loop.add_reader(descriptor, rung)
        self._listener = listener
        try:
            yield
        finally:
            self._listener = None
            loop.remove_reader(descriptor)
            os.close(descriptor)
