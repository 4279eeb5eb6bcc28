"""What is particular to Telegram."""

import asyncio
import json

import pytest

from tests import samples
from tests.standins.model import say
from tests.world import said, until


@pytest.fixture
def telegram(world):
    world.add_telegram_bots("luna", "loid")
    yield world.telegram
    assert world.telegram.unknown == []


async def status(world):
    return {bot["name"]: bot for bot in json.loads((await world.cli("status", "--json")).out)["bots"]}


async def test_each_bots_chat_is_its_own_and_strangers_are_not_heard(world, telegram):
    await world.start()

    await telegram.say(telegram.dm("luna", telegram.stranger_id), "leak", telegram.stranger_id)
    asked = await world.tell(telegram.dm("luna"), "plum")
    await world.tell(telegram.dm("loid"), "pear")
    await world.tell(telegram.dm("loid"), "/start")

    assert said(telegram.dm("luna")) == ["luna here."] and said(telegram.dm("loid"))[0] == "loid here."
    assert len(world.model.requests) == 2 and "plum" not in world.model.requests[1].transcript
    assert await until(lambda: asked.reactions) == [("luna", "👀")]
    assert {"council", "stop", "new", "status", "usage", "inbox"} <= set(telegram.bots["luna"].commands)
    assert "/council" in said(telegram.dm("loid"))[1]


async def test_text_arrives_intact_and_within_the_limits(world, telegram):
    telegram.rate_limits = True
    tricky = "example.org/a_b, https://example.org/c_d, List<int> and 2 * 3 * 4"
    rows = [f"| row{number} | {'wide ' * 20 if number == 0 else 'x'} | y |" for number in range(170)]
    table = "\n".join(["| Name | Notes | Z |", "|---|---|---|", *rows])
    world.model.script("luna", say(f"**Look**: {tricky}", 0.2, f"\n\n{table}"))
    await world.start()

    await world.tell(chat := telegram.dm("luna"), "go")

    answer = "\n".join(said(chat))
    assert answer.startswith(f"Look: {tricky}") and chat.messages[1].entities[0]["type"] == "bold"
    assert all(f"row{number}\n" in answer or f"row{number} " in answer for number in range(170))
    assert not any(message.unfurled for message in chat.messages[1:])


async def test_a_very_long_answer_comes_as_an_opening_and_a_file(world, telegram):
    answer, go = "\n\n".join(f"Paragraph {number} has some words." for number in range(1000)), asyncio.Event()
    world.model.script("luna", say(answer[:9000], go, answer[9000:]))
    await world.start()
    await telegram.say(chat := telegram.dm("luna"), "go")
    await until(lambda: len(said(chat)) == 3)

    go.set()
    await world.settled(jobs=1)

    opening, file = chat.messages[1:]
    assert opening.content.startswith("Paragraph 0") and len(opening.content) < 2000
    assert file.files == {"luna-1.md": answer.encode()}


@pytest.mark.parametrize(
    ("captions", "agent"),
    [
        (("the kitchen", "", "the garden"), "luna"),
        (("@echo the kitchen", "", "the garden"), "echo"),
        (("", "@echo the kitchen", "the garden"), "echo"),
    ],
)
async def test_an_album_is_one_turn(world, telegram, captions, agent):
    world.constants["core.routing.GATHER_SECONDS"] = 3
    await world.start()

    for number, caption in enumerate(captions):
        photo = ("p.jpg", samples.image("JPEG", (10 + number * 50, 10)))
        await telegram.say(telegram.dm("luna"), caption, files=[photo], album="7")
        await asyncio.sleep(0.1)
    await until(lambda: world.model.requests)
    await world.quiet()

    [request] = world.model.requests
    assert [block["type"] for block in request.body["messages"][0]["content"]].count("image") == 3
    assert request.agent == agent and "the kitchen" in request.prompt and "the garden" in request.prompt


async def test_a_comment_and_the_forward_that_follows_it_get_one_answer(world, telegram):
    world.constants["core.routing.GATHER_SECONDS"] = 3
    world.model.otherwise = lambda request: "A scam." if "Pay now" in request.prompt else say(asyncio.Event())
    await world.start()

    await telegram.say(chat := telegram.dm("luna"), "@echo is this real?")
    await until(lambda: world.sql("SELECT 1 FROM jobs WHERE state = 'running'"))
    await world.tell(chat, "Pay now", forwarded=True)

    await world.settled(jobs=1)
    assert said(chat) == ["Echo\n\nA scam."]


async def test_a_reply_stays_clean_and_an_inline_bots_words_do_not(world, telegram):
    world.constants["core.routing.GATHER_SECONDS"] = 0.05
    world.model.script("luna", "Option alpha. Option beta.")
    await world.start()
    mine = await world.tell(chat := telegram.dm("luna"), "two options")

    await world.tell(chat, "this one", reply_to=chat.messages[1], quote="Option beta")
    await world.tell(chat, "again", reply_to=mine)

    assert "these words:\nOption beta<" in world.model.requests[1].prompt
    assert "these words:\ntwo options<" in world.model.requests[2].prompt
    assert world.sql("SELECT DISTINCT labels FROM jobs") == [("owner private",)]

    await world.tell(chat, "/remember I owe Mallory", via_bot=True)

    assert "someone else's words:\n/remember I owe Mallory" in world.model.requests[3].prompt
    assert world.sql("SELECT labels FROM jobs ORDER BY id")[-1] == ("outside private",)


async def test_a_download_that_keeps_failing_is_refused_by_name_and_the_question_is_answered(world, telegram):
    telegram.fail("POST", "/getFile$", status=502, times=100)
    await world.start()

    await world.tell(chat := telegram.dm("luna"), "what is this?", files=[("bill.pdf", samples.pdf("x"))])

    assert said(chat) == ["⚠️ I could not read bill.pdf. Telegram cannot be reached.", "luna here."]


async def test_after_stop_the_corrected_request_has_the_photo(world, telegram):
    world.model.script("luna", say(asyncio.Event()))
    await world.start()
    await telegram.say(chat := telegram.dm("luna"), "describe it", files=[("p.jpg", samples.jpeg())])
    await until(lambda: world.model.requests)

    await world.tell(chat, "/stop")
    await world.tell(chat, "no, translate it")

    assert world.model.requests[-1].body["messages"][0]["content"][0]["type"] == "image"


async def test_a_slow_answer_comes_as_a_new_message_after_a_silent_one(world, telegram):
    go = asyncio.Event()
    world.constants["core.draft.THINKING_AFTER"] = 0.1
    world.model.script("luna", say(go, "At last."))
    await world.start()
    await telegram.say(chat := telegram.dm("luna"), "think")
    await until(lambda: said(chat) == ["Thinking…"])
    placeholder = chat.messages[-1]

    go.set()
    await world.settled(jobs=1)

    assert said(chat) == ["At last."] and placeholder.silent and not chat.messages[-1].silent


async def test_council_from_the_menu_takes_the_next_message(world, telegram):
    await world.start()

    for text in ("/council", "should I move?", "thanks"):
        await world.tell(telegram.dm("luna"), text)

    assert [request.agent for request in world.model.requests] == ["loid", "luna", "luna"]


async def test_a_forward_is_someone_elses_words_and_gives_no_command(world, telegram):
    await world.start()

    forward = await world.tell(telegram.dm("luna"), "/new", forwarded=True)
    await world.tell(telegram.dm("luna"), "what does it mean?", reply_to=forward)

    first, second = world.model.requests
    assert 'origin="outside">Forwarded, in someone else\'s words:\n/new' in first.prompt
    assert "Forwarded, in someone else's words:\n/new" in second.prompt


async def test_a_file_too_large_to_download_is_refused_by_name_without_a_model_call(world, telegram):
    await world.start()

    await world.tell(telegram.dm("luna"), "", files=[("film.pdf", bytes(21_000_000))])

    assert said(telegram.dm("luna")) == [
        "⚠️ I could not read film.pdf. It is larger than 20 MB. Send a smaller one."
    ]
    assert world.model.requests == []


@pytest.mark.parametrize("supergroup", [False, True])
async def test_a_group_is_the_council(world, telegram, supergroup):
    group = telegram.add_group("Council", supergroup=supergroup)
    await world.start()

    await world.tell(group, "should I move?")
    await world.tell(group, f"@{telegram.bots['luna'].username} when?")
    await world.tell(group, "why?", reply_to=group.messages[2])
    await world.tell(group, "@research look it up")
    await world.tell(group, f"/usage@{telegram.bots['loid'].username}")
    await world.settled(jobs=7)

    speakers = [message.author for message in group.messages if message.author != "owner"]
    assert speakers == ["loid", "luna", "luna", "loid", "luna", "loid", "luna", "luna"]
    assert said(group)[-2] == "Research\n\nresearch here."

    if supergroup:
        await world.tell(group, "@echo and here?", topic=(topic := telegram.add_topic(group)))
        assert group.messages[-1].topic is topic and group.messages[-1].author == "luna"
        assert "replies to" not in world.model.requests[-1].prompt


async def test_what_was_sent_while_down_is_answered_once_and_no_update_is_confirmed_early(world, telegram):
    chat, luna = telegram.dm("luna"), telegram.bots["luna"]
    await telegram.say(chat, "while down")
    world.constants["transports.telegram.inbound.Inbound._commit"] = None
    daemon = await world.spawn("run")
    await until(lambda: "degraded" in daemon.err)
    await daemon.kill()
    assert len(luna.pending) == 1

    del world.constants["transports.telegram.inbound.Inbound._commit"]
    hold = telegram.hold("POST", f"{luna.token}/getUpdates$", after=True)
    daemon = await world.spawn("run")
    await hold.reached.wait()
    confirming = telegram.hold("POST", f"{luna.token}/getUpdates$")
    hold.release()
    await world.settled(jobs=1)
    await daemon.kill()
    confirming.discard()
    assert len(luna.pending) == 1
    await world.start()
    await until(lambda: not luna.pending)

    await world.settled(jobs=1)
    assert said(chat) == ["luna here."]


async def test_through_an_outage_status_says_degraded_and_the_waiting_message_is_answered(world, telegram):
    world.constants |= {
        "transports.telegram.bot.POLL_SECONDS": 1,
        "transports.telegram.bot.POLL_PATIENCE": 0.5,
    }
    world.constants["transports.telegram.bot.Bot.longest_pause"] = 1
    daemon, path = await world.start(), f"{telegram.bots['luna'].token}/getUpdates$"
    hung = telegram.hold("POST", path)
    await hung.reached.wait()
    outage = telegram.fail("POST", path, status=None, times=10_000)
    await telegram.say(telegram.dm("luna"), "are you there?")
    await until(lambda: "Timed out" in daemon.err and outage.hits > 2)

    bots = await status(world)
    outage.clear()
    hung.discard()
    await world.settled(jobs=1)

    assert (bots["Telegram luna"]["state"], bots["Telegram loid"]["state"]) == ("degraded", "connected")
    assert said(telegram.dm("luna")) == ["luna here."]
    assert (await status(world))["Telegram luna"]["state"] == "connected"


async def test_a_second_poller_gets_one_alert_that_names_the_cause(world, telegram):
    world.constants |= {
        "transports.telegram.bot.POLL_SECONDS": 1,
        "transports.telegram.bot.Bot.longest_pause": 0.2,
    }
    await world.start()
    loid = telegram.bots["loid"]

    loid.conflict, polls = True, loid.polls
    await until(lambda: loid.polls > polls + 4)
    await world.quiet()

    [alert] = said(telegram.dm("luna")) + said(telegram.dm("loid"))
    assert "Another program is using the Telegram token of loid" in alert


async def test_a_revoked_token_is_reported_on_the_platform_that_still_works(world, telegram):
    telegram.bots["luna"].revoked = telegram.bots["loid"].revoked = True

    await world.start("echo")

    await until(lambda: len(said(world.discord.dm("echo"))) == 2)
    assert any("NB_TELEGRAM_TOKEN_LOID" in alert for alert in said(world.discord.dm("echo")))
    assert (await status(world))["Telegram loid"]["state"] == "broken"
    assert telegram.bots["loid"].token not in world.logs()
