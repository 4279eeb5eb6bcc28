"""Occurrences as days of text, in the owner's zone, with their conflicts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from neural_bridge.config import Owner
from neural_bridge.markdown import printable

_MAX_NAMED = 3


@dataclass(slots=True)
class _Event:
    """Its times are seconds since the epoch: on the night that the clocks go back, wall times repeat."""

    start: float
    end: float
    all_day: bool
    busy: bool
    title: str
    remarks: str
    conflicts: list[str] = field(default_factory=list)


def agenda(occurrences: Iterable[Mapping[str, str]], owner: Owner, first: date, days: int) -> str:
    # An invitation may be on two of the owner's calendars.
    unique = {}
    for each in occurrences:
        event = _event(each, owner)
        unique[each["uid"], event.start, event.end, event.title] = event
    events = sorted(unique.values(), key=lambda event: (event.start, event.end))
    _mark_conflicts(events)
    lines = [f"Times are in {owner.zone}."]
    for day in (first + timedelta(number) for number in range(days)):
        dawn, dusk = (_moment(each.isoformat(), owner) for each in (day, day + timedelta(1)))
        today = [each for each in events if each.start < dusk and (each.end > dawn or each.start >= dawn)]
        lines.append(f"{day:%a %Y-%m-%d}" + ("" if today else ": nothing"))
        lines += (_line(event, day, owner) for event in sorted(today, key=lambda event: not event.all_day))
    return "\n".join(lines)


def _moment(text: str, owner: Owner) -> float:
    """A date, or a time with no zone, means the same on the owner's own clock."""
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=owner.zone)).timestamp()


def _event(occurrence: Mapping[str, str], owner: Owner) -> _Event:
    title, place, zone = (
        " ".join(printable(occurrence[key]).split())[:200] for key in ("title", "place", "unknown_zone")
    )
    all_day, status = "T" not in occurrence["start"], occurrence["status"]
    remarks = (
        place and f" at {place}",
        status and f" ({status})",
        zone and f" (time as written, in the unknown zone {zone})",
    )
    return _Event(
        *(_moment(occurrence["start"], owner), _moment(occurrence["end"], owner), all_day),
        busy=not all_day and status not in ("free", "declined"),
        title=title or "(no title)",
        remarks="".join(remarks),
    )


def _mark_conflicts(events: list[_Event]) -> None:
    going_on: list[_Event] = []
    for event in (each for each in events if each.busy and each.end > each.start):
        going_on = [other for other in going_on if other.end > event.start]
        for other in going_on[: _MAX_NAMED + 1]:
            event.conflicts.append(other.title)
            other.conflicts.append(event.title)
        going_on.append(event)


def _line(event: _Event, day: date, owner: Owner) -> str:
    start, end = owner.local(event.start), owner.local(event.end)
    if event.all_day:
        last = end.date() - timedelta(1)
        when = "all day" + (f" (through {last:%a %m-%d})" if last > day else "")
    else:
        form = "%H:%M" if start.utcoffset() == end.utcoffset() else "%H:%M %Z"
        ends = (format(each, form if each.date() == day else f"%a %m-%d {form}") for each in (start, end))
        when = " to ".join(dict.fromkeys(ends))
    others = ", ".join(event.conflicts[:_MAX_NAMED]) + " and more" * (len(event.conflicts) > _MAX_NAMED)
    return f"- {when}: {event.title}{event.remarks}" + (f" [CONFLICT with {others}]" if others else "")
