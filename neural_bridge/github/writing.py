"""Writes that happen at most once, even when a response is lost or the process dies."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar

from neural_bridge.errors import Fixable, Retryable
from neural_bridge.github.client import Client, RateLimited
from neural_bridge.model import Action

MAX_BODY = 65_000
"""GitHub takes 65,536 characters, and the marker needs some."""

# GitHub ends a request after 10 seconds. Until then, one that got no answer may still take effect.
SETTLE_SECONDS = 10.0
MARKER = re.compile(r"<!-- neural-bridge:(\w+) -->")
_TRIES = 3
_LONGEST_WAIT = 120
_CLOCK_SKEW = 900

_Result = TypeVar("_Result")


class OutcomeUnknown(Fixable):
    """The write may or may not have happened, and GitHub could not be asked."""


def marker(action: Action) -> str:
    return f"<!-- neural-bridge:{action.key} -->"


async def find_marked(
    client: Client, action: Action, path: str, query: Mapping[str, str]
) -> dict[str, Any] | None:
    async for item in client.each(path, **query):
        if marker(action) in (item["body"] or ""):
            return item
    return None


async def create_once(
    client: Client,
    action: Action,
    path: str,
    fields: Mapping[str, Any],
    among: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """POST something with a body. After any doubt, look for its hidden marker before posting again.

    It looks at what has changed lately or, for a list that cannot tell, at what `among` selects.
    """
    since = datetime.fromtimestamp((action.started_at or time.time()) - _CLOCK_SKEW, UTC)
    query = dict(among or {"since": since.strftime("%Y-%m-%dT%H:%M:%SZ")})
    if path.endswith("/issues"):
        query["state"] = "all"
    # When a request that may have taken effect was last in flight.
    doubt_since = time.monotonic() if action.started_at else None

    async def settle() -> dict[str, Any] | None:
        nonlocal doubt_since
        if doubt_since is None:
            return None
        if found := await find_marked(client, action, path, query):
            return found
        await asyncio.sleep(doubt_since + SETTLE_SECONDS - time.monotonic())
        if not (found := await find_marked(client, action, path, query)):
            doubt_since = None
        return found

    async def post() -> dict[str, Any]:
        nonlocal doubt_since
        if found := await settle():
            return found
        try:
            body = f"{fields['body']}\n\n{marker(action)}"
            created: dict[str, Any] = await client.call("POST", path, {**fields, "body": body})
        except Retryable as error:
            doubt_since = None if isinstance(error, RateLimited) else time.monotonic()
            raise
        return created

    try:
        return await persist(post)
    except Fixable as failure:
        try:
            found = await settle()
        except (Fixable, Retryable):
            raise OutcomeUnknown(f"{failure} Look on GitHub before asking again.") from failure
        if found:
            return found
        raise


async def repeatable(client: Client, method: str, path: str, body: Mapping[str, Any] | None = None) -> Any:
    """A request that does no harm if it lands twice."""
    return await persist(lambda: client.call(method, path, body), writes=method != "GET")


async def persist(attempt: Callable[[], Awaitable[_Result]], *, writes: bool = False) -> _Result:
    """Try a few times, and then raise Fixable."""
    tries, doubt = 0, False
    while True:
        try:
            return await attempt()
        except Retryable as error:
            tries += 1
            doubt |= writes and not isinstance(error, RateLimited)
            if tries == _TRIES or error.after > _LONGEST_WAIT:
                raise (OutcomeUnknown if doubt else Fixable)(str(error)) from error
            await asyncio.sleep(error.after or tries / 2)
