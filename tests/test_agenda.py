"""Luna's agenda, from an iCalendar URL and a file."""

import random
from datetime import date, timedelta

import pytest

from neural_bridge.agenda import child, layout
from neural_bridge.config import Owner
from tests.standins.model import use

DENVER = "TZID=America/Denver"
# As Outlook writes a zone that only this file defines.
CUSTOM_ZONE = """BEGIN:VTIMEZONE
TZID:Customized Time Zone
BEGIN:STANDARD
DTSTART:16010101T000000
TZOFFSETFROM:+0530
TZOFFSETTO:+0530
END:STANDARD
END:VTIMEZONE
"""


def event(title, *lines, uid=None):
    return "\n".join(["BEGIN:VEVENT", f"UID:{uid or title}", f"SUMMARY:{title}", *lines, "END:VEVENT\n"])


def at(start, end, zone=DENVER):
    return f"DTSTART;{zone}:2027{start}00\nDTEND;{zone}:2027{end}00"


def calendar(*parts):
    return f"BEGIN:VCALENDAR\nVERSION:2.0\nX-WR-CALNAME:sam@example.org\n{''.join(parts)}END:VCALENDAR\n"


def days(data, first, count=1):
    found = child.occurrences(data, first, count)
    return layout.agenda(found["events"], Owner(timezone="America/Denver"), first, count).split("\n")[1:]


WORK = calendar(
    CUSTOM_ZONE,
    event("Standup", at("0104T0900", "0104T0930"), "RRULE:FREQ=DAILY", f"EXDATE;{DENVER}:20270314T090000"),
    event(
        "Late standup", at("0316T1100", "0316T1130"), f"RECURRENCE-ID;{DENVER}:20270316T090000", uid="Standup"
    ),
    event("London", at("0301T1500", "0301T1600", "TZID=Europe/London"), "RRULE:FREQ=WEEKLY;COUNT=3"),
    event("Mumbai", at("0315T2130", "0315T2200", "TZID=Customized Time Zone")),
    event("Dropped", at("0315T0900", "0315T1000"), "STATUS:CANCELLED"),
    event("Sales", at("0315T0900", "0315T1000"), "ATTENDEE;PARTSTAT=DECLINED:mailto:Sam@example.org"),
    event("Broken", "DTSTART:20270315T090000Z", "RRULE:FREQ=SOMETIMES"),
    event("Spam", "DTSTART:20000101T000000Z", "RRULE:FREQ=SECONDLY"),
)
HOME = calendar(
    event("Trip", "DTSTART;VALUE=DATE:20270313", "DTEND;VALUE=DATE:20270315"),
    event("Night train", "DTSTART:20270314T060000Z", "DURATION:PT5H"),
    event("Dentist", "DTSTART:20270316T111500", "DTEND:20270316T120000", r"LOCATION:Elm St\, 2\nSun 2027"),
)


async def test_luna_reads_the_days_and_their_conflicts_only_where_the_owner_alone_reads(world, site):
    secret, file = "/ical/private-0123456789abcdef/basic.ics", world.folder / "user/home.ics"
    site.pages[secret] = WORK
    file.write_text(HOME)
    world.env["WORK_CALENDAR"] = site.url.replace("https", "webcal") + secret
    sources = ["${WORK_CALENDAR}", "~/home.ics", f"{site.url}/signed-out"]
    world.configure(owner={"timezone": "America/Denver"}, calendar=sources)
    await world.start("luna")
    look = use("mcp__team__agenda", start="2027-03-13", days=4)

    world.model.script("luna", look, "Not here.", look, "Busy.")
    await world.tell(world.discord.general, "@luna my week?")
    assert "others may read here" in world.model.requests[-1].prompt and site.visits == []
    await world.tell(world.discord.dm("luna"), f"my week, from {site.url}{secret}?")

    assert world.model.requests[-1].prompt.startswith("""\
Incomplete: Calendar 3 could not be read. It is not an iCalendar file. Use the address or the export that \
ends in .ics.
Incomplete: Events left out as malformed or too frequent: 2.
Times are in America/Denver.
Sat 2027-03-13
- all day (through Sun 03-14): Trip
- 09:00 to 09:30: Standup
- 23:00 MST to Sun 03-14 05:00 MDT: Night train
Sun 2027-03-14
- all day: Trip
- Sat 03-13 23:00 MST to 05:00 MDT: Night train
Mon 2027-03-15
- 09:00 to 09:30: Standup [CONFLICT with London]
- 09:00 to 10:00: London [CONFLICT with Standup]
- 09:00 to 10:00: Sales (declined)
- 10:00 to 10:30: Mumbai
Tue 2027-03-16
- 11:00 to 11:30: Late standup [CONFLICT with Dentist]
- 11:15 to 12:00: Dentist at Elm St, 2 Sun 2027 [CONFLICT with Late standup]""")
    assert world.sql("SELECT labels FROM jobs") == [("owner team",), ("outside private",)]
    assert "private-0123" not in world.model.requests[-1].transcript + world.logs()


async def test_without_a_calendar_luna_learns_what_to_configure(world):
    world.model.script("luna", use("mcp__team__agenda"))

    await world.cli("ask", "luna", "today?")

    assert "under `calendar` in config.yaml" in world.model.requests[-1].prompt
    assert world.sql("SELECT labels FROM jobs") == [("owner team",)]


def test_a_file_as_programs_save_it_reads_the_same():
    clean = calendar(event("Café", at("0315T0900", "0315T1000"))).encode()
    folded = clean.replace("é".encode(), b"\xc3\n \xa9").replace(b"DTSTART;", b"DTST\n\tART;")
    lower = clean.replace(b"BEGIN:VEVENT", b"begin:vevent").replace(b"DTEND", b"dtend")

    for data in (
        clean,
        b"\xef\xbb\xbf" + folded.replace(b"\n", b"\r\n"),
        lower,
        clean.replace(b"\n", b"\r"),
        clean.replace(b"\n", b"\n\n"),
        clean.replace(b"\n", b" \r\n"),
    ):
        assert days(data, date(2027, 3, 15)) == ["Mon 2027-03-15", "- 09:00 to 10:00: Café"]
    assert "unknown zone Mars" in days(clean.replace(b"America/Denver", b"Mars"), date(2027, 3, 15))[1]
    with pytest.raises(child.Refusal, match="cut short"):
        days(clean[:-20], date(2027, 3, 15))


def test_the_quick_look_never_hides_an_occurrence(monkeypatch):
    chance, first = random.Random(6), date(2027, 3, 15)

    def day(around):
        return f"{first + timedelta(around + chance.randint(-25, 25)):%Y%m%d}T090000Z"

    def series(number):
        start, end = sorted([day(-15), day(-15)])
        rules = ["", "RRULE:FREQ=WEEKLY;COUNT=4", f"RRULE:FREQ=WEEKLY;UNTIL={day(0)}", f"RDATE:{day(0)}"]
        moved = event("Moved", f"DTSTART:{day(0)}", f"RECURRENCE-ID:{start}", uid=str(number))
        length = chance.choice([f"DTEND:{end}", "DURATION:P9D", ""])
        return event(str(number), f"DTSTART:{start}", length, chance.choice(rules)) + moved * (
            number % 4 == 0
        )

    data = calendar(*map(series, range(300))).encode()
    quick = days(data, first, 3)
    monkeypatch.setattr(child, "may_fall", lambda *_: True)

    assert quick == days(data, first, 3) and len(quick) > 100
