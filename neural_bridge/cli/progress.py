"""A sign of life from a command that takes long."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

AFTER_SECONDS = 0.15


@contextmanager
def working(doing: str) -> Iterator[None]:
    """A spinner, on a terminal. Quick work is spared the import."""
    done = threading.Event()

    def spin() -> None:
        if sys.stderr.isatty() and not done.wait(AFTER_SECONDS):
            from rich.console import Console

            with Console(stderr=True).status(doing):
                done.wait()

    (spinner := threading.Thread(target=spin)).start()
    try:
        yield
    finally:
        done.set()
        spinner.join()
