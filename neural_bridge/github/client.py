"""One request through `gh`, with its failures translated."""

import asyncio
import json
import re
import shutil
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from neural_bridge.children import Children, Exit, environment
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.markdown import literal

_TIMEOUT = 45
_PAGE = 100
_HEAD = re.compile(r"HTTP/\S+ (\d{3})[^\n]*\n(.*?)^\r?\n(.*)", re.DOTALL | re.MULTILINE)
_QUIET = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false", "NO_COLOR": "1"}
# These would put colour or a log into the output that we parse.
_NOISY = {"GH_FORCE_TTY", "GH_DEBUG"}
_NO_LOGIN = "gh is not logged in to GitHub. Run `gh auth login` on the computer that runs the team."


class NotFound(Fixable):
    """GitHub says the same of what is missing and of what this login may not see."""


class Invalid(Fixable):
    """GitHub understood, and said no. It says this of what exists already, too."""


class RateLimited(Retryable):
    """Refused outright, so it had no effect."""


class Client:
    def __init__(
        self, repos: Sequence[str], config_problem: str | None, children: Children, project: str = ""
    ) -> None:
        self.repos = repos
        self.project = project
        self._config_problem = config_problem
        self._children = children
        self._login: str | None = None
        # GitHub asks that writes be made one at a time.
        self._writing = asyncio.Lock()

    def repo(self, name: str | None) -> str:
        """The configured repository of that name, or the default one. No other is ever touched."""
        if not self.repos:
            raise Fixable(
                self._config_problem
                or "No GitHub repository is set up. Add `github: {repos: [owner/name]}` to config.yaml "
                "and restart."
            )
        for repo in self.repos:
            if not name or name.lower() == repo.lower():
                return repo
        raise Fixable(f"{literal(name or '')} is not among `github.repos` in config.yaml.")

    async def is_public(self, repo: str) -> bool:
        """Asked every time, since it can change. When GitHub cannot say, it counts as public."""
        try:
            return not (await self.get(f"repos/{repo}"))["private"]
        except Retryable:
            return True

    async def login(self) -> str | None:
        """The owner's account. None if GitHub will not say, as with an app's token."""
        if self._login is None:
            with suppress(Fixable, Retryable):
                self._login = (await self.get("user"))["login"]
        return self._login

    async def scopes(self) -> set[str] | None:
        """What gh's login may do. None for a fine-grained token, whose rights GitHub does not list."""
        result = await self._gh("user")
        _response(result)
        listed = re.search(rb"^x-oauth-scopes:(.*)", result.stdout, re.MULTILINE | re.IGNORECASE)
        return set(listed[1].decode().replace(",", " ").split()) if listed else None

    async def call(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> Any:
        # Text goes in as JSON on stdin: gh would read a field that starts with @ as a file name.
        options, stdin = (["--input", "-"], json.dumps(body).encode()) if body else ([], b"")
        async with nullcontext() if method == "GET" else self._writing:
            status, text = _response(await self._gh("-X", method, path, *options, stdin=stdin))
        if method == "POST" and status != 201 and not path.endswith("/labels"):
            raise Fixable("The repository or issue has moved. Check its name in `github.repos`.")
        try:
            return json.loads(text)
        except ValueError as error:
            raise Retryable("GitHub's answer was cut short.") from error

    async def graphql(self, query: str, variables: Mapping[str, Any]) -> Any:
        stdin = json.dumps({"query": query, "variables": variables}).encode()
        async with self._writing:
            result = await self._gh("graphql", "--input", "-", stdin=stdin)
        # Its refusals come with status 200, for which gh exits with 1.
        status, text = _response(replace(result, code=0) if result.stdout else result)
        try:
            answer = json.loads(text)
        except ValueError as error:
            raise Retryable(f"GitHub's answer ({status}) was cut short.") from error
        match answer.get("errors"):
            case [{"type": "RATE_LIMITED" | "RATE_LIMIT"}, *_]:
                raise RateLimited("GitHub's rate limit is reached.", after=60)
            case [{"type": "INSUFFICIENT_SCOPES"}, *_]:
                raise Fixable("gh's login may not use projects. Run `gh auth refresh -s project`.")
            case [{"message": message}, *_]:
                raise Fixable(f"GitHub says: {literal(message)}")
        return answer["data"]

    async def get(self, path: str, **query: str | int) -> Any:
        return await self.call("GET", f"{path}?{urlencode(query)}" if query else path)

    async def each(self, path: str, **query: str) -> AsyncIterator[dict[str, Any]]:
        """The items of a list, fetched a page at a time for as long as the caller reads."""
        for page in count(1):
            items = await self.get(path, **query, per_page=_PAGE, page=page)
            for item in items:
                yield item
            if len(items) < _PAGE:
                return

    async def diff(self, repo: str, number: int) -> str:
        argv = (f"repos/{repo}/pulls/{number}", "-H", "Accept: application/vnd.github.diff")
        result = await self._gh(*argv)
        # Recent versions of gh hold back such a body without this flag, which older ones do not know.
        if b"--allow-escape-sequences" in result.stderr:
            result = await self._gh(*argv, "--allow-escape-sequences")
        return _response(result)[1]

    async def _gh(self, *arguments: str, stdin: bytes = b"") -> Exit:
        if not (gh := shutil.which("gh")):
            raise Fixable("gh is not installed. Install it (`brew install gh`), then run `gh auth login`.")
        env = environment("GH_", "GITHUB_TOKEN", "XDG_CONFIG_HOME", "DBUS_SESSION_BUS_ADDRESS")
        env = {name: value for name, value in env.items() if name not in _NOISY} | _QUIET
        argv = [gh, "api", "--include", *arguments]
        try:
            return await self._children.run(argv, env, Path("/"), stdin=stdin, timeout=_TIMEOUT)
        except TimeoutError as error:
            raise Retryable(f"GitHub did not answer within {_TIMEOUT} seconds.") from error


def _response(result: Exit) -> tuple[int, str]:
    if not (parts := _HEAD.match(result.stdout.decode(errors="replace"))):
        if result.code == 4:
            raise Fixable(_NO_LOGIN)
        raise Retryable(
            f"gh could not reach GitHub ({literal(result.stderr.decode(errors='replace'), 150)})."
        )
    status, body = int(parts[1]), parts[3]
    if status < 300 and result.code == 0:
        return status, body
    if status < 300:
        raise Retryable("GitHub's answer was cut short.")
    headers = dict(re.findall(r"^([\w-]+): (.*?)\r?$", parts[2].lower(), re.MULTILINE))
    raise _refusal(status, headers, _reason(body))


def _refusal(status: int, headers: Mapping[str, str], reason: str) -> Exception:
    if status == 401:
        return Fixable(_NO_LOGIN)
    if status >= 500:
        return Retryable(f"GitHub answered with error {status}.")
    if status == 429 or (status == 403 and ("retry-after" in headers or "rate limit" in reason.lower())):
        wait = 60.0
        if headers.get("retry-after", "").isdigit():
            wait = float(headers["retry-after"])
        elif headers.get("x-ratelimit-remaining") == "0":
            wait = max(1, float(headers.get("x-ratelimit-reset", 0)) - time.time())
        return RateLimited(f"GitHub's rate limit is reached for another {wait:.0f} seconds.", after=wait)
    if status == 404:
        return NotFound(f"GitHub says: {reason}. Check the number, the repository and `gh auth status`.")
    return (Invalid if status == 422 else Fixable)(f"GitHub refused ({status}): {reason}")


def _reason(body: str) -> str:
    try:
        error = json.loads(body)
        details = [
            item if isinstance(item, str) else item.get("message") or f"{item['field']} is {item['code']}"
            for item in error.get("errors", ())
        ]
        return literal(": ".join([error["message"].rstrip("."), *details]))
    except (ValueError, KeyError, AttributeError):
        return "no reason given"
