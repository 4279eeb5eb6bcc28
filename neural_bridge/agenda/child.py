"""The short-lived process that reads a calendar: `python child.py FIRST DAYS`, with the file on stdin.

It prints as JSON the occurrences on and around those days, which `layout` then narrows to the owner's zone.
"""

import json
import re
import signal
import sys
from collections import defaultdict
from datetime import date, timedelta
from typing import Any

import icalendar
import recurring_ical_events

_MAX_OCCURRENCES = 5_000
_MAX_OF_A_SERIES = 2_000
_SECONDS_A_SERIES = 1.0
# More than any two zones are apart.
_MARGIN = timedelta(days=2)
_EVENT = re.compile(
    r"^BEGIN:VEVENT\n(?:(?!(?:BEGIN|END):VEVENT).*\n)*+(?:END:VEVENT.*\n)?",
    re.MULTILINE | re.IGNORECASE,
)
_UID = re.compile(r"^UID[:;].*", re.MULTILINE | re.IGNORECASE)
_TIMING = re.compile(
    r"^(DTSTART|DTEND|DURATION|RDATE|RRULE|RECURRENCE-ID)([:;].*)", re.MULTILINE | re.IGNORECASE
)
_DAY = re.compile(r"[:,/](\d{8})")
_UNTIL = re.compile(r"UNTIL=(\d{8})")


class Refusal(Exception):
    """Its text is for the owner."""


def occurrences(data: bytes, first: date, days: int, patience: float = 0) -> dict[str, Any]:
    # Unfolded as bytes, since a fold may fall inside a character.
    text = re.sub(rb"\n[ \t]", b"", b"\n".join(data.splitlines())).decode("utf-8-sig", "replace")
    # The library takes `VEVENT ` for some other kind of component, and passes over it in silence.
    text = "".join(f"{line.rstrip()}\n" for line in text.strip().split("\n"))
    if text[:15].upper() != "BEGIN:VCALENDAR":
        raise Refusal("It is not an iCalendar file. Use the address or the export that ends in .ics.")
    if text[-14:].upper() != "END:VCALENDAR\n":
        raise Refusal("It is cut short.")
    # Reading it also teaches the library the calendar's own time zones.
    frame = icalendar.Calendar.from_ical(_EVENT.sub("", text).encode(), multiple=True)[0]
    series = defaultdict(list)
    for block in _EVENT.findall(text):
        series[uid[0] if (uid := _UID.search(block)) else block].append(block)
    start, stop = first - _MARGIN, first + timedelta(days) + _MARGIN
    events: list[dict[str, Any]] = []
    unreadable = 0
    for blocks in series.values():
        try:
            if any(may_fall(block, start, stop) for block in blocks):
                # Anyone can send an invitation, and its rule may take hours to work out.
                signal.setitimer(signal.ITIMER_VIRTUAL, patience * (1 + len(blocks) / 100))
                try:
                    events += _expanded(frame, blocks, start, stop)
                finally:
                    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        except Exception:  # noqa: BLE001 (the libraries raise all kinds, and one event must not hide the rest)
            unreadable += 1
        if len(events) > _MAX_OCCURRENCES:
            raise Refusal(f"It has more than {_MAX_OCCURRENCES:,} events on those days. Ask for fewer.")
    return {"events": events, "unreadable": unreadable}


def may_fall(block: str, start: date, stop: date) -> bool:
    """A quick look, which errs towards yes. A calendar holds years of past events, and parsing is slow."""
    timing = "\n".join(name + rest for name, rest in _TIMING.findall(block)).upper()
    days = [date.fromisoformat(day) for day in _DAY.findall(timing)]
    if not days or "THISANDFUTURE" in timing:
        return True
    if min(days) > stop:
        return False
    until = _UNTIL.findall(timing)
    if "DURATION" in timing or "RDATE" in timing or timing.count("RRULE") > len(until):
        return True
    # The last occurrence lasts as long as the first.
    length = max(days) - min(days)
    return max(days) >= start or any(date.fromisoformat(day) >= start - length for day in until)


def _expanded(frame: Any, blocks: list[str], start: date, stop: date) -> list[dict[str, Any]]:
    calendar = frame.copy()
    calendar.subcomponents = [icalendar.Event.from_ical(block.encode()) for block in blocks]
    first = calendar.subcomponents[0]["DTSTART"]
    # The library takes a time in an unknown zone as a local one.
    unknown_zone = "" if getattr(first.dt, "tzinfo", True) else first.params.get("TZID", "")
    # Google names a person's calendar by their address.
    owner = f"mailto:{frame.get('X-WR-CALNAME')}".lower()
    found = recurring_ical_events.of(calendar).between(start, stop)
    if len(found) > _MAX_OF_A_SERIES:
        raise OverflowError
    return [
        {
            "uid": str(event.get("UID", "")),
            "start": event["DTSTART"].dt.isoformat(),
            "end": event["DTEND"].dt.isoformat(),
            "title": str(event.get("SUMMARY", "")),
            "place": str(event.get("LOCATION", "")),
            "status": _status(event, owner),
            "unknown_zone": unknown_zone,
        }
        for event in found
        if str(event.get("STATUS")).upper() != "CANCELLED"
    ]


def _status(event: Any, owner: str) -> str:
    answers = [each.params.get("PARTSTAT", "").upper() for each in event.attendees if each.lower() == owner]
    if "DECLINED" in answers:
        return "declined"
    if str(event.get("TRANSP")).upper() == "TRANSPARENT":
        return "free"
    return "tentative" if str(event.get("STATUS")).upper() == "TENTATIVE" else ""


def _too_slow(*_: object) -> None:
    raise TimeoutError


if __name__ == "__main__":
    signal.signal(signal.SIGVTALRM, _too_slow)
    first, days = date.fromisoformat(sys.argv[1]), int(sys.argv[2])
    try:
        print(json.dumps(occurrences(sys.stdin.buffer.read(), first, days, patience=_SECONDS_A_SERIES)))
    except Refusal as refusal:
        print(json.dumps({"refusal": str(refusal)}))
