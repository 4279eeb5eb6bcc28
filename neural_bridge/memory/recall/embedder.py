"""Runs the model in a child process, where loading it and embedding cannot stall the loop.

The child is `python -m neural_bridge.memory.recall.embedder HOME`, with a socket for its stdin. It is sent
a message under the number 0, and then a numbered request for that message's likeness, which it answers. Under
the number 0 it says what is wrong, or "" when nothing is.
"""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

from neural_bridge.errors import Retryable
from neural_bridge.home import Home
from neural_bridge.memory.recall.indexing import embedding
from neural_bridge.store.recall import Failure

if TYPE_CHECKING:
    from neural_bridge.memory.recall.meaning import Meanings

PATIENCE = 0.2
_RETRY_SECONDS = 600
_LOOK_SECONDS = 1
_PASSED_ON = ("HF_", "XDG_CACHE_HOME", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PYTHONPATH")
_CHILD = "neural_bridge.memory.recall.embedder"


class Embedder:
    """For use by one thread."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._ready = False
        self._asked = 0
        self._problem = ""
        self._next_try = 0.0

    def tend(self) -> str:
        """Start the child if it is due, and say what is wrong."""
        if not self._child and time.monotonic() >= self._next_try:
            from neural_bridge.children import environment

            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    # -P, or a file in the working directory could stand in for a library.
                    [sys.executable, "-P", "-m", _CHILD, self._home.root],
                    env=environment(*_PASSED_ON),
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            self._child = process, Connection(ours.detach())
        self._hear(0)
        return self._problem

    def begin(self, message: str, hidden: int) -> bool:
        """False while the child is not ready."""
        self._hear(0)
        if self._ready:
            self._send(0, message, hidden)
        return self._ready

    def likeness(self, ids: Collection[int]) -> dict[int, list[float]]:
        """Nothing if the child is slow."""
        # One request at a time, so that a child that hangs costs one wait and never fills the socket.
        self._asked, self._ready = self._asked + 1, False
        self._send(self._asked, ids)
        return self._hear(PATIENCE)

    def close(self) -> None:
        if self._child:
            process, connection = self._child
            self._child, self._ready = None, False
            connection.close()
            process.kill()
            process.wait()

    def _send(self, *request: object) -> None:
        # A child that has ended is noticed when it is listened to.
        with suppress(OSError):
            if self._child:
                self._child[1].send(request)

    def _hear(self, seconds: float) -> dict[int, list[float]]:
        try:
            while self._child and self._child[1].poll(seconds):
                number, said = self._child[1].recv()
                if number:
                    self._ready = True
                    return dict(said)
                self._problem, self._ready = said, not said
        except (EOFError, OSError):
            self.close()
            self._next_try = time.monotonic() + _RETRY_SECONDS
            self._problem = self._problem or (
                "The process that runs recall's model ended, so recall goes by words alone for a while. "
                "If it happens again, `neural-bridge recall anything` shows why."
            )
        return {}


def load_meanings(home: Home) -> "Meanings":
    """In this process. The libraries read these variables as they are imported."""
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1")
    try:
        from neural_bridge.memory.recall.meaning import Meanings, Model
    except ImportError as error:
        raise Retryable(
            f"The `semantic` extra is incomplete ({error}), so recall goes by words alone. "
            "Install `neural-bridge[semantic]` again, or set `memory.semantic` to false."
        ) from error
    return Meanings(home, Model())


def _serve(home: Home) -> None:
    connection = Connection(0)

    def answer() -> None:
        try:
            while True:
                number, *request = connection.recv()
                if not number:
                    meanings.begin(*request)
                    continue
                alike = {}
                with suppress(Failure):
                    alike = meanings.likeness(*request)
                connection.send((number, alike))
        finally:
            # The socket ends when the parent does, however it dies.
            os._exit(0)

    threading.Thread(target=answer, daemon=True).start()
    try:
        meanings = load_meanings(home)
    except Retryable as problem:
        connection.send((0, str(problem)))
        return
    connection.send((0, ""))
    # On Linux this slows only the thread that embeds, and not the one that answers.
    os.nice(10)
    while True:
        # The parent mends the index, and reports a disk that takes no writes.
        with suppress(Failure, OSError), embedding(home):
            while meanings.advance() is not None:
                pass
        time.sleep(_LOOK_SECONDS)


if __name__ == "__main__":
    _serve(Home(Path(sys.argv[1])))
