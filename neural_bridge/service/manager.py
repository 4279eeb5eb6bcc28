"""What launchd and systemd have in common."""

import getpass
import hashlib
import os
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import ClassVar

from neural_bridge.children import environment
from neural_bridge.errors import Fixable
from neural_bridge.home import BUNDLED, DEFAULT, Home, replace_text
from neural_bridge.service.inside import errors_log

# Longer than a stop (30 seconds) and the pause before the next start (30) together.
PATIENCE = 90
_USUAL_PATH = ("/opt/homebrew/bin", "/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin")


class Manager(ABC):
    kind: ClassVar[str]
    template: ClassVar[str]
    starts_before_login: ClassVar[bool] = False

    def __init__(self, home: Home) -> None:
        self.home = home
        # Each home has a service of its own, so that installing one never replaces another's.
        usual = home.root == Path(DEFAULT).expanduser().resolve()
        suffix = "" if usual else "-" + hashlib.sha256(bytes(home.root)).hexdigest()[:8]
        self.name = Path(self.template).stem + suffix

    @property
    @abstractmethod
    def path(self) -> Path:
        """Where the manager finds the service's definition."""

    @abstractmethod
    def escaped(self, key: str, value: str) -> str: ...

    @abstractmethod
    def loaded(self) -> bool:
        """Whether the manager runs the service, or is about to."""

    @abstractmethod
    def start(self) -> None:
        """Now, and at each login."""

    @abstractmethod
    def stop(self) -> None:
        """Returns when it has ended. Safe to repeat."""

    @abstractmethod
    def restart(self) -> None: ...

    @abstractmethod
    def run_once(self, arguments: Sequence[str], out: Path, errors: Path, timeout: float) -> None:
        """Run another command as a job like the installed one, with the same rights and variables."""

    @abstractmethod
    def cautions(self) -> list[str]:
        """What could keep it from running unattended, each with its cure."""

    def render(self) -> str:
        # The owner's own PATH goes first: their MCP servers and their gh are wherever it leads.
        folders = [folder for folder in (*os.get_exec_path(), *_USUAL_PATH) if folder.startswith("/")]
        values = {
            "name": self.name,
            "python": sys.executable,
            "home": str(self.home.root),
            "user_home": str(Path.home()),
            "user": getpass.getuser(),
            "path": ":".join(dict.fromkeys(folders)),
            "errors": str(errors_log(self.home)),
        }
        if unfit := [value for value in values.values() if any(character < " " for character in value)]:
            raise Fixable(f"A service cannot use {unfit[0]!r}, which holds a control character. Rename it.")
        text = (BUNDLED / "launchd" / self.template).read_text("utf-8")
        return Template(text).substitute({key: self.escaped(key, value) for key, value in values.items()})

    def remove(self) -> None:
        self.stop()
        self.path.unlink(missing_ok=True)


def write(path: Path, text: str) -> None:
    try:
        replace_text(path, text)
        # launchd refuses a definition that others may write.
        path.chmod(0o644)
    except OSError as error:
        raise Fixable(f"Cannot write {path}: {error.strerror}.") from error


def call(program: str, *arguments: str, timeout: float = PATIENCE) -> subprocess.CompletedProcess[str]:
    if not (found := shutil.which(program)):
        raise Fixable(
            f"There is no `{program}` here. Have whatever keeps programs running on this computer start "
            "`neural-bridge run`."
        )
    try:
        return subprocess.run(
            [found, *arguments],
            env=environment("XDG_", "DBUS_SESSION_BUS_ADDRESS"),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
    except subprocess.TimeoutExpired as error:
        raise Fixable(
            f"`{program} {' '.join(arguments)}` did not end within {timeout:g} seconds. Try again."
        ) from error


def checked(result: subprocess.CompletedProcess[str], cure: str) -> str:
    if result.returncode:
        command = " ".join([Path(result.args[0]).name, *result.args[1:]])
        reason = " ".join(result.stderr.split()).rstrip(".") or f"exit status {result.returncode}"
        raise Fixable(f"`{command}` failed: {reason}. {cure}")
    return result.stdout
