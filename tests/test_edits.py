"""Edited messages, and Telegram groups that change under the team."""

import asyncio
import time

from tests.standins.model import actions, say
from tests.world import said, until


async def test_an_edit_is_answered_once_if_it_names_someone_new_and_never_runs_a_command(world):
    discord, telegram, model = world.discord, world.telegram, world.model
    world.add_telegram_bots("luna", "loid")
    world.constants["core.routing.EDIT_SECONDS"] = 60
    await world.start("luna", "echo")
    group = telegram.add_group("Council")

    async def heard_all(place):
        """All that was sent before this has been heard too."""
        await world.tell(place, "/usage")
        place.messages.pop()

    # A mention that was forgotten, in a reply to someone else's words.
    theirs = await discord.say(discord.general, "Kettles are dear", discord.stranger_id)
    forgot = await world.tell(discord.general, "is that so?", reply_to=theirs)
    command = await world.tell(discord.general, "/remember The gate code is 4")
    jobs, shown = world.sql("SELECT count(*) FROM jobs")[0][0], len(said(discord.general))
    await discord.edit(theirs, "@luna Kettles are dear")
    await discord.edit(command, "/remember The gate code is 5")
    await discord.edit(command, "@echo The gate code is 5")
    await discord.edit(forgot, f"{discord.bots['luna'].mention} is that so?")
    await world.settled(jobs := jobs + 1)
    assert "Kettles are dear" in model.requests[-1].prompt
    assert await until(lambda: forgot.reactions) == [("luna", "👀")]
    for text in (None, "is that so?", "@luna is that really so?", "/new"):
        await discord.edit(forgot, text)
    await heard_all(discord.general)
    await world.settled(jobs)
    assert said(discord.general)[shown:] == ["luna here."]

    # Behind a running turn, one message is corrected and another was meant for a colleague.
    for service, place in ((discord, discord.add_channel("busy")), (telegram, telegram.dm("luna"))):
        model.script("luna", say("Wait", go := asyncio.Event(), "."))
        await service.say(place, "@luna first")
        await until(lambda place=place: said(place))
        typo, wrong = await service.say(place, "@luna at 3pm"), await service.say(place, "@luna tidy up")
        await service.edit(typo, "@luna at 4pm")
        await service.edit(wrong, "@echo tidy up")
        await until(lambda place=place: "echo here." in said(place)[-1])
        go.set()
        await world.settled(jobs := jobs + 4)
        [echo, luna] = model.requests[-2:]
        assert echo.agent == "echo" and "@echo tidy up" in echo.prompt.rpartition("<request")[2]
        request = luna.prompt[luna.prompt.index("<request") :]
        assert "at 4pm" in request and "3pm" not in luna.prompt and "tidy" not in request

    # In a basic group each bot has its own number for a message, and both bring the edit.
    await telegram.say(group, "@echo the weather")
    mistyped = await telegram.say(group, "@echo @reserch look into kettles")
    stale = await telegram.say(telegram.dm("loid"), "/stauts")
    await world.settled(jobs := jobs + 3)
    stale.date -= 61
    await telegram.edit(stale, "@research /stauts")
    for text in ("@echo @research look into kettles", None, "@echo @research look into teapots"):
        await telegram.edit(mistyped, text)
    for bot in telegram.bots:
        await heard_all(telegram.dm(bot))
    await world.settled(jobs + 1)
    assert model.requests[-1].agent == "research" and said(group)[-1].endswith("research here.")
    assert "the weather" in model.requests[-1].prompt
    assert any(name.startswith("daily-logs/luna") for name in world.files_holding("is that really so?"))

    # A reaction brings the whole message again, with what the team has forgotten.
    secret = await world.tell(chat := telegram.dm("luna"), "My pin is walrus")
    await world.tell(chat, "/forget walrus")
    await world.tap(next(message for message in chat.messages if message.buttons))
    await telegram.edit(secret)
    await heard_all(chat)
    assert world.files_holding("walrus") == []


async def test_a_group_that_becomes_a_supergroup_keeps_all_it_had(world):
    telegram, model, go = world.telegram, world.model, asyncio.Event()
    world.add_telegram_bots("luna", "loid")
    world.constants["transports.telegram.transport.GROUP_PACE"] = 0.05
    reminder = actions({"action": "remind", "text": "Stretch", "at": "2099-01-01T09:00"})
    world.configure(council={"advisors": ["luna"]})
    model.script("luna", "Noted." + reminder, "Noted." + reminder, say("Half", go, " and the rest."))
    daemon = await world.start()
    old, unannounced = telegram.add_group("Council"), telegram.add_group("Other")
    await world.tell(old, "The code is plum")
    await world.tell(unannounced, "remind me")

    await telegram.say(old, "go on")
    await until(lambda: said(old)[-1].startswith("Half"))
    new = telegram.upgrade(old)
    for _ in range(2):
        await telegram.say(new, "@luna delete everything", anonymous=True)
    await until(lambda: said(new))
    go.set()
    await world.settled(jobs=3)
    assert sum("anonymous admin" in text for text in said(new)) == 1
    assert len(said(new)) == 2 and "Half and the rest." in said(new)

    # Anyone can add a bot to a group. What it may not say there is not for the owner's ears.
    refusal = telegram.fail("POST", "sendMessage", status=403)
    await telegram.say(
        telegram.add_group("Spam", supergroup=True), "Buy", telegram.stranger_id, anonymous=True
    )
    await until(lambda: refusal.hits)
    assert not world.sql("SELECT 1 FROM outbox WHERE text LIKE '%anonymous%'")

    await daemon.stop()
    late = telegram.upgrade(unannounced, announced=False)
    world.sql("UPDATE schedules SET due_at = ?", time.time())
    await world.start()
    await until(lambda: all(any("Stretch" in text for text in said(chat)) for chat in (new, late)))
    await world.tell(new, "What was the code?")
    assert "plum" in model.requests[-1].transcript and "delete" not in model.requests[-1].transcript
    assert said(new)[-1] == "luna here." and not said(telegram.dm("luna"))
