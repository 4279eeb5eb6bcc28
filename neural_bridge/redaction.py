"""Keeps secrets out of all that is stored, shown, sent or logged. The list is the whole process's."""

import os
import re
from urllib.parse import unquote

MASK = "[secret]"
# Anything shorter would match ordinary words.
_SHORTEST = 8
_VARIABLE = re.compile(r"(\w+_)?(TOKEN|KEY|PASSWORD|SECRET)(_\w+)?")
_URL_PASSWORD = re.compile(r"\w+://[^/:@]*:([^/]+)@")
# Secrets that only another process holds, such as gh's and Claude's logins, are known by their shape.
_SHAPES = re.compile(
    r"sk-ant-[\w-]{20,}|\b(?:gh[pousr]|github_pat)_\w{20,}|(?<![\w-])[MNO][\w-]{22,27}\.[\w-]{6}\.[\w-]{27,}"
    r"|(?<!\d)\d{8,12}:[\w-]{35}(?![\w-])",
    re.ASCII,
)

_secrets: list[str] = []


def learn(secret: str) -> None:
    secret = secret.strip().strip("\"'")
    if len(secret) >= _SHORTEST and secret not in _secrets:
        _secrets.append(secret)
        _secrets.sort(key=len, reverse=True)


def known() -> list[str]:
    return list(_secrets)


def learn_environment() -> None:
    for name, value in os.environ.items():
        if _VARIABLE.fullmatch(name) and not name.endswith(("_FILE", "_PATH")):
            learn(value)
        elif password := _URL_PASSWORD.match(value):
            learn(password[1])
            learn(unquote(password[1]))


def redact(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, MASK)
    return _SHAPES.sub(MASK, text)


def before_a_secret(unfinished: str) -> str:
    """The text without an ending that could grow into a secret."""
    for secret in _secrets:
        start = unfinished.find(secret[:4], -len(secret) + 1)
        while start >= 0 and not secret.startswith(unfinished[start:]):
            start = unfinished.find(secret[:4], start + 1)
        if start >= 0:
            unfinished = unfinished[:start]
    return unfinished
