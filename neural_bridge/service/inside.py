"""What the daemon does because a service manager started it."""

import os
import shutil
import subprocess
from pathlib import Path

from neural_bridge.home import Home

_LARGEST_LOG = 1_000_000


def errors_log(home: Home) -> Path:
    """The service's stderr: why it could not start, or why it ended."""
    return home.logs / "service.log"


def begin(home: Home) -> bool:
    """Whether this is a service, whose stderr nobody rotates and so must not carry the running log."""
    if not (kind := os.environ.get("NB_SERVICE")):
        return False
    log = errors_log(home)
    if log.exists() and log.stat().st_size > _LARGEST_LOG:
        # Copied and not renamed, because the manager has opened it for us already.
        shutil.copyfile(log, f"{log}.1")
        os.truncate(log, 0)
    if kind == "launchd" and (caffeinate := shutil.which("caffeinate")):
        # A Mac that sleeps hears nothing. This ends when the daemon does.
        subprocess.Popen([caffeinate, "-i", "-w", str(os.getpid())], env={})
    return True
