"""The home's `secrets.env`: variables for every command, and for a service, which has no shell."""

import getpass
import io
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from neural_bridge.errors import Fixable
from neural_bridge.home import Home, replace_text
from neural_bridge.redaction import learn_environment

if TYPE_CHECKING:
    from dotenv.parser import Binding

_HEADING = "# Variables for Neural Bridge, one NAME=value a line. Those that your shell sets win.\n"

loaded: set[str] = set()
"""The variables that this process has from the file, and not from whoever started it."""


def path(home: Home) -> Path:
    return home.root / "secrets.env"


def load(home: Home, *, strict: bool = True) -> None:
    # `claude` finds its login in the keychain by this name, which a service manager may leave unset.
    if not os.environ.get("USER"):
        # A container may run as a number that has no name.
        with suppress(KeyError, OSError):
            os.environ["USER"] = getpass.getuser()
    for name, value in read(home, strict=strict).items():
        if not os.environ.get(name, "").strip():
            os.environ[name] = value
            loaded.add(name)
    learn_environment()


def read(home: Home, *, strict: bool = True) -> dict[str, str]:
    """Unless `strict`, a line with a mistake is left out."""
    return {line.key: line.value for line in _lines(home, strict=strict) if line.key and line.value}


def update(home: Home, values: Mapping[str, str]) -> None:
    """Set these, or with an empty value remove them. The other lines stay as they are."""
    before = read(home)
    if not (changes := {name: value for name, value in values.items() if before.get(name, "") != value}):
        return
    kept = "".join(
        _leading_space(line) if line.key in changes else line.original.string for line in _lines(home)
    )
    text = (kept.rstrip() + "\n" if kept.strip() else _HEADING) + "".join(
        "{}='{}'\n".format(name, re.sub(r"[\\']", r"\\\g<0>", value))
        for name, value in changes.items()
        if value
    )
    mask = os.umask(0o077)
    try:
        replace_text(path(home), text)
    except OSError as error:
        raise Fixable(f"Cannot write {path(home)}: {error.strerror}.") from error
    finally:
        os.umask(mask)


def _spelt(name: str) -> str:
    """People type an agent's id as they know it: `NB_DISCORD_TOKEN_senior-pm`."""
    return name.upper().replace("-", "_") if name.upper().startswith("NB_") else name


def _leading_space(line: "Binding") -> str:
    return line.original.string.removesuffix(line.original.string.lstrip())


def _lines(home: Home, *, strict: bool = True) -> "list[Binding]":
    if not os.path.exists(path(home)):  # noqa: PTH110 (this one never raises)
        return []
    from dotenv.parser import parse_stream

    from neural_bridge.schema import read_text, straightened

    lines = [
        line._replace(key=line.key and _spelt(line.key), value=line.value and straightened(line.value))
        for line in parse_stream(io.StringIO(read_text(path(home))))
    ]
    if strict and (line := next((line for line in lines if not _is_sound(line)), None)):
        number = line.original.line + _leading_space(line).count("\n")
        # The line itself is not quoted, since it may be a secret.
        raise Fixable(f"{path(home)}, line {number}: write it as NAME=value, and close any quotes.")
    return list(filter(_is_sound, lines))


def _is_sound(line: "Binding") -> bool:
    named = line.key is None or (line.key.isidentifier() and line.value is not None)
    return named and not line.error and "\0" not in line.original.string
