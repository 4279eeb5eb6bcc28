"""The owner's agenda, from the iCalendar URLs and files under `calendar` in config. It only reads."""

import asyncio
import json
import logging
import re
import sys
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neural_bridge.agenda import layout
from neural_bridge.children import Children
from neural_bridge.config import Settings
from neural_bridge.errors import Fixable
from neural_bridge.model import CLEAN, OUTSIDE, PRIVATE
from neural_bridge.model.turn import Lookup, Reading
from neural_bridge.network import untrusted
from neural_bridge.redaction import learn
from neural_bridge.variables import expanded
from neural_bridge.web import checked_connector

if TYPE_CHECKING:
    import aiohttp

log = logging.getLogger(__name__)

NAME = "agenda"
MAX_DAYS = 62
MAX_BYTES = 30 << 20
MAX_SECONDS = 20
_MAX_REDIRECTS = 10

_URL = re.compile(r"(https?|webcal)://(.+)", re.IGNORECASE)
_TOO_LARGE = f"It is larger than {MAX_BYTES >> 20} MiB."
_ABSENT = (
    "No calendar is set up. Put a private iCalendar URL or file under `calendar` in config.yaml, and restart."
)
_SCHEMA = {
    "type": "object",
    "properties": {
        "start": {"type": "string"},
        "days": {"type": "integer", "minimum": 1, "maximum": MAX_DAYS},
        "page": {"type": "integer", "minimum": 1},
    },
    "additionalProperties": False,
}


def lookup(settings: Settings, children: Children) -> Lookup:
    async def read(_turn: object, arguments: Mapping[str, Any]) -> Reading:
        try:
            first = date.fromisoformat(start) if (start := arguments.get("start")) else None
        except ValueError as error:
            raise Fixable("Write `start` as YYYY-MM-DD.") from error
        reading = await for_days(settings, children, first, int(arguments.get("days", 1)))
        return reading.page(int(arguments.get("page", 1)))

    for source in settings.calendar:
        # A variable that is missing is reported when the calendar is read.
        with suppress(Fixable):
            if url := _URL.fullmatch(expanded(source)):
                learn(url[2])
    description = "The owner's calendar, with conflicts, from start (YYYY-MM-DD; default today)."
    return Lookup(NAME, description, _SCHEMA, read, labels=OUTSIDE | PRIVATE if settings.calendar else CLEAN)


async def for_days(
    settings: Settings, children: Children, first: date | None = None, days: int = 1
) -> Reading:
    """These days in the owner's zone, from today by default. Raises Fixable if no calendar can be read.

    The caller must show it only where the owner alone reads.
    """
    if not (sources := settings.calendar):
        raise Fixable(_ABSENT)
    first = first or settings.owner.local(time.time()).date()
    if not (1900 < first.year < 2200 and 0 < days <= MAX_DAYS):
        raise Fixable(f"Ask for up to {MAX_DAYS} days, between the years 1900 and 2200.")

    async def read(number: int, source: str) -> dict[str, Any] | str:
        try:
            data = await _fetch(expanded(source), settings.web.private_hosts)
            return await _events(data, first, days, children)
        except Fixable as problem:
            return (
                f"{f'Calendar {number}' if len(sources) > 1 else 'The calendar'} could not be read. {problem}"
            )

    found = await asyncio.gather(*(read(*each) for each in enumerate(sources, 1)))
    gaps, calendars = (
        [each for each in found if isinstance(each, str)],
        [each for each in found if isinstance(each, dict)],
    )
    if not calendars:
        raise Fixable(" ".join(gaps))
    if unreadable := sum(calendar["unreadable"] for calendar in calendars):
        gaps.append(f"Events left out as malformed or too frequent: {unreadable}.")
    events = [event for calendar in calendars for event in calendar["events"]]
    text = await asyncio.to_thread(layout.agenda, events, settings.owner, first, days)
    return Reading("".join(f"Incomplete: {gap}\n" for gap in gaps) + text, OUTSIDE | PRIVATE, verbatim=text)


async def _fetch(source: str, private_hosts: Collection[str]) -> bytes:
    """No failure quotes the source, since whoever has the URL can read the calendar."""
    if url := _URL.fullmatch(source):
        return await _download(f"https://{url[2]}" if url[1].lower() == "webcal" else source, private_hosts)
    if not source.startswith(("/", "~/")):
        raise Fixable("In config.yaml, start it with https://, webcal://, / or ~/.")
    return await asyncio.to_thread(_file, Path(source).expanduser())


def _file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Fixable(_TOO_LARGE)
        return path.read_bytes()
    except OSError as error:
        raise Fixable(f"{error.strerror}. Check the path under `calendar` in config.yaml.") from error


async def _download(source: str, private_hosts: Collection[str]) -> bytes:
    """The owner chose its host, which may be on their network. They did not choose where that redirects."""
    import aiohttp
    from yarl import URL

    cookies = aiohttp.CookieJar()
    try:
        url = first = URL(source)
        async with asyncio.timeout(MAX_SECONDS):
            for _ in range(_MAX_REDIRECTS):
                chosen = url.host == first.host
                connector = None if chosen else await checked_connector(str(url.origin()), private_hosts)
                async with (
                    aiohttp.ClientSession(connector=connector, cookie_jar=cookies, trust_env=True) as session,
                    session.get(url, allow_redirects=False) as response,
                ):
                    if not (300 <= response.status < 400 and "Location" in response.headers):
                        return await _body(response)
                    # The owner's password goes with it only to the same server.
                    target = url.join(URL(response.headers["Location"]))
                    if target.origin() == url.origin() and not target.user:
                        target = target.with_user(url.user).with_password(url.password)
                    url = target
    except (aiohttp.ClientError, OSError, ValueError) as error:
        cure = untrusted(error) or "Try later."
        raise Fixable(f"Its server could not be reached ({type(error).__name__}). {cure}") from None
    raise Fixable("Its server redirects without end. Check its address in config.yaml.")


async def _body(response: "aiohttp.ClientResponse") -> bytes:
    if response.status != 200:
        reset = "If its address was reset, put the new one in config.yaml."
        cure = "Try later." if response.status >= 429 else reset
        raise Fixable(f"Its server answered {response.status}. {cure}")
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_BYTES:
            raise Fixable(_TOO_LARGE)
    return bytes(body)


async def _events(data: bytes, first: date, days: int, children: Children) -> dict[str, Any]:
    """In a child, which can be timed out, and which takes the libraries' memory with it."""
    argv = [sys.executable, "-P", str(Path(__file__).with_name("child.py")), first.isoformat(), str(days)]
    try:
        done = await children.run(argv, {}, Path("/"), stdin=data, timeout=MAX_SECONDS)
    except TimeoutError:
        raise Fixable(f"Its recurring events took more than {MAX_SECONDS} seconds to work out.") from None
    if done.code:
        log.warning("The calendar reader exited with %s: %r", done.code, done.stderr[-300:])
        raise Fixable("It is damaged. The log has the details.")
    found: dict[str, Any] = json.loads(done.stdout)
    if "refusal" in found:
        raise Fixable(found["refusal"])
    return found
