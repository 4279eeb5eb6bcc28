"""The macOS keychain, through `security`.

An item trusts the program that made it. Were that Python, its next upgrade would leave every bot waiting
for a click on a screen that nobody watches.
"""

import os
import shlex
import subprocess
import sys

from neural_bridge.errors import Fixable

PROGRAM = "/usr/bin/security"
NATIVE = sys.platform == "darwin"
_NOT_FOUND = 44


def in_use() -> bool:
    return NATIVE and not os.environ.get("PYTHON_KEYRING_BACKEND")


def get_password(service: str, account: str) -> str | None:
    result = _security("find-generic-password", "-s", service, "-a", account, "-w")
    if result.returncode not in (0, _NOT_FOUND):
        raise Fixable(f"`security` ended with status {result.returncode}")
    return result.stdout.strip() or None


def set_password(service: str, account: str, password: str) -> None:
    """Only reading it back tells whether that worked."""
    # As a line of input, since any user can list a program's arguments.
    words = ["add-generic-password", "-U", "-s", service, "-a", account, "-w", password]
    _security("-i", stdin=shlex.join(words) + "\n")


def _security(*arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
    env = {"HOME": os.environ.get("HOME", "")}
    return subprocess.run(
        [PROGRAM, *arguments], input=stdin, env=env, capture_output=True, text=True, errors="replace"
    )
