"""A systemd user unit."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from neural_bridge.errors import Fixable
from neural_bridge.service.manager import PATIENCE, Manager, call, checked, write

_CURE = "Run this in a login of your own, and not through su or sudo."


class Systemd(Manager):
    kind = "systemd"
    template = "neural-bridge.service"
    starts_before_login = True

    @property
    def path(self) -> Path:
        # Not XDG_CONFIG_HOME: systemd has started before any shell could set it.
        return Path.home() / ".config" / "systemd" / "user" / f"{self.name}.service"

    def escaped(self, key: str, value: str) -> str:
        value = value.replace("%", "%%")
        # A log's path is taken as it stands. The other values are in quotes.
        return value if key == "errors" else re.sub(r'["\\]', r"\\\g<0>", value)

    def loaded(self) -> bool:
        state = call("systemctl", "--user", "is-active", self.path.name).stdout.strip()
        return state in ("active", "activating", "deactivating", "reloading")

    def start(self) -> None:
        _systemctl("daemon-reload")
        _systemctl("enable", "--now", self.path.name)
        if shutil.which("loginctl") and not _lingers():
            # If this is refused, `cautions` says so.
            call("loginctl", "--no-ask-password", "enable-linger")

    def stop(self) -> None:
        if self.loaded():
            _systemctl("stop", self.path.name)

    def restart(self) -> None:
        _systemctl("restart", self.path.name)

    def remove(self) -> None:
        if self.path.exists():
            _systemctl("disable", self.path.name)
        super().remove()
        _systemctl("daemon-reload")

    def run_once(self, arguments: Sequence[str], out: Path, errors: Path, timeout: float) -> None:
        path, unit = self.path.with_stem(f"{self.name}-{os.getpid()}"), self.path.read_text("utf-8")
        # With "-", a failure leaves no failed unit behind.
        unit, found = re.subn(
            r"^ExecStart=(.*) run$", rf"ExecStart=-\1 {' '.join(arguments)}", unit, flags=re.MULTILINE
        )
        if not found:
            raise Fixable(f"{self.path} is damaged. Run `neural-bridge service install`.")
        # The last word on a setting counts.
        unit += "\n[Service]\nType=oneshot\nRestart=no\n"
        for stream, file in (("StandardOutput", out), ("StandardError", errors)):
            unit += f"{stream}=append:{self.escaped('errors', str(file))}\n"
        write(path, unit)
        try:
            _systemctl("start", path.name, timeout=timeout)
        finally:
            call("systemctl", "--user", "stop", path.name)
            path.unlink()

    def cautions(self) -> list[str]:
        if shutil.which("loginctl") and not _lingers():
            return ['The service stops when you log out. Run `sudo loginctl enable-linger "$USER"`.']
        return []


def _systemctl(*arguments: str, timeout: float = PATIENCE) -> None:
    checked(call("systemctl", "--user", *arguments, timeout=timeout), _CURE)


def _lingers() -> bool:
    return call("loginctl", "show-user", str(os.getuid()), "--property=Linger").stdout.strip() == "Linger=yes"
