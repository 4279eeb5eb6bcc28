"""Reminders, scheduled tasks, check-ins and the voice profile: the team speaks first."""

import json
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from neural_bridge.config import Owner
from neural_bridge.core import scheduler
from neural_bridge.model import CLEAN, Conversation
from neural_bridge.store import Store
from neural_bridge.store.schedules import Schedule
from tests.setups import SETUPS, Terminal
from tests.standins.model import actions, fill, search_results, usage_limit, use
from tests.world import said, until

DENVER = ZoneInfo("America/Denver")


def remind(text, **when):
    return {"action": "remind", "text": text, **when}


@pytest.mark.parametrize(
    "changeover", [datetime(2027, 3, 14, tzinfo=DENVER), datetime(2027, 11, 7, tzinfo=DENVER)]
)
def test_daily_times_fire_once_on_both_changeover_days(changeover, tmp_path, monkeypatch):
    store, owner = Store(tmp_path / "state.db"), Owner(timezone="America/Denver")
    now = start = (changeover - timedelta(days=1)).timestamp()
    for cron in ("30 1 * * *", "30 2 * * *", "0 9 * * *"):
        due = scheduler.next_time(cron, start, owner)
        store.schedules.add(Schedule(Conversation("discord", "1"), "luna", cron, False, cron, due, CLEAN))
    monkeypatch.setattr(time, "time", lambda: now)
    fired = []

    while (now := now + 300) < (changeover + timedelta(days=2)).timestamp():
        scheduler.Scheduler(store, owner, None, (), {}, ()).fire()
        fired += [f"{owner.local(now):%d %H:%M}" for _ in store.outbox.waiting()[len(fired) :]]

    days = [f"{changeover + timedelta(days=offset):%d}" for offset in (-1, 0, 1)]
    expected = [f"{day} {at}" for day in days for at in ("01:30", "02:30", "09:00")]
    assert fired == [each.replace("14 02:30", "14 03:00") for each in expected]


@pytest.mark.parametrize("setup", SETUPS[1:])
async def test_a_reminder_that_fell_due_during_downtime_fires_once_and_can_be_snoozed(world, setup):
    world.configure(owner={"timezone": "America/Denver"})
    wanted = [remind("Call the dentist", at="2099-03-05T09:00"), remind("Stretch", cron="0 15 29 2 *")]
    world.model.script("luna", "Will do." + actions(*wanted))
    chat = setup(world)
    daemon = await chat.start()
    await chat.tell("@luna remind me")
    await chat.tell("/schedules")
    assert "Reminder 1 is set for Thu 5 Mar 2099, 09:00" in chat.posts()[1][1]
    assert "Stretch" in chat.posts()[2][1] and "then at 15:00 on" in chat.posts()[2][1]
    assert world.sql("SELECT due_at FROM schedules WHERE id = 1")[0] == (
        datetime(2099, 3, 5, 9, tzinfo=DENVER).timestamp(),
    )

    await daemon.stop()
    world.sql("UPDATE schedules SET due_at = ?", time.time() - 9 * 86_400)
    await chat.start()
    await until(lambda: len(world.sql("SELECT 1 FROM schedules")) == 1)
    await chat.tell("/schedules cancel 2")
    await (chat.tell("/snooze 1h") if setup is Terminal else chat.press("In an hour"))

    rung = [text for _, text in chat.posts() if text.startswith("⏰")] if setup is not Terminal else None
    assert world.sql("SELECT count(*) FROM outbox WHERE text LIKE '⏰%'") == [(2,)]
    assert (len(rung) == 2 and "Snoozed until" in str(rung)) if rung else "This was due" in chat.runs[-2].out
    [(due, cron)] = world.sql("SELECT due_at, cron FROM schedules")
    assert abs(due - time.time() - 3600) < 120 and not cron and len(world.model.requests) == 1


async def test_a_task_is_a_real_turn_and_takes_a_tap_after_outside_text(world):
    model, general = world.model, world.discord.general
    task = {"action": "schedule_task", "text": "Check the kettle prices", "cron": "0 8 29 2 *"}
    wrong = [
        remind("Too late", at="2001-01-01T09:00"),
        remind("Nag", cron="* * * * *"),
        remind("No", cron="0 0 31 2 *"),
    ]
    model.script(
        "research", use("WebSearch", query="kettles"), "Setting." + actions(task, *wrong), "Still dear."
    )
    model.script(None, search_results("Kettles.", "https://example.org/kettles"))
    await world.start("research")

    await world.tell(general, "@research watch kettles")
    assert world.sql("SELECT * FROM schedules") == [] and said(general)[1].count("❌") == 3
    await world.tap(world.cards()[0])
    world.sql("UPDATE schedules SET due_at = 1")
    await world.tell(general, "/status")
    await until(lambda: "Still dear." in said(general))

    assert "Check the kettle prices" in model.requests[-1].prompt and "WebSearch" in model.requests[-1].tools
    assert world.sql("SELECT labels FROM jobs ORDER BY id DESC LIMIT 1") == [("outside team",)]
    assert world.sql("SELECT due_at FROM schedules")[0][0] > time.time()


async def test_luna_checks_in_may_stay_silent_and_knows_what_she_sent(world):
    model, today = world.model, datetime.now(DENVER)
    event = f"UID:1\r\nSUMMARY:Budget review\r\nDTSTART;VALUE=DATE:{today:%Y%m%d}\r\nRRULE:FREQ=DAILY"
    (calendar := world.folder / "me.ics").write_text(
        f"BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\n{event}\r\nEND:VEVENT\r\nEND:VCALENDAR"
    )
    world.configure(owner={"timezone": "America/Denver"}, check_ins={"morning": "7:30am", "evening": "18:00"})
    world.configure(calendar=str(calendar))
    world.add_telegram_bots("luna")
    model.script("luna", fill(message=""), fill(message="1. Dentist\n2. Budget review"))
    await world.cli("status")
    for chore in ("evening.0 18 * * *", "morning.30 7 * * *"):
        world.sql("INSERT INTO marks VALUES (?, ?)", f"chore.check-in.{chore}", time.time() + 10**6)
    dm = world.telegram.dm("luna")

    for calls, kind in enumerate(("evening", "morning"), 1):
        assert said(dm) == []
        world.sql("UPDATE marks SET value = ? WHERE key LIKE ?", time.time() - 60, f"chore.check-in.{kind}%")
        daemon = await world.start(*["senior-pm"] * (calls == 1))
        await until(lambda calls=calls: len(model.requests) == calls)
        await world.quiet()
        await (daemon.stop() if calls == 1 else world.tell(dm, "move the second one"))

    assert "Budget review" in model.requests[0].prompt and "morning check-in" in model.requests[1].prompt
    assert said(dm) == ["1. Dentist\n2. Budget review", "luna here."]
    assert "2. Budget review" in json.dumps(model.requests[2].body["messages"])


async def test_echo_keeps_a_voice_profile_from_the_owners_own_words_only_if_asked(world):
    model, general, look = world.model, world.discord.general, use("mcp__team__voice_profile")
    model.script("echo", look, "There is none.", look, "Sounds like you.")
    model.script("content", look, "A draft.")
    traits = [
        {"trait": "Opens with “Right”", "quotes": ["Right, onwards"]},
        {"trait": "Rhymes", "quotes": ["moon June"]},
    ]
    model.script("voice", fill(traits=traits))
    assert (await world.cli("ask", "echo", "Right, onwards. Is this me?")).code == 0
    assert "voice_profile: true" in model.requests[-1].prompt
    world.configure(memory={"voice_profile": True})
    world.constants["memory.voice.NEW_MESSAGES"] = 3
    world.run_every_second("voice-profile")
    await world.start("luna")

    await world.tell(world.discord.dm("luna"), "a private thought")
    await world.tell(general, "@luna Right, lunch.")
    await until((world.home / "knowledge/voice.md").exists)
    await world.tell(general, "@echo is this me?")
    await world.tell(general, "@content write a post")

    assert model.asked("voice")[0].given["messages"] == ["@luna Right, lunch.", "Right, onwards. Is this me?"]
    for agent in ("echo", "content"):
        assert (
            "“Right, onwards”" in model.asked(agent)[-1].prompt
            and "Rhymes" not in model.asked(agent)[-1].prompt
        )


async def test_what_the_terminal_schedules_reaches_the_phone_and_a_limit_it_hits_is_told_when_it_matters(
    world,
):
    model = world.model
    world.use_subscription()
    world.add_telegram_bots("luna")
    task = {"action": "schedule_task", "text": "Plan the week", "at": "2099-01-01T09:00"}
    wanted = actions(remind("Old one", at="2099-01-01T09:00"), remind("New one", at="2099-01-01T09:01"), task)
    model.script("luna", "Hello.", "Will do." + wanted, usage_limit(int(time.time()) + 86_400))
    await world.start()
    await world.tell(dm := world.telegram.dm("luna"), "hello")
    assert "only while the daemon" in (await world.cli("ask", "luna", "remind me")).out

    world.sql("UPDATE schedules SET due_at = ? + id", time.time() - 10)
    await world.cli("ask", "luna", "/help")
    await until(lambda: len(said(dm)) == 3 and world.sql("SELECT 1 FROM marks WHERE key LIKE '%resets-at'"))
    assert said(dm)[1:] == ["⏰ Old one", "⏰ New one"] and "Plan the week" in model.requests[-1].prompt
    for text in ("/snooze 10", "/snooze 2h", "are you there?"):
        await world.telegram.say(dm, text)

    await until(lambda: "usage limit is reached" in said(dm)[-1])
    [(text, due)] = world.sql("SELECT text, due_at FROM schedules")
    assert text == "New one" and due > time.time() + 3600
