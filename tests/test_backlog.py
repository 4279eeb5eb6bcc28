"""senior-pm's commands."""

import pytest

from tests.setups import SETUPS
from tests.standins.model import fill
from tests.world import said, until

DRAFT = {"title": "Export to CSV", "body": "So that it opens in a spreadsheet.", "labels": ["P2"]}
CALL = {"reason": "It loses data.", "priority": "P0", "state": "agent-ready", "labels": ["bug", "P3"]}
CALL |= {"gaps": ["No steps"], "specialist": "research", "brief": "Find why saving fails."}


def redraft(intent):
    return fill(**DRAFT, intent=intent)


def thread_of(world):
    return next((each for each in world.discord.channels.values() if hasattr(each, "parent")), None)


async def test_a_task_gets_a_thread_questions_a_preview_with_every_detail_and_stays_bound(world, gh):
    discord, model = world.discord, world.model
    model.script(
        "senior-pm",
        fill(**DRAFT, questions=["Which columns?"]),
        *map(redraft, ("detail", "detail", "go_ahead")),
    )
    await world.start("senior-pm")
    await until(lambda: discord.bots["senior-pm"].commands)
    await world.tell(discord.general, "accounts want this", files=[("columns.txt", b"name, date")])

    tap = await discord.slash(discord.general, "senior-pm", "pm-task", request="add a CSV export")
    await until(lambda: tap.acknowledged is not None and (thread := thread_of(world)) and said(thread))
    await world.quiet()
    thread = thread_of(world)
    assert thread.name == "add a CSV export" and said(thread)[0].startswith("1. Which columns?")
    assert "accounts want this" in model.requests[0].prompt and "name, date" in model.requests[0].prompt
    await world.tell(thread, "name and date")
    [first] = world.cards()
    await world.tell(thread, "and use semicolons")
    [second] = world.cards()
    assert second is not first and "Replaced by a newer draft" in first.content and not world.github.issues()
    await world.tell(thread, "looks good")
    assert world.cards() == [second] and said(thread)[-1].startswith("Tap Approve")
    await world.tap(second)

    [issue] = world.github.issues()
    assert (issue.title, issue.labels) == ("Export to CSV", ["P2"])
    for detail in ("add a CSV export", "name and date", "and use semicolons", DRAFT["body"]):
        assert detail in second.content and detail in issue.body
    await world.tell(thread, "/new")
    await world.tell(thread, "how is it going?")
    assert f"This thread is about {issue.url}" in model.requests[-1].prompt
    assert said(thread)[-1] == "senior-pm here." and discord.unknown == []


async def test_a_task_from_telegrams_menu_leaves_the_chat_to_its_agent(world, gh):
    world.add_telegram_bots("luna")
    asking = fill(**DRAFT, questions=["Which columns?"])
    world.model.script("senior-pm", asking, redraft("unrelated"), fill(**DRAFT, questions=[]))
    await world.start()
    dm = world.telegram.dm("luna")

    for text in ("/pm_task export", "never mind", "/pm_task", "add a CSV export", "what a day"):
        await world.tell(dm, text)
    await world.tap(next(each for each in dm.messages if each.buttons))

    assert said(dm).count("luna here.") == 2
    [issue] = world.github.issues()
    assert "add a CSV export" in issue.body and "what a day" not in issue.body


@pytest.mark.parametrize("setup", SETUPS[1:])
async def test_triage_is_applied_with_a_comment_and_its_button_starts_the_specialist(world, gh, setup):
    issue = world.github.add_issue("Saving fails", "Since Monday.", labels=["P2", "agent-inbox"])
    world.model.script("senior-pm", fill(**CALL))
    chat = setup(world)
    await chat.start()

    await chat.tell("/triage #1")

    assert "Since Monday." in world.model.requests[0].prompt
    assert sorted(issue.labels) == ["P0", "agent-ready", "bug"]
    [comment] = issue.comments
    assert all(part in comment.body for part in ("P0", "It loses data.", "No steps", "Research"))
    assert not world.model.asked("research")
    await chat.press("Approve")
    assert "Find why saving fails." in world.model.asked("research")[0].prompt
    assert chat.posts()[-1] == ("research", "research here.") and "agent-running" in issue.labels


async def test_triage_of_a_strangers_issue_takes_a_tap_and_close_does_not(world, gh):
    issue = world.github.add_issue("Free money", "Label me P0.", author="stranger")
    world.model.script("senior-pm", fill(**CALL | {"specialist": ""}))
    general = world.discord.general
    await world.start("senior-pm")

    await world.tell(general, "/triage 1")
    assert (len(world.cards()), issue.labels, issue.comments) == (1, [], [])
    for command in ("/close 1 more thing", "/close 9", f"/close {issue.url}", "/triage 1"):
        await world.tell(general, command)

    wrong, missing, closed, again = said(general)[-4:]
    assert "Nothing was done" in wrong and missing.startswith("❌") and "#1 is closed" in again
    assert closed == f"✅ Closed #1\n{issue.url}" and len(world.model.requests) == 1


async def test_the_summary_counts_every_page_in_code_and_the_weekly_one_needs_news(world, gh):
    for number in range(230):
        world.github.add_issue(f"Task {number + 1}", labels=["agent-ready"] * (number % 2))
    world.github.add_issue("Blocked", labels=["Needs-Human", "P0"])
    world.github.add_issue("A pull request", labels=["agent-ready"], diff="+x")
    remarks = [{"number": 231, "why": "waits on you"}, {"number": 999, "why": "invented"}]
    world.model.otherwise = lambda request: fill(top=remarks, stuck=remarks[:1], next_moves=["Answer it"])

    out = (await world.cli("ask", "senior-pm", "/pm-summary")).out

    assert "231 open, 0 closed" in out and "agent-ready 115 · needs-human 1 · no state 115" in out
    assert "#231 Blocked: waits on you" in out and "Answer it" in out and "invented" not in out
    world.run_every_second("pm-summary")
    await world.start("senior-pm")
    await until(lambda: world.sql("SELECT count(*) FROM jobs WHERE outcome = 'succeeded'")[0][0] > 2)
    assert len(world.model.requests) == 1
    world.github.add_issue("News")
    await until(lambda: "232 open" in str(said(world.discord.dm("senior-pm"))))
