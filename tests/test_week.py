"""A week with the team, on one Discord token and on Telegram. Run it with -s to read it."""

import json
import time

import pytest

from tests.memory import promote, recalled, write_up
from tests.samples import pdf
from tests.setups import OneToken, Telegram
from tests.speech import voice_note
from tests.standins.model import actions, fill, usage_limit, use
from tests.world import EVERY_SECOND, said, until

DECISION = "the newsletter is called Field Notes and goes out on Thursdays"
ISSUE = {"title": "Add a sign-up form", "body": "On the front page, with one field.", "labels": ["P2"]}
TRIAGE = {"reason": "It blocks the first issue.", "priority": "P1", "state": "agent-ready", "labels": []}
TRIAGE |= {"gaps": ["No wording for the button"], "specialist": "ux-designer", "brief": "Sketch the form."}
REPORT = {"decisions": ["Start small"], "dissent": [], "open_questions": ["Who reads the replies?"]}
REPORT |= {"action_items": [{"title": "Draft the first issue", "body": "About 600 words."}]}
CHEF = {"action": "create_agent", "agent_id": "chef", "display_name": "Chef", "tools": []}
CHEF |= {"description": "Plans meals", "body": "You plan the week's meals."}


def flush(request):
    if DECISION not in str(request.given["entries"]):
        return fill()
    concept = {"slug": "field-notes", "summary": "The newsletter", "quotes": [DECISION]}
    return fill(decisions=[{"text": "It is named Field Notes.", "quote": DECISION}], concepts=[concept])


class Week:
    def __init__(self, world, chat):
        self.world, self.chat, self.model = world, chat, world.model
        self.taps = 0
        memory = {"flush": flush, "write": write_up, "judge": promote}
        self.model.otherwise = lambda request: memory.get(request.agent, lambda _: "Will do.")(request)

    def chats(self):
        if isinstance(self.chat, Telegram):
            return [self.world.telegram.dm(bot) for bot in ("luna", "loid")]
        return list(self.world.discord.channels.values())

    def shown(self):
        return "\n".join(text for chat in self.chats() for text in said(chat))

    async def approve(self):
        """The newest card, wherever it is."""
        cards = [
            each for chat in self.chats() for each in chat.messages if "🔐" in each.content and each.buttons
        ]
        self.taps += 1
        await self.world.tap(cards[-1])

    async def night(self, *due):
        """A day goes by, and with it the time of these chores. The daemon is restarted for them."""
        for table, column in (("messages", "at"), ("transcripts", "used_at"), ("entries", "at")):
            self.world.sql(f"UPDATE {table} SET {column} = {column} - 86400")
        self.world.sql("UPDATE conversations SET awaits_until = awaits_until - 86400")
        if due:
            await self.daemon.stop()
            for chore in due:
                self.world.sql("UPDATE marks SET value = ? WHERE key LIKE ?", time.time(), f"chore.{chore}.%")
            self.daemon = await self.chat.start()
            await until(
                lambda: (
                    not self.world.sql(
                        "SELECT 1 FROM marks WHERE key LIKE 'chore%' AND value < ?", time.time()
                    )
                )
            )
            await self.world.quiet()

    async def monday(self):
        handoff = {"action": "handoff", "to": "content", "task": "Draft an opening from the survey."}
        self.model.script("research", "Readers want **short** issues: 7 in 10 say so." + actions(handoff))
        self.model.script("content", "Here is an opening: *Nobody wants a long letter.*")
        await self.chat.tell(
            f"@research I have decided that {DECISION}. What does this say?", ("survey.pdf", pdf("7 in 10"))
        )
        assert self.model.asked("research")[0].body["messages"][0]["content"][-2]["type"] == "document"
        assert "survey.pdf" in self.model.asked("content")[0].prompt
        await self.night("flush")

    async def tuesday(self):
        self.model.script("senior-pm", fill(**ISSUE, questions=[]), fill(**TRIAGE))
        await self.chat.tell("/pm-task add a sign-up form")
        await self.approve()
        await self.chat.tell("/triage 1")
        await self.approve()
        assert sorted(self.world.github.issues()[0].labels) == ["P1", "agent-running"]
        assert "Sketch the form." in self.model.asked("ux-designer")[0].prompt
        await self.night()

    async def wednesday(self):
        self.model.script(
            "senior-pm", fill(frame="How big a launch?", members=["content", "social"]), fill(**REPORT)
        )
        for member in ("content", "social"):
            self.model.script(
                member, fill(reply="Start small.", agrees=False), fill(reply="Agreed.", agrees=True)
            )
        await self.chat.tell("/squad-discuss the launch")
        await self.approve()
        assert [issue.title for issue in self.world.github.issues()][1:] == ["Draft the first issue"]
        await self.night()

    async def thursday(self):
        await self.chat.tell("@loid are you there?")
        here = self.world.telegram.dm("loid") if isinstance(self.chat, Telegram) else self.chat.channel
        await self.world.tell(here, "", voice=voice_note("Should I water the garden?"))
        assert "garden" in self.model.asked("loid")[-1].prompt.lower()
        reminder = {"action": "remind", "text": "Send the first issue", "at": "2099-01-01T09:00"}
        self.model.script(
            "luna", "I will." + actions(reminder), fill(message="Good morning. One card waits.")
        )
        await self.chat.tell("@luna remind me tomorrow to send it")
        self.world.sql("UPDATE schedules SET due_at = ?", time.time())
        await self.night("check-in", "compile")

    async def friday(self):
        assert "⏰ Send the first issue" in self.shown() and "Good morning." in self.shown()
        self.model.script("recruiter", "Here is the charter." + actions(CHEF))
        await self.chat.tell("@recruiter I need someone for meals")
        await self.daemon.kill()
        self.daemon = await self.chat.start()
        await self.approve()
        await self.chat.tell("@chef what is for dinner?")
        assert "You plan the week's meals." in self.model.asked("chef")[0].system
        await self.night()

    async def saturday(self):
        self.model.script("social", usage_limit(int(time.time()) + 3600), "Here is the post.")
        await self.chat.tell("@social announce it")
        assert self.shown().count("usage limit is reached") == 1 and "Here is the post." in self.shown()
        await self.night()

    async def sunday(self):
        await self.chat.tell("/new")
        await self.chat.tell("@teaching-prep what did I decide to call the newsletter?")
        assert "Field Notes" in recalled(self.model.requests[-1])
        assert self.world.sql("SELECT labels LIKE 'owner%' FROM jobs ORDER BY id DESC LIMIT 1") == [(1,)]


@pytest.mark.parametrize("setup", [OneToken, Telegram])
async def test_a_week(world, gh, whisper, setup):
    world.use_subscription()
    # Half a day away, so that only the test brings it on.
    morning = time.strftime("%H:%M", time.gmtime(time.time() + 43_200))
    world.configure(voice={"model": str(whisper), "language": "en"}, check_ins={"morning": morning})
    world.configure(owner={"timezone": "UTC"})
    world.constants["workflows.chores.TIMES"] = dict.fromkeys(("flush", "compile"), "0 0 29 2 *")
    world.constants["core.parking._PROBE_SECONDS"] = 0.5
    week = Week(world, chat := setup(world))
    week.daemon = await chat.start()

    try:
        for day in ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"):
            await getattr(week, day)()
    finally:
        for each in week.chats():
            print(
                "=" * 40, *(f"[{message.author}] {message.content}" for message in each.messages), sep="\n\n"
            )

    assert week.taps == 4 and not any(sign in week.shown() for sign in ("⚠️", "❌"))
    assert setup is OneToken or "New task" not in week.shown(), "with no thread to open, it would be an echo"
    assert world.sql("SELECT count(*) FROM jobs WHERE outcome IS NOT 'succeeded' AND lead IS NULL") == [(0,)]


async def test_a_week_in_direct_messages_alone(world):
    model, habit = world.model, "I never eat meat"
    world.configure(memory={"voice_profile": True})
    world.constants["workflows.chores.TIMES"] = {"compile": EVERY_SECOND}
    week = Week(world, chat := Telegram(world))
    await chat.start()
    model.script("voice", fill(traits=[{"trait": "Blunt", "quotes": [habit]}]))

    for day in range(6):
        news = f"The shed has {day} walls now"
        concept = {"slug": "the-shed", "summary": "The shed", "quotes": [news]}
        concepts = [concept, *[concept | {"quotes": ["Nobody said this"]}] * (day == 3)]
        model.script("flush", fill(concepts=concepts, notes=[{"text": "No meat.", "quote": habit}]))
        await chat.tell(f"{news}. {habit if day == 0 else ''}")
        await chat.tell("/flush")
        if day == 0:
            await until(lambda: world.sql("SELECT 1 FROM cards"))
            await chat.tell("/inbox")
            await week.approve()
        await week.night()
    for command in ("/voice-profile", "/new", "book somewhere for dinner"):
        await chat.tell(command)

    sunday = model.asked("luna")[-1]
    assert "No meat." in sunday.system and not recalled(sunday), "no word of the request leads to it"
    assert world.sql("SELECT count(*) FROM cards") == [(1,)], "the shed's five days wait together"
    world.sql("UPDATE marks SET value = value - 7 * 86400 WHERE key = 'gate.private'")
    await until(lambda: world.sql("SELECT count(*) FROM cards") == [(2,)])
    assert len(model.asked("write")[-1].given["quotes"]) == 5, "one invented quote spoils none of the rest"

    look = use("mcp__team__voice_profile")
    model.script("echo", look, "Sounds like you.", look, "There is none.")
    await chat.tell("@echo is this me?")
    assert "Blunt" in model.requests[-1].prompt
    model.script("luna", use("Read", file_path=str(world.home / "private/agents/luna/notes.md")), "Refused.")
    before, group = len(model.requests), world.telegram.add_group("Family")
    model.script("loid", "PASS")
    await world.tell(group, "@echo is this me? Am I blunt about meat?")
    await world.tell(group, "@luna what do you know about meat?")
    told = json.dumps([each.body for each in model.requests[before:]])
    assert "You may not read" in told and "There is no voice profile" in told
    assert not any(secret in told for secret in ("No meat.", habit, "Blunt"))

    # Two processes of one agent that start together each keep their own system prompt.
    await chat.tell("/new")
    before, club = len(model.requests), world.telegram.add_group("Club")
    model.script("loid", "PASS")
    await world.telegram.say(club, "@luna in the club")
    await world.telegram.say(chat.channel, "between us")
    await until(lambda: sum(each.agent == "luna" for each in model.requests[before:]) == 2)
    await world.quiet()
    shown = {"between us" in each.prompt: "No meat." in each.system for each in model.asked("luna")[-2:]}
    assert shown == {True: True, False: False}

    await chat.tell("/forget meat")
    await week.approve()
    assert world.files_holding("No meat.") == world.files_holding(habit) == []
