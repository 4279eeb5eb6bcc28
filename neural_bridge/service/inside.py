"""What the daemon does because a service manager started it."""

import asyncio
import faulthandler
import os
import shutil
import signal
import subprocess
from pathlib import Path

from neural_bridge.home import Home

_LARGEST_LOG = 1_000_000
STUCK_SECONDS = 300


def errors_log(home: Home) -> Path:
    """The service's stderr: why it could not start, or why it ended."""
    return home.logs / "service.log"


def begin(home: Home) -> bool:
    """Whether this is a service, whose stderr nobody rotates and so must not carry the running log."""
    if not (kind := os.environ.get("NB_SERVICE")):
        return False
    # One that `beat` set lasts through a start over.
    signal.alarm(0)
    log = errors_log(home)
    if log.exists() and log.stat().st_size > _LARGEST_LOG:
        # Copied and not renamed, because the manager has opened it for us already.
        shutil.copyfile(log, f"{log}.1")
        os.truncate(log, 0)
    if kind == "launchd" and (caffeinate := shutil.which("caffeinate")):
        # A Mac that sleeps hears nothing. This ends when the daemon does.
        subprocess.Popen([caffeinate, "-i", "-w", str(os.getpid())], env={})
    return True


def beat() -> bool:
    """A stuck daemon looks alive and hears nothing. Without another beat, the system ends a service."""
    if not os.environ.get("NB_SERVICE"):
        return False
    # It says where it was stuck, in service.log, and then dies of the signal.
    faulthandler.register(signal.SIGALRM, chain=True)
    signal.alarm(STUCK_SECONDS)
    return True


async def keep_pulse() -> None:
    while beat():
        await asyncio.sleep(STUCK_SECONDS / 10)
