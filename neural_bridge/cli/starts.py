"""Tells the owner of a daemon that does not stay up. It needs no store, and no bot that has logged in."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from neural_bridge.cli import outage
from neural_bridge.core import sentinel
from neural_bridge.errors import Fixable, Retryable, reasons
from neural_bridge.home import Home, replace_text
from neural_bridge.locks import Lock
from neural_bridge.markdown import printable

_LONGEST_REASON = 1_500
# A service manager starts it again far sooner, even one that hung. A later start may follow a mending.
_IN_A_ROW_SECONDS = 15 * 60


@contextmanager
def watched(home: Home) -> Iterator[None]:
    """A start counts as a crash until it has lasted, or ends in good order. A `kill -9` leaves no word."""
    if _another_serves(home):
        yield
        return
    path, crashes = home.run / sentinel.STARTS, []
    with suppress(OSError, ValueError):
        crashes = [float(each) for each in path.read_text("utf-8").split()]
    if crashes and time.time() - crashes[-1] > _IN_A_ROW_SECONDS:
        crashes = []
    _count_no_stop(path)
    with suppress(OSError):
        replace_text(path, " ".join(map(str, [*crashes[: sentinel.FAILURES - 1], time.time()])))
    if len(crashes) >= sentinel.FAILURES and time.time() - crashes[0] >= sentinel.DOWN_SECONDS:
        _alert(
            home,
            "The daemon keeps crashing as it starts, so the team may not hear you. Run "
            f"`neural-bridge doctor`, and see service.log and daemon.log in {home.logs}.",
        )
    try:
        yield
    except* Fixable as problems:
        path.unlink(missing_ok=True)
        # No restart mends this, and systemd makes none. At a terminal the owner reads it there.
        if not (sys.stderr.isatty() or _another_serves(home)):
            why = reasons(problems)[:_LONGEST_REASON]
            last_chance = os.environ.get("NB_SERVICE") == "systemd"
            _alert(home, f"The daemon cannot run, so the team is stopped. {why}", patient=last_chance)
        raise
    path.unlink(missing_ok=True)


def _count_no_stop(path: Path) -> None:
    """Ctrl-C, a closed terminal or a restart may come before the daemon has handlers of its own."""

    def stopped(number: int, _frame: object) -> None:
        path.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stopped)


def _another_serves(home: Home) -> bool:
    lock = Lock(home.daemon_lock)
    return lock.taken() and lock.holder() != str(os.getpid())


def _alert(home: Home, words: str, *, patient: bool = False) -> None:
    """Once, until the all-clear. With `patient` it waits for the network, as it must after a boot."""
    if any(home.run.glob(f"{sentinel.OUTAGE}-*")):
        return
    for tried in range(outage.TRIES if patient else 1):
        time.sleep(outage.PAUSE * bool(tried))
        with suppress(Retryable):
            with suppress(Fixable, OSError):
                if asyncio.run(outage.tell_owner(home, f"⚠️ {printable(words)}")):
                    (home.run / f"{sentinel.OUTAGE}-daemon").touch()
            return
