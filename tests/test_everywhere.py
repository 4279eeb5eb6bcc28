"""One set of conversations, on thirteen bots, one token, Telegram and the terminal."""

import asyncio
import base64

import pytest

from tests import samples
from tests.setups import SETUPS
from tests.standins.model import actions, say, use
from tests.world import alive, until

ISSUE = {"action": "create_issue", "title": "Renew it", "body": "Soon."}


@pytest.fixture(params=SETUPS)
def chat(request, world):
    return request.param(world)


async def test_an_answer_a_receipt_a_handoff_and_a_card(world, chat, gh):
    handoff = {"action": "handoff", "to": "research", "task": "Compare prices."}
    world.model.script("luna", "On it." + actions(ISSUE, handoff))
    world.model.script("research", use("WebSearch", query="prices"), "Cheaper here." + actions(ISSUE))
    await chat.start()

    await chat.tell("@luna renew the domain")

    [issue] = world.github.issues()
    *posts, (asker, card) = chat.posts()
    assert posts == [
        ("luna", "On it."),
        ("luna", f"✅ Filed #1: Renew it\n{issue.url}"),
        ("luna", "➡️ Over to Research\nCompare prices."),
        ("research", "Cheaper here."),
    ]
    assert asker == "research" and "body: Soon." in card

    await chat.press("Approve")
    await chat.tell("/usage")
    await chat.tell("/status")

    receipt, usage, status = (text for _, text in chat.posts()[-3:])
    assert receipt.startswith("✅ Filed #2") and len(world.github.issues()) == 2
    assert "luna: 1 turn, 100 tokens in, 0 cached, 10 out" in usage and "research: 1 turn" in usage
    assert "The daemon is running." in status and "No work is running or waiting." in status


async def test_streaming_a_queued_follow_up_stop_and_new(world, chat):
    handoff = actions({"action": "handoff", "to": "research", "task": "Dig."})
    go = asyncio.Event()
    world.model.script("luna", say("Plum", go, " it is."), "Asking." + handoff)
    world.model.script("research", say("Digging", asyncio.Event()))
    daemon = await chat.start()

    await chat.send("@luna pick a fruit")
    await until(lambda: chat.posts() and chat.posts()[0][1] == "Plum")
    await chat.send("@luna and ask research")
    await until(lambda: "message is queued" in str([chat.posts(), world.sql("SELECT progress FROM outbox")]))
    go.set()
    await until(lambda: ("research", "Digging") in chat.posts())
    newest = max(daemon.children(), key=lambda child: (child.create_time(), child.pid))
    await chat.press("Stop")
    await until(lambda: not alive(newest))
    await chat.tell("/new")
    await chat.tell("@luna hello")

    assert chat.posts()[:2] == [("luna", "Plum it is."), ("luna", "Asking.")]
    assert ("research", "Digging …") in chat.posts()
    assert "Plum" not in world.model.requests[-1].transcript


async def test_a_crash_mid_turn_leaves_one_answer(world, chat):
    world.model.script("luna", say("Half", asyncio.Event()))
    # A terminal may begin the second try, and then hand it to the new daemon.
    world.model.otherwise = lambda request: "Whole."
    daemon = await chat.start()
    await chat.send("@luna hi")
    await until(
        lambda: (
            chat.posts()
            and world.sql(
                "SELECT 1 FROM parts WHERE message NOT NULL UNION SELECT 1 FROM outbox WHERE text != ''"
            )
        )
    )

    await daemon.kill()
    await chat.start()

    await until(lambda: chat.posts() == [("luna", "Whole.")])
    await world.settled(jobs=1)


async def test_the_council(world, chat):
    world.model.script("loid", "Take the job.", "Stay.\n@luna over to you", say("PA", 0.2, "SS"))
    world.model.script("luna", "Mind the commute.", "PASS.", "Thursday.")
    await chat.start()

    for question in ("should I move?", "or stay?", "Luna, when?"):
        await chat.tell(f"/council {question}")

    assert chat.posts() == [
        ("loid", "Take the job."),
        ("luna", "Mind the commute."),
        ("loid", "Stay.\n@luna over to you"),
        ("luna", "Thursday."),
    ]
    assert [request.agent for request in world.model.requests] == ["loid", "luna"] * 2 + ["luna", "loid"]
    first, second = world.model.requests[:2]
    assert "PASS" not in first.prompt and "PASS" in second.prompt and "Take the job." in second.prompt


async def test_files_in_and_out(world, chat):
    picture = samples.png()
    attach = actions({"action": "attach_file", "path": "plan.md"})
    world.model.script(
        "luna", "A dot.", use("Write", file_path="plan.md", content="# Plan"), "Here." + attach
    )
    await chat.start()

    await chat.tell("@luna what is this?", ("dot.png", picture))
    await chat.tell("@luna make a plan from this", ("Brief.DOCX", samples.docx("Launch in spring")))
    await chat.tell("@luna and this?", ("archive.zip", b"PK\x03\x04\x00\x00\xff\xfe"))

    image, words = world.model.requests[0].body["messages"][0]["content"][:2]
    assert base64.b64decode(image["source"]["data"]) == picture and "what is this?" in words["text"]
    assert "Launch in spring" in world.model.requests[1].prompt
    assert chat.files() == {"plan.md": b"# Plan"}
    assert any("I could not read archive.zip" in text for _, text in chat.posts())
    assert "could not be read" in world.model.requests[-1].prompt
    assert world.sql("SELECT DISTINCT substr(labels, 1, 7) FROM jobs") == [("outside",)]
