"""A LaunchAgent. Only exit statuses are read from `launchctl print`, whose words change between releases."""

import os
import plistlib
import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from xml.parsers.expat import ExpatError
from xml.sax.saxutils import escape

import psutil

from neural_bridge.errors import Fixable
from neural_bridge.home import BUNDLED, folded
from neural_bridge.service.manager import PATIENCE, Manager, call, checked, write

_STILL_LEAVING = 5
_BOOTSTRAP_TRIES = 10
_CURE = (
    "Log in at this Mac's screen, allow the item under System Settings > General > Login Items, "
    "and try again."
)


class Launchd(Manager):
    kind = "launchd"
    template = "dev.neural-bridge.daemon.plist"

    @property
    def path(self) -> Path:
        return Path.home() / "Library" / "LaunchAgents" / f"{self.name}.plist"

    def escaped(self, key: str, value: str) -> str:
        return escape(value)

    def loaded(self) -> bool:
        return _loaded(self.name)

    def start(self) -> None:
        # A `disable` lasts until this undoes it, even across reinstalls.
        checked(call("launchctl", "enable", _target(self.name)), _CURE)
        _bootstrap(self.path)

    def stop(self) -> None:
        _boot_out(self.name)

    def restart(self) -> None:
        if self.loaded():
            checked(call("launchctl", "kickstart", "-k", _target(self.name)), _CURE)
        else:
            self.start()

    def run_once(self, arguments: Sequence[str], out: Path, errors: Path, timeout: float) -> None:
        label, path = f"{self.name}.{os.getpid()}", out.with_name("job.plist")
        try:
            job = plistlib.loads(self.path.read_bytes())
            job["ProgramArguments"][-1:] = arguments
        except (ValueError, KeyError, ExpatError) as error:
            raise Fixable(f"{self.path} is damaged. Run `neural-bridge service install`.") from error
        job |= {"Label": label, "RunAtLoad": False, "KeepAlive": False}
        job |= {"StandardOutPath": str(out), "StandardErrorPath": str(errors)}
        write(path, plistlib.dumps(job).decode())
        try:
            _bootstrap(path)
            pids = re.findall(r"\d+", checked(call("launchctl", "kickstart", "-p", _target(label)), _CURE))
            if pids and not _until(lambda: not psutil.pid_exists(int(pids[-1])), timeout):
                raise Fixable(
                    f"It did not end within {timeout:g} seconds. Answer any prompt on this Mac's screen."
                )
        finally:
            _boot_out(label)

    def cautions(self) -> list[str]:
        guarded = [Path("/Volumes"), *(Path.home() / name for name in ("Documents", "Desktop", "Downloads"))]
        return [
            f"macOS keeps services out of {folder}, and {place} is in it. Move it, and run "
            "`neural-bridge service install` again."
            for folder in guarded
            for place in (self.home.root, BUNDLED, Path(sys.prefix))
            if folded(place).is_relative_to(folded(folder))
        ]


def _target(label: str) -> str:
    return f"gui/{os.getuid()}/{label}"


def _loaded(label: str) -> bool:
    return call("launchctl", "print", _target(label)).returncode == 0


def _bootstrap(path: Path) -> None:
    for _ in range(_BOOTSTRAP_TRIES):
        result = call("launchctl", "bootstrap", f"gui/{os.getuid()}", str(path))
        if result.returncode != _STILL_LEAVING:
            break
        time.sleep(0.3)
    checked(result, _CURE)


def _boot_out(label: str) -> None:
    if _loaded(label):
        # It returns before the job has ended, and may call that an error.
        call("launchctl", "bootout", _target(label))
        if not _until(lambda: not _loaded(label), PATIENCE):
            raise Fixable(f"launchd has not stopped {label} after {PATIENCE} seconds. Try again.")


def _until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (held := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return held
