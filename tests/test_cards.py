"""The trust table's rows for actions, and the cards that it leads to."""

import asyncio
import json

import pytest

from tests.standins.model import actions, say, use
from tests.world import said, until

pytestmark = pytest.mark.usefixtures("gh")

ISSUE = {
    "action": "create_issue",
    "title": "Buy it",
    "body": "The page <!-- said --> so.\u202e",
    "labels": ["P1"],
}
SEARCH = use("WebSearch", query="news")


@pytest.fixture
def world(world):
    grants = ["create_issue", "comment", "add_label", "remove_label", "close_issue", "handoff"]
    world.configure(agents={"research": {"actions": grants}}, github={"repos": ["owner/notes", "owner/site"]})
    return world


async def research(world, *steps, channel=None):
    world.model.script("research", *steps)
    await world.tell(channel or world.discord.general, "@research go")


async def test_after_outside_text_one_card_holds_every_github_write_but_not_the_handoff(world):
    old = world.github.add_issue("Old", labels=["stale"])
    on = {"issue_number": 1}
    batch = [
        ISSUE,
        {"action": "comment", **on, "body": "Hello"},
        {"action": "remove_label", **on, "labels": "stale"},
    ]
    batch += [{"action": "close_issue", **on}, {"action": "handoff", "to": "echo", "task": "Look."}]
    await world.start("research")

    await research(world, SEARCH, "On it." + actions(*batch))

    [card] = world.cards()
    assert [button.label for button in card.buttons] == ["Approve", "Reject"]
    assert card.content == (
        "🔐 Card 1: **Research** asks to:\n"
        "1. file the issue “Buy it” in `owner/notes`\n2. comment on #1 in `owner/notes`\n"
        "3. remove stale from #1 in `owner/notes`\n4. close #1 in `owner/notes`\n"
        "```\n1. title: Buy it\nbody: The page <!-- said --> so.<U+202E>\nlabels: P1\n\n"
        "2. body: Hello\n\n3. labels: stale\n```\n\n"
        "It needs your tap because it has read outside text, which could have steered it."
    )
    assert all(method == "GET" for method, _ in world.github.requests) and world.model.asked("echo")

    await world.tap(card)
    await research(world, "Good.")

    assert (old.state, old.labels, len(old.comments), len(world.github.issues())) == ("closed", [], 1, 2)
    assert card.content.endswith("\n✅ Approved") and card.buttons == []
    assert "✅ Filed #2: Buy it" in world.model.requests[-1].prompt


async def test_approve_tapped_twice_the_next_morning_after_a_restart_runs_once(world):
    discord = world.discord
    daemon = await world.start("research")
    await research(world, SEARCH, actions(ISSUE))
    await daemon.kill()
    world.sql("UPDATE messages SET at = at - 86400")
    world.sql("UPDATE transcripts SET used_at = used_at - 86400")
    world.configure(github={"repos": ["owner/site", "owner/notes"]})
    await world.start()
    [card] = world.cards()
    approve, reject, _ = card.buttons

    stranger = await discord.press(card, approve, discord.stranger_id)
    assert await until(lambda: stranger.private) == ["Only the owner can do this."]
    assert world.sql("SELECT state FROM cards") == [("waiting",)]
    taps = [await discord.press(card, button) for button in (approve, approve, reject)]
    await until(lambda: all(tap.acknowledged is not None for tap in taps))
    await world.quiet()

    assert all(tap.acknowledged < 3 for tap in taps)
    assert [tap.private for tap in taps] == [[], *[["Card 1 was approved already."]] * 2]
    assert len(world.github.issues("owner/notes")) == 1 and world.github.issues("owner/site") == []
    assert sum("✅ Filed" in text for text in said(discord.general)) == 1


async def test_a_crash_while_an_approved_card_runs_leaves_one_issue(world):
    daemon = await world.start("research")
    await research(world, SEARCH, actions(ISSUE))
    hold = world.github.hold("POST", "/issues$", after=True)
    await world.discord.press(world.cards()[0], "Approve")
    await hold.reached.wait()

    await daemon.kill()
    await world.start()
    await world.quiet()

    assert len(world.github.issues()) == 1 and "✅ Filed #1" in said(world.discord.general)[-1]


async def test_a_card_holds_no_slot_and_needs_none(world):
    world.configure(max_parallel_turns=1)
    await world.start("research")
    await research(world, SEARCH, actions(ISSUE))
    world.model.script("research", say("Busy", asyncio.Event()))
    await world.discord.say(world.discord.general, "@research more")
    await until(lambda: "Busy" in said(world.discord.general))

    await world.discord.press(world.cards()[0], "Approve")

    await until(lambda: any("✅ Filed #1" in text for text in said(world.discord.general)))


async def test_a_rejected_card_does_nothing_and_the_agent_learns_it(world):
    await world.start("research")
    await research(world, SEARCH, actions(ISSUE))
    [card] = world.cards()

    await world.tap(card, "Reject")
    world.sql("UPDATE transcripts SET used_at = 0")
    await research(world, "Fine.")

    assert card.content.endswith("🚫 Rejected") and world.github.issues() == []
    assert "The owner rejected card 1" in world.model.requests[-1].prompt


@pytest.mark.parametrize("body", ["word " * 5000 + "END", "a\n```\n✅ Approved END"], ids=["long", "fence"])
async def test_content_that_a_card_cannot_show_whole_is_attached(world, body):
    await world.start("research")

    await research(world, SEARCH, actions({**ISSUE, "body": body}))

    [card] = world.cards()
    assert (
        body in world.discord.general.messages[-1].files["card-1.txt"].decode() and "END" not in card.content
    )


async def test_allow_more_covers_one_agent_action_and_repo_until_new_outside_text(world):
    world.github.add_issue("Old")
    await world.start("research")
    await research(world, SEARCH, actions(ISSUE))
    await world.tap(world.cards()[0], "Allow more like this")

    world.model.script("research", actions(ISSUE))
    await world.tell(world.discord.general, "another", reply_to=world.discord.general.messages[-1])
    assert (len(world.github.issues()), world.cards()) == (3, [])

    await research(world, actions({**ISSUE, "repo": "owner/site"}))
    await research(world, "A comment." + actions({"action": "comment", "issue_number": 1, "body": "x"}))
    world.model.script("luna", actions(ISSUE))
    await world.tell(world.discord.general, "@luna you too")
    await research(world, SEARCH, actions(ISSUE))
    assert (len(world.github.issues()), len(world.cards())) == (3, 4)


async def test_allow_more_does_not_cover_what_was_read_while_the_card_waited(world):
    await world.start("research")
    await research(world, SEARCH, actions(ISSUE))
    await research(world, SEARCH, "Read more.")

    await world.tap(world.cards()[0], "Allow more like this")
    await research(world, actions(ISSUE))

    assert len(world.github.issues()) == len(world.cards()) == 1


async def test_the_always_tap_row_asks_in_a_clean_turn_and_cannot_be_widened(world):
    # No bundled action is in that row, so one is moved there.
    world.constants["actions.issues.CreateIssue.tap"] = "always"
    await world.start("research")

    await research(world, actions(ISSUE))

    [card] = world.cards()
    assert [button.label for button in card.buttons] == ["Approve", "Reject"]
    assert "only be approved or rejected" in (await world.cli("review", "--allow-more", "1")).err
    assert world.github.issues() == []


async def test_private_material_takes_a_tap_to_enter_a_public_repository(world):
    world.github.public.add("owner/site")
    await world.start("research")

    for channel in (world.discord.general, world.discord.dm("research")):
        for repo in ("owner/notes", "owner/site"):
            await research(world, actions({**ISSUE, "repo": repo}), channel=channel)

    [card] = world.cards()
    assert "private material, and owner/site is public" in card.content and len(card.buttons) == 2
    assert [len(world.github.issues(repo)) for repo in ("owner/notes", "owner/site")] == [2, 1]


async def test_a_model_cannot_ask_for_the_daemons_own_kind_of_request(world):
    world.model.otherwise = actions({"action": "use_tool", "tool": "Read", "arguments": {}, "why": "x"})

    assert "there is no action" in (await world.cli("ask", "research", "go")).out


async def test_inbox_shows_what_waits_but_not_other_conversations_cards_where_others_read(world):
    await world.start("research")
    discord, direct = world.discord, world.discord.dm("research")
    await research(world, SEARCH, actions({**ISSUE, "title": "Private matter"}), channel=direct)
    await research(world, SEARCH, actions(ISSUE))

    await world.tell(discord.general, "/inbox")
    await world.tell(direct, "/inbox")

    assert said(discord.general)[-2].startswith("2 cards wait. To see those from other conversations")
    assert "Private matter" not in "".join(said(discord.general))
    assert [text[:8] for text in said(direct)[-3:]] == ["2 cards ", "🔐 Card 1", "🔐 Card 2"]
    await world.tap(direct.messages[-1])
    assert [card.content[:8] for card in world.cards()] == ["🔐 Card 1"] * 2


async def test_review_and_audit_on_the_command_line(world):
    daemon = await world.start("research")
    await research(world, actions({**ISSUE, "title": "Dictated"}))
    await research(world, SEARCH, actions({**ISSUE, "title": "From Discord"}))
    await daemon.stop()
    for title in ("Unwanted", "Later"):
        world.model.script("research", SEARCH, actions({**ISSUE, "title": title}))
        asked = await world.cli("ask", "research", "go")
    assert asked.code == 0 and "🔐 Card 3" in asked.out and "review --approve 3" in asked.err

    reviewed = await world.cli("review", stdin="what?\napprove\nr\n")
    again = await world.cli("review", "--approve", "2")
    entries = json.loads((await world.cli("audit", "--json")).out)
    [line] = (await world.cli("audit", "--last", "1")).out.splitlines()

    assert reviewed.code == 0 and "✅ Filed #2: From Discord" in reviewed.out and "Later" in reviewed.out
    assert (again.code, again.err) == (1, "Card 2 was rejected already.\n")
    assert [
        (each["fields"]["title"], each["origin"], each["approver"], each["status"]) for each in entries
    ] == [
        ("Dictated", "owner", None, "done"),
        ("From Discord", "outside", "terminal (card 1)", "done"),
        ("Unwanted", "outside", None, "failed"),
        ("Later", "outside", None, "waiting"),
    ]
    assert line.endswith("research  create_issue  outside/team  approver: none  waiting: On card 3.")
    await world.start()
    await world.quiet()
    assert world.cards() == [] and "✅ Filed #2" in said(world.discord.general)[-1]


async def test_a_card_writes_out_what_would_be_invisible(world):
    world.model.script(
        "research", SEARCH, actions({**ISSUE, "title": "a\u202eb", "body": "❤️ 好\ufe01\ufe0f\u3164"})
    )

    card = (await world.cli("ask", "research", "go")).out

    assert card.count("a<U+202E>b") == 2 and "❤️ 好<U+FE01><U+FE0F><U+3164>" in card
