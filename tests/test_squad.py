"""`/squad-discuss`."""

import asyncio
import re
from collections import Counter

from tests.setups import Telegram
from tests.standins.model import Refuse, fill
from tests.test_backlog import thread_of
from tests.world import said, until

MEMBERS = ["research", "content", "social"]
FRAMING = fill(frame="Should we ship on Friday?", members=MEMBERS)
ITEM = {"title": "Add a --dry-run flag", "body": "So that it is safe to try."}
REPORT = fill(decisions=["Ship"], dissent=["Social: too soon"], open_questions=["Who?"], action_items=[ITEM])


def round_of(request):
    return int(re.findall(r"This is round (\d)", request.prompt)[-1])


def view(request, *waits, agrees=True):
    return fill(*waits, reply=f"{request.agent}'s view {round_of(request)}", agrees=agrees)


async def test_rounds_run_side_by_side_and_a_crash_repeats_no_finished_turn(world, gh):
    model, all_asked = world.model, asyncio.Event()
    model.script("senior-pm", FRAMING, REPORT)
    model.script(
        "social", lambda request: view(request, all_asked), lambda request: view(request, asyncio.Event())
    )
    model.otherwise = lambda request: view(request, all_asked)
    daemon = await world.start("senior-pm", *MEMBERS)

    await world.discord.say(world.discord.general, "/squad-discuss the launch date")
    await until(lambda: all(map(model.asked, MEMBERS)))
    all_asked.set()
    await until(lambda: len(said(thread_of(world))) >= 6 and len(model.asked("social")) == 2)
    await until(lambda: {"research's view 2", "content's view 2"} <= set(said(thread_of(world))))
    await daemon.kill()
    await world.start()
    await until(world.cards)
    await world.tap(world.cards()[0])

    thread = thread_of(world)
    assert Counter(each.agent for each in model.requests) == {
        "senior-pm": 2,
        "research": 2,
        "content": 2,
        "social": 3,
    }
    for member in MEMBERS:
        assert said(thread, member) == [f"{member}'s view 1", f"{member}'s view 2"]
    assert "Should we ship on Friday?" in model.asked("research")[0].prompt
    assert (
        "social's view 1" in model.asked("research")[1].prompt
        and "social's view 2" in model.requests[-1].prompt
    )
    [report] = (world.home / "reports").iterdir()
    assert all(part in report.read_text() for part in ("Ship", "Social: too soon", "Who?", ITEM["title"]))
    assert [issue.title for issue in world.github.issues()] == ["Add a --dry-run flag"]
    assert said(world.discord.general) == ["👥 Squad: the launch date"]


async def test_a_failing_member_is_shown_the_owner_is_heard_and_three_rounds_are_the_most(world):
    model, interjected = world.model, asyncio.Event()
    model.script("senior-pm", FRAMING, "Noted.", REPORT)
    refusal = Refuse(400, "invalid_request_error", "No.")
    model.script("research", view, lambda request: view(request, interjected))
    model.otherwise = lambda request: (
        refusal if request.agent == "social" else view(request, agrees=round_of(request) < 3)
    )
    await world.start("senior-pm")

    await world.discord.say(world.discord.general, "/squad-discuss the launch date")
    await until(lambda: len(model.asked("research")) == 2)
    await world.discord.say(thread_of(world), "mind the holiday")
    await until(lambda: "Noted." in said(thread_of(world)))
    interjected.set()
    await until(world.cards)

    assert [round_of(model.asked(member)[-1]) for member in MEMBERS] == [3, 3, 1]
    assert "mind the holiday" in model.asked("research")[2].prompt
    assert "⚠️ The squad goes on without Social." in said(thread_of(world))


async def test_stop_ends_the_squad_and_all_its_turns(world):
    world.model.script("senior-pm", FRAMING)
    world.model.otherwise = lambda request: view(request, asyncio.Event())
    chat = Telegram(world)
    await chat.start()
    await chat.send("/squad_discuss the launch date")
    await until(lambda: len(world.model.requests) == 4)

    await chat.press("Stop")

    assert world.sql("SELECT outcome FROM jobs WHERE id != 2") == [("stopped",)] * 4
    assert len(world.model.requests) == 4 and not (world.home / "reports").exists()


async def test_a_topic_that_is_only_a_file_gets_a_thread_too(world):
    await world.start("senior-pm")

    await world.discord.say(world.discord.general, "/squad-discuss", files=[("plan.md", b"Ship on Friday.")])

    await until(lambda: world.model.requests)
    assert thread_of(world).name == "👥 Squad" and "Ship on Friday." in world.model.requests[0].prompt
